"""Reading back the folder of a replay, of this release or of any earlier one."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.evidence import Evidence
from monitor.migrations.results import RESULTS, Stored
from monitor.model import Model
from monitor.notices.census import Told
from monitor.replay.commit import settle
from monitor.replay.folder import EARLIER, parts_of
from monitor.replay.ledger import settled_end
from monitor.replay.results import LINES, SCHEMAS
from monitor.replay.runs import read_runs
from monitor.settings.config import Config

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replayed:
    folder: Path
    summary: dict[str, Any]
    model: Model
    tables: dict[str, pl.LazyFrame]
    """`alerts`, `notices` and `rejected`; with fills, `windows`, `agents` and `look_alikes`; with books, `books`.

    With order events, `activity`.
    """

    def with_earlier(self, name: str) -> pl.LazyFrame:
        """The table, after those of the replays that this one carried on from with a warm start."""
        earlier = self.folder / EARLIER
        if name not in LINES:
            parts = parts_of(earlier if name == "windows" else earlier / f"{name}.parquet")
            own = self.tables[name] if name in self.tables else pl.LazyFrame(schema=SCHEMAS[name])
            return pl.concat([*map(_scan_parts, filter(None, [parts])), own])
        before = (_scan_lines(path, LINES[name]) for path in earlier.glob(f"{name}.jsonl"))
        return pl.concat([*before, self.tables[name]])


@contextmanager
def opened(folder: Path) -> Iterator[Replayed]:
    """Read the tables inside the block, where a damaged file gives an error that names the folder."""
    settle(folder)
    if not (folder / "summary.json").is_file():
        raise MonitorError(f"{folder}: no finished replay here; name the --out folder of `monitor replay`")
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        try:
            version = RESULTS.require_known(summary["format"])
        except MonitorError as error:
            raise MonitorError(f"{folder}: {error}") from None
        model = Model.load(folder / "model")
        lines = [name for name in LINES if name != "notices" or version > 1]
        tables = {name: _scan_lines(folder / f"{name}.jsonl", LINES[name]) for name in lines}
        of_fills = ["windows", "agents", *["message_windows", "look_alikes", "activity"] * (version > 1)]
        for name in of_fills * bool(summary["agents"]) + ["books"] * ("books" in summary["inputs"]):
            if parts := parts_of(folder / f"{name}.parquet"):
                tables[name] = _scan_parts(parts)
        stored = RESULTS.migrate(Stored(tables, model.behavior.clusters.names if model.behavior else []), version)
        yield Replayed(folder, summary, model, {"notices": pl.LazyFrame(schema=LINES["notices"])} | stored.tables)
    except (ValueError, KeyError, msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise MonitorError(f"{folder}: the replay's files are damaged ({cause}); replay it again") from None


def _scan_parts(parts: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(parts, glob=False, hive_partitioning=False)


def _scan_lines(path: Path, schema: pl.Schema) -> pl.LazyFrame:
    with path.open("rb") as file:  # polars would take a path with brackets for a pattern.
        return pl.scan_ndjson(file, schema=schema)


def told_in(folder: Path | None) -> Told:
    """What a run that carries on from this folder need not tell again."""
    if not folder:
        return Told()
    with opened(folder) as replayed:
        ids = replayed.with_earlier("notices").select("id").collect()["id"].to_list()
        return Told(ids, max((run.ends.get("fills", 0) for run in read_runs(folder)), default=0))


def require_state(folder: Path) -> None:
    settle(folder)
    if not (folder / "state").is_dir():
        raise MonitorError(f"{folder}: no state here; --warm-start takes the --out folder of a replay of orders")


def load_warm_start(folder: Path, model: Model, config: Config, evidence: Sequence[type[Evidence]] = ()) -> Engine:
    """The state that a replay left in `folder`."""
    require_state(folder)
    engine, models = Engine(model, config, evidence=evidence), set()
    for path in sorted((folder / "state").glob("[0-9]" * 6 + ".safetensors")):
        try:
            models.add(engine.restore(path.read_bytes()))
        except MonitorError as error:
            raise MonitorError(f"{path}: {error}") from None
    if models - {model.id}:
        log.warning("%s was replayed with another model: partial windows carry over, but agents warm up again", folder)
    with opened(folder):
        runs, times = read_runs(folder), engine.last_times()
    engine.read_until = runs[-1].ends.get("fills", 0) if runs else settled_end(times, len(times))
    return engine
