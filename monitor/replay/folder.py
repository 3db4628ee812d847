"""The files of a replay's folder: which are the monitor's own, and how a run's are written."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.behavior.sessions import NO_ACTIVITY, last_totals
from monitor.errors import MonitorError
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.migrations.results import RESULTS
from monitor.model import Model, files_of_model
from monitor.replay.engines import Engines
from monitor.replay.results import LINES, Table

EARLIER = "earlier"  # The results of the replays that a warm start carried on from.
DIGEST = "digest.safetensors"
ACTIVITY_FILE = "activity.parquet"
_NUMBER = "[0-9]" * 6
# Patterns, by the input that gives them.
_ALWAYS = ("summary.json", "runs.jsonl", "alerts.jsonl", "notices.jsonl", "rejected.jsonl", "report.html", DIGEST)
_ALWAYS_INSIDE = (
    f"ledger/{_NUMBER}.*.parquet",
    "ledger/last.*.parquet",
    f"{EARLIER}/{_NUMBER}.parquet",
    f"{EARLIER}/message_windows.parquet/{_NUMBER}.parquet",
    f"{EARLIER}/activity.parquet/{_NUMBER}.parquet",
    f"{EARLIER}/alerts.jsonl",
    f"{EARLIER}/notices.jsonl",
    f"{EARLIER}/agents.parquet",
)
_OF_INPUT = {
    "fills": (
        "windows.parquet",
        f"windows.parquet/{_NUMBER}.parquet",
        "message_windows.parquet",
        f"message_windows.parquet/{_NUMBER}.parquet",
        "agents.parquet",
        "look_alikes.parquet",
        ACTIVITY_FILE,
        f"state/{_NUMBER}.safetensors",
    ),
    "books": ("books.parquet", f"books.parquet/{_NUMBER}.parquet"),
}
_SINCE_FORMAT_2 = ["notices.jsonl", "message_windows.parquet", "look_alikes.parquet", ACTIVITY_FILE]


def own_files(folder: Path) -> list[Path]:
    """Those that a replay wrote here. Any other is the user's, and is never changed."""
    if not (folder / "rejected.jsonl").exists():
        return []
    kinds, theirs = list(_OF_INPUT), list[str]()
    with suppress(OSError, ValueError, LookupError, TypeError):  # Damaged results can be replaced too.
        summary = json.loads((folder / "summary.json").read_bytes())
        kinds = [*summary["inputs"], *["fills"] * bool(summary["agents"])]
        theirs = _SINCE_FORMAT_2 * (summary["format"] < 2)
    found = (path for path in _matching(folder, kinds) if path.name not in theirs and not _was_replaced(path))
    return [*found, *files_of_model(folder / "model")]


def is_report(path: Path) -> bool:
    return path.is_file() and b'<script type="application/gzip" id="part-core">' in path.read_bytes()


def _was_replaced(path: Path) -> bool:
    """Whether a file with a name that a user is likely to choose too holds something else."""
    if column := {"books.parquet": "neuron", ACTIVITY_FILE: "order_to_trade_by_volume"}.get(path.name):
        with suppress(pa.ArrowException):
            return column not in pq.read_schema(path).names
    return path.name == "report.html" and not is_report(path)


def require_room(folder: Path, kinds: Iterable[str], inputs: Iterable[Path]) -> None:
    """Stop if a replay of these kinds of input would replace one of its inputs, or a file of the user's."""
    own = set(own_files(folder))
    resolved = {path.resolve() for path in own}
    for path in inputs:
        if path.resolve() in resolved:
            raise MonitorError(
                f"{path} is an input, and among the results that would be replaced: choose another --out"
            )
    # Outside a replay's folder, readers would take any file with a result's name for one.
    wanted = [*_matching(folder, kinds if own else _OF_INPUT), *folder.glob("model/model.json")]
    if taken := [path for path in wanted if path not in own]:
        name = taken[0].relative_to(folder)
        raise MonitorError(f"{folder}: no replay wrote this, and its {name} would be replaced: choose another --out")


def _matching(folder: Path, kinds: Iterable[str]) -> Iterator[Path]:
    patterns = [*_ALWAYS, *_ALWAYS_INSIDE, *(pattern for kind in set(kinds) for pattern in _OF_INPUT.get(kind, ()))]
    return (path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file())


def parts_of(table: Path) -> list[Path]:
    """A table is one Parquet file, or in a history a folder with a part for each run."""
    return sorted(table.glob(f"{_NUMBER}.parquet")) if table.is_dir() else [table] * table.exists()


def link(source: Path, target: Path) -> None:
    """Share a file that is never changed in place, at no cost where the file system allows."""
    target.parent.mkdir(exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Draft:
    """A sink that writes a run's results into an empty folder. With a `part` number, tables are parts of a history."""

    def __init__(self, folder: Path, model: Model, files: ExitStack, part: int | None) -> None:
        self._folder, self._model = folder, model
        self._tables: dict[str, ParquetFile] = {}
        for name in ("windows", "message_windows", "books"):
            path = folder / f"{name}.parquet"
            if part is not None:
                path.mkdir()
            self._tables[name] = ParquetFile(path if part is None else path / f"{part:06}.parquet")
            files.callback(self._tables[name].close)
        self._rejected = files.enter_context((folder / "rejected.jsonl").open("wb"))
        self._findings = {name: [LINES[name].to_frame()] for name in ("alerts", "notices")}
        self._activity = [NO_ACTIVITY]

    def add(self, name: Table, rows: pl.DataFrame) -> None:
        if name == "rejected":
            self._rejected.write(rows.write_ndjson().encode())  # In one call, as two threads add these.
        elif name in self._findings:
            self._findings[name].append(rows)
        elif name == "activity":
            self._activity.append(rows)
        elif name == "look_alikes":
            rows.write_parquet(self._folder / "look_alikes.parquet")
        else:
            self._tables[name].add(rows)

    def finish(self, summary: dict[str, Any], engines: Engines | None) -> None:
        if engines:
            (state := self._folder / "state").mkdir()
            engines.save(lambda number, piece: (state / f"{number:06}.safetensors").write_bytes(piece))
            engines.agents().write_parquet(self._folder / "agents.parquet")
        if len(activity := last_totals(self._activity)):
            activity.write_parquet(self._folder / ACTIVITY_FILE)
        for name, parts in self._findings.items():
            pl.concat(parts).sort("time", "agent", maintain_order=True).write_ndjson(self._folder / f"{name}.jsonl")
        self._model.save(self._folder / "model")
        text = json.dumps({"format": RESULTS.version, **summary}, indent=2)
        (self._folder / "summary.json").write_text(text + "\n")
