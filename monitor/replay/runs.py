"""`runs.jsonl`: a record of each run that a folder's results rest on."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from monitor import __version__
from monitor.events import Kind
from monitor.formats.sources import Source
from monitor.model import Model
from monitor.settings.config import Config

RUNS = "runs.jsonl"
# The settings that bear on results. The rest include secrets.
_RECORDED: Any = {
    "time_zone": True,
    "windows": True,
    "alerts": True,
    "input": True,
    "books": {"max_age"},
    "clusters": {"names"},
}


class File(msgspec.Struct):
    number: int  # counts through all runs
    kind: Kind
    name: str
    path: str | None  # None for a pipe or a data frame
    sha256: str | None
    new_rows: int = 0  # the events that no earlier run had read
    first: int | None = None  # the times of its events, in ns
    last: int | None = None

    def overlaps(self, first: int, last: int) -> bool:
        return self.first is not None and self.last is not None and self.first <= last and self.last >= first

    @property
    def is_unchanged(self) -> bool:
        return self.path is not None and Path(self.path).is_file() and _sha256(Path(self.path)) == self.sha256


class Run(msgspec.Struct):
    time: datetime
    version: str
    model: str
    settings: dict[str, Any]
    since: int | None  # ns
    until: int | None
    files: list[File] = []
    ends: dict[Kind, int] = {}
    """How far each kind of input reaches in the history, in ns, not counting a few rows that are dated far ahead."""
    unrecorded: tuple[int, int] | None = None
    """The period of the fills of a replay that recorded no run, if the history began with one."""


class Past(msgspec.Struct):
    """What a run carries on from."""

    folder: Path | None = None
    runs: list[Run] = []
    summary: dict[str, Any] = {}

    @property
    def ends(self) -> dict[Kind, int]:
        return self.runs[-1].ends if self.runs else {}

    @property
    def unrecorded(self) -> tuple[int, int] | None:
        fills = self.summary.get("inputs", {}).get("fills", {})
        if self.runs or not fills.get("first_time"):
            return self.runs[-1].unrecorded if self.runs else None
        first, last = (
            pl.Series([fills["first_time"], fills["last_time"]]).str.to_datetime(time_unit="ns").dt.epoch("ns")
        )
        return first, last


def new_run(model: Model, config: Config, since: int | None, until: int | None) -> Run:
    settings = config.model_dump(mode="json", include=_RECORDED, exclude={"input": {"registry"}})
    return Run(datetime.now(UTC), __version__, model.id, settings, since, until)


def file_of(source: Source, kind: Kind, hashed: bool) -> File:
    path = str(source.path.resolve()) if source.name.startswith(str(source.path)) and source.frame is None else None
    return File(
        source.number, kind, source.name, path, _sha256(source.path) if hashed and source.frame is None else None
    )


def files_of(runs: Sequence[Run], kind: Kind | None = None) -> Iterator[File]:
    return (file for run in runs for file in run.files if kind in (None, file.kind))


def read_runs(folder: Path) -> list[Run]:
    return msgspec.json.Decoder(Run).decode_lines((folder / RUNS).read_bytes()) if (folder / RUNS).exists() else []


def write_runs(runs: Sequence[Run], folder: Path) -> None:
    (folder / RUNS).write_bytes(msgspec.json.Encoder().encode_lines(runs))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
