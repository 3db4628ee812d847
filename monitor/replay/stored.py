"""Reading back the folder of a replay, of this release or of any earlier one."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.events import REJECTED
from monitor.evidence import Evidence
from monitor.migrations.results import RESULTS, Stored
from monitor.model import Model
from monitor.settings.config import Config

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replayed:
    summary: dict[str, Any]
    model: Model
    tables: dict[str, pl.LazyFrame]
    """`alerts` and `rejected`; with fills, `windows` and `agents`; with books, `books`."""


@contextmanager
def opened(folder: Path) -> Iterator[Replayed]:
    """Read the tables inside the block, where a damaged file gives an error that names the folder."""
    if not (folder / "summary.json").is_file():
        raise MonitorError(f"{folder}: no finished replay here; name the --out folder of `monitor replay`")
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        try:
            version = RESULTS.require_known(summary["format"])
        except MonitorError as error:
            raise MonitorError(f"{folder}: {error}") from None
        model = Model.load(folder / "model")
        tables = {name: _scan_lines(folder / f"{name}.jsonl", schema) for name, schema in _LINES.items()}
        for name in ("windows", "agents", "books"):
            if (path := folder / f"{name}.parquet").exists():
                tables[name] = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        stored = RESULTS.migrate(Stored(tables, model.behavior.clusters.names if model.behavior else []), version)
        yield Replayed(summary, model, stored.tables)
    except (ValueError, KeyError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise MonitorError(f"{folder}: the replay's files are damaged ({cause}); replay it again") from None


_LINES = {"alerts": ALERTS, "rejected": REJECTED}


def _scan_lines(path: Path, schema: pl.Schema) -> pl.LazyFrame:
    with path.open("rb") as file:  # polars would take a path with brackets for a pattern.
        return pl.scan_ndjson(file, schema=schema)


def load_warm_start(folder: Path, model: Model, config: Config, evidence: Sequence[type[Evidence]] = ()) -> Engine:
    """The state that a replay left in `folder`."""
    if not (folder / "state").is_dir():
        raise MonitorError(f"{folder}: no state here; --warm-start takes the --out folder of a replay of orders")
    engine, models = Engine(model, config, evidence=evidence), set()
    for path in sorted((folder / "state").glob("*.safetensors")):
        try:
            models.add(engine.restore(path.read_bytes()))
        except MonitorError as error:
            raise MonitorError(f"{path}: {error}") from None
    if models - {model.id}:
        log.warning("%s was replayed with another model: partial windows carry over, but agents warm up again", folder)
    return engine
