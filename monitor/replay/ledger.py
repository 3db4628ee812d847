"""Which events a history has read, so that a later run takes each once, and none out of order.

`ledger/` has a file for each run and kind of input, with each new event's time, fingerprint and file number.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import DAY, EARLIEST, LATEST, SCHEMAS, Batch, Kind
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.replay.runs import File, Past, Run, files_of
from monitor.texts import hashed

LEDGER = "ledger"
_MOST_STRAYS = 100


class Ledger:
    """Follows one run's events of one kind. They are compared with `past`, and recorded in `part`."""

    def __init__(self, kind: Kind, run: Run, past: Past, part: ParquetFile | None) -> None:
        self.kind, self._run, self._past, self._part = kind, run, past, part
        self._files = {file.number: file for file in run.files}
        self._end = past.end or past.unrecorded_since or 0
        self.late: Counter[int] = Counter()
        """By file, the new events that belong before the history's end."""
        self.repeated: Counter[int] = Counter()
        """By earlier file, its events that came again."""
        self._repeated_at_start: Counter[int] = Counter()
        self._period: list[int] = []
        self._last_times = np.zeros(0, np.int64)

    def sift(self, batch: Batch) -> tuple[Batch, pl.DataFrame]:
        """The batch with only its new events, and the events that were left out. Batches end between instants."""
        events, skipped = batch.events, batch.skipped.copy()
        bounds = (self._run.since or EARLIEST, self._run.until or LATEST)
        start, stop = (events["time"].search_sorted(bound, side="left") for bound in bounds)
        before, events = events[:start], events[start:stop]
        skipped += Counter(outside_period=len(batch.events) - len(events))
        if len(events) and (self._part or self._past.folder):
            rows = events.select("time", "file", key=_fingerprints(events, self.kind))
            self._note_periods(rows)
            if (known := self._known(rows)) is not None:
                skipped += Counter(already_replayed=int(known.sum()))
                before, events, rows = (
                    pl.concat([before, events.filter(known)]),
                    events.filter(~known),
                    rows.filter(~known),
                )
            self._record(rows)
        return replace(batch, events=events.drop("file"), skipped=skipped), before.drop("file")

    def lacking(self) -> Counter[int]:
        """For each earlier file that came again, how many of its events from this input's period did not."""
        lacking: Counter[int] = Counter()
        if self.repeated and (earlier := self._scan(*self._period)) is not None:
            # The input may begin in the middle of an instant.
            counts = earlier.filter(pl.col("time") > self._period[0]).group_by("file").len().collect()
            lacking.update({file: count for file, count in counts.rows() if file in self.repeated})
        return lacking - (self.repeated - self._repeated_at_start)

    def end(self) -> int:
        return settled_end(
            self._last_times, sum(file.new_rows for file in files_of([self._run], self.kind)), self._past.end
        )

    def _note_periods(self, rows: pl.DataFrame) -> None:
        self._period = [*(self._period[:1] or [rows["time"][0]]), rows["time"][-1]]
        for number, first, last in rows.group_by("file").agg(first=pl.min("time"), last=pl.max("time")).rows():
            file = self._files[number]
            file.first, file.last = file.first or first, last

    def _known(self, rows: pl.DataFrame) -> pl.Series | None:
        """Whether each row was read before. Of equal rows, as many are as were read."""
        if (earlier := self._scan(rows["time"][0], rows["time"][-1])) is None:
            return None
        nth = pl.int_range(pl.len()).over("time", "key").alias("nth")
        theirs = earlier.join(rows.lazy(), ["time", "key"], "semi").collect(engine="streaming").with_columns(nth)
        found = rows.select("time", "key", nth).join(theirs, ["time", "key", "nth"], "left", maintain_order="left")
        self.repeated += _counted(found["file"])
        self._repeated_at_start += _counted(found.filter(time=self._period[0])["file"])
        return found["file"].is_not_null()

    def _record(self, rows: pl.DataFrame) -> None:
        if len(rows):
            if self._part:
                self._part.add(rows)
            for number, count in _counted(rows["file"]).items():
                self._files[number].new_rows += count
            self.late += _counted(rows["file"][: rows["time"].search_sorted(self._end, side="left")])
            self._last_times = np.append(self._last_times, rows["time"].tail(_MOST_STRAYS + 1))[-_MOST_STRAYS - 1 :]

    def _scan(self, first: int, last: int) -> pl.LazyFrame | None:
        """The earlier events of a period. Only the runs that reach into it are opened."""

        def holds(file: File) -> bool:
            return bool(file.new_rows) and file.overlaps(first, last)

        numbers = [number for number, run in enumerate(self._past.runs) if any(map(holds, files_of([run], self.kind)))]
        if not numbers or not self._past.folder:
            return None
        parts = [_part(self._past.folder, number, self.kind) for number in numbers]
        return pl.scan_parquet(parts, glob=False, hive_partitioning=False).filter(
            pl.col("time").is_between(first, last)
        )


def new_part(folder: Path, run: int, kind: Kind) -> ParquetFile:
    (folder / LEDGER).mkdir(exist_ok=True)
    return ParquetFile(_part(folder, run, kind), column_encoding=dict.fromkeys(("time", "file"), "DELTA_BINARY_PACKED"))


def settled_end(last_times: Array, total: int, known_end: int = 0) -> int:
    """The last of `total` times, leaving out a few that lie over a day after all the others, as wrong times do."""
    times, strays = np.sort(last_times), min(max(total // 100, 2), _MOST_STRAYS)
    settled = times[-strays - 1] if len(times) > strays else known_end or times.min(initial=LATEST)
    return int(times[times <= settled + DAY].max(initial=known_end))


def _part(folder: Path, run: int, kind: Kind) -> Path:
    return folder / LEDGER / f"{run:06}.{kind}.parquet"


def _counted(files: pl.Series) -> Counter[int]:
    return Counter(dict(files.drop_nulls().value_counts().rows()))


def _fingerprints(events: pl.DataFrame, kind: Kind) -> Array:
    """32 bits for each event, which with its time tell it from any other. They are stored, so this must not change."""
    columns = [events[name] for name in SCHEMAS[kind] if name != "time"]
    if kind == "fills":
        columns.append(events["aggressor"].fill_null(True) if "aggressor" in events else pl.Series([True]))
        columns.append(events["order_id"] if "order_id" in events else pl.Series([None], dtype=pl.String))
    mixed = np.zeros(len(events), np.uint64)
    for column in columns:
        if column.dtype == pl.String:
            mixed ^= hashed(column)
        else:
            numbers = (
                column.list.first() + column.list.len() if column.dtype == pl.List else column
            )  # A book's top and depth.
            mixed ^= numbers.cast(pl.Float64).fill_null(0).to_numpy().view(np.uint64)
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    fingerprints: Array = (mixed >> np.uint64(32)).astype(np.uint32)
    return fingerprints
