"""Writing a replay's results, which replace the folder's earlier ones only once they are whole."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.migrations.results import RESULTS
from monitor.model import Model
from monitor.replay.results import Table

# The summary comes last: readers take it as the sign of a finished replay.
CONTENTS = (
    "windows.parquet",
    "books.parquet",
    "agents.parquet",
    "alerts.jsonl",
    "rejected.jsonl",
    "report.html",
    "model",
    "state",
    "summary.json",
)


class Draft:
    """A sink that holds the results so far in a hidden folder."""

    def __init__(self, folder: Path, model: Model, files: ExitStack) -> None:
        self._folder, self._model = folder, model
        self._parquet = {name: ParquetFile(folder / f"{name}.parquet") for name in ("windows", "books")}
        for file in self._parquet.values():
            files.callback(file.close)
        self._rejected = files.enter_context((folder / "rejected.jsonl").open("wb"))
        self._alerts = [ALERTS.to_frame()]

    def add(self, name: Table, rows: pl.DataFrame) -> None:
        if name == "rejected":
            rows.write_ndjson(self._rejected)
        elif name == "alerts":
            self._alerts.append(rows)
        else:
            self._parquet[name].add(rows)

    def finish(self, summary: dict[str, Any], engine: Engine | None) -> None:
        if engine:
            (self._folder / "state").mkdir()
            for number, piece in enumerate(engine.snapshot()):
                (self._folder / "state" / f"{number:06}.safetensors").write_bytes(piece)
            engine.agents().write_parquet(self._folder / "agents.parquet")
        pl.concat(self._alerts).sort("time", "agent", maintain_order=True).write_ndjson(self._folder / "alerts.jsonl")
        self._model.save(self._folder / "model")
        text = json.dumps({"format": RESULTS.version, **summary}, indent=2)
        (self._folder / "summary.json").write_text(text + "\n")


@contextmanager
def drafting(out: Path, model: Model) -> Iterator[Draft]:
    """If the block fails or is interrupted, `out` stays as it was."""
    taken = [name for name in CONTENTS if (out / name).exists()]
    if taken and not (out / "rejected.jsonl").exists():
        raise MonitorError(
            f"{out} is not a replay's folder, and its {taken[0]} would be replaced: choose another --out"
        )
    out.mkdir(parents=True, exist_ok=True)
    draft = out / f".draft-{uuid.uuid4().hex[:8]}"
    try:
        draft.mkdir()  # In here, so that a signal at any moment leaves nothing behind.
        with ExitStack() as files:
            yield Draft(draft, model, files)
        for name in CONTENTS:
            if (out / name).exists():
                (out / name).rename(draft / f"old-{name}")
            if (draft / name).exists():
                shutil.move(draft / name, out / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
