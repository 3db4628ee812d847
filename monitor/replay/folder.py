"""Writing a replay's results, which replace the folder's earlier ones only once they are whole."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.model import Model, save_model

FORMAT = 1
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
    """The results so far, in a hidden folder."""

    def __init__(self, folder: Path, files: ExitStack) -> None:
        self._folder = folder
        self.windows, self.neurons = ParquetFile(folder / "windows.parquet"), ParquetFile(folder / "books.parquet")
        files.callback(self.windows.close)
        files.callback(self.neurons.close)
        self.rejected = files.enter_context((folder / "rejected.jsonl").open("wb"))
        self.alerts = [ALERTS.to_frame()]

    def write_state(self, pieces: Iterable[bytes], agents: pl.DataFrame) -> None:
        (self._folder / "state").mkdir()
        for number, piece in enumerate(pieces):
            (self._folder / "state" / f"{number:06}.safetensors").write_bytes(piece)
        agents.write_parquet(self._folder / "agents.parquet")

    def finish(self, summary: dict[str, Any], model: Model) -> None:
        pl.concat(self.alerts).sort("time", "agent").write_ndjson(self._folder / "alerts.jsonl")
        save_model(model, self._folder / "model")
        (self._folder / "summary.json").write_text(json.dumps({"format": FORMAT, **summary}, indent=2) + "\n")


@contextmanager
def drafting(out: Path) -> Iterator[Draft]:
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
            yield Draft(draft, files)
        for name in CONTENTS:
            if (out / name).exists():
                (out / name).rename(draft / f"old-{name}")
            if (draft / name).exists():
                shutil.move(draft / name, out / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
