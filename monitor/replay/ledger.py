"""Which events a history has read, so that a later run takes each once, and none out of order.

`ledger/` has a file for each run and kind of input, with each new event's time, fingerprint and file number.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from monitor import cores
from monitor.arrays import Array, compiled, read_only
from monitor.behavior.fills import event_codes
from monitor.events import DAY, EARLIEST, LATEST, TOP_OF_BOOK, Batch, Kind
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.replay.runs import File, Past, Run, files_of
from monitor.texts import hashes_of, with_hashes

LEDGER = "ledger"
# Rows count as dated wrongly if they lie this far after all the others, and are this few: a share, and at most.
_STRAYS = ((DAY, 0.01, 100), (30 * DAY, 0.05, 10_000))
_LAST_TIMES = 1 + sum(most for *_, most in _STRAYS)
_TEXTS = ("agent", "instrument", "order_id", "trade_id")
_FINGERPRINTED = {
    "fills": (
        *_TEXTS,
        "side",
        "quantity",
        "price",
        "notional",
        "aggressor",
        "order_quantity",
        "modified",
        *TOP_OF_BOOK,
    ),
    "quotes": ("instrument", *TOP_OF_BOOK),
    "books": ("instrument", "bid_prices", "bid_sizes", "ask_prices", "ask_sizes"),
}


class Ledger:
    """Follows one run's events of one kind. They are compared with `past`, and recorded in `part`."""

    def __init__(self, kind: Kind, run: Run, past: Past, part: ParquetFile | None) -> None:
        self.kind, self._run, self._past, self._part = kind, run, past, part
        self._files = {file.number: file for file in run.files}
        self.edge = max(past.ends.get(kind, 0), past.ends.get("fills", 0)) or (past.unrecorded or (0,))[0]
        """New events may not be earlier than this."""
        self.unchecked = 0
        """Fills that were taken for read because they lie in the period of a replay that recorded none."""
        self.late: Counter[int] = Counter()
        """By file, the new events that belong before the history's end."""
        self.repeated: Counter[int] = Counter()
        """By earlier file, its events that came again."""
        self._repeated_at_edges = [Counter[int](), Counter[int]()]  # At the input's first instant, and at its last.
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
            events = cores.by_rows(self._with_keys, events)
            rows = pl.DataFrame([events["time"], events["file"], events.drop_in_place("key")])
            self._note_periods(rows)
            if (known := self._known(rows)) is not None:
                skipped += Counter(already_replayed=int(known.sum()))
                before = pl.concat([before, events[before.columns].filter(known)])
                events, rows = events.filter(~known), rows.filter(~known)
            # The first run after such a replay leaves this to the engine, which knows how far each agent was read.
            if self.kind == "fills" and self._past.runs and (period := self._past.unrecorded):
                unknown = ~rows["time"].is_between(period[0], min(period[1], self.edge))
                events, rows, count = events.filter(unknown), rows.filter(unknown), int((~unknown).sum())
                skipped, self.unchecked = skipped + Counter(already_replayed=count), self.unchecked + count
            self._record(rows)
        for part in events, before:
            part.drop_in_place("file")  # `drop` would copy the other columns.
        return replace(batch, events=events, skipped=skipped), before

    def lacking(self) -> Counter[int]:
        """For each earlier file that came again, how many of its events from this input's period did not."""
        lacking: Counter[int] = Counter()
        if self.repeated and (earlier := self._scan(*self._period)) is not None:
            # The input may begin and end in the middle of an instant.
            counts = earlier.filter(~pl.col("time").is_in(self._period)).group_by("file").len().collect()
            lacking.update({file: count for file, count in counts.rows() if file in self.repeated})
        return lacking - (self.repeated - self._repeated_at_edges[0] - self._repeated_at_edges[1])

    def end(self) -> int:
        total = sum(file.new_rows for file in files_of([self._run], self.kind))
        return settled_end(self._last_times, total, self._past.ends.get(self.kind, 0))

    def _with_keys(self, events: pl.DataFrame) -> pl.DataFrame:
        events = with_hashes(events, _TEXTS) if self.kind == "fills" else events
        return events.hstack([pl.Series("key", _fingerprints(events, self.kind))])

    def _note_periods(self, rows: pl.DataFrame) -> None:
        self._period = [*(self._period[:1] or [rows["time"][0]]), rows["time"][-1]]
        for number, first, last in rows.group_by("file").agg(first=pl.min("time"), last=pl.max("time")).rows():
            file = self._files[number]
            file.first, file.last = file.first or first, last

    def _known(self, rows: pl.DataFrame) -> pl.Series | None:
        """Whether each row was read before. Of equal rows, as many are as were read."""
        self._repeated_at_edges[1] = Counter()
        if (earlier := self._scan(rows["time"][0], rows["time"][-1])) is None:
            return None
        nth = pl.int_range(pl.len()).over("time", "key").alias("nth")
        theirs = earlier.join(rows.lazy(), ["time", "key"], "semi").collect(engine="streaming").with_columns(nth)
        found = rows.select("time", "key", nth).join(theirs, ["time", "key", "nth"], "left", maintain_order="left")
        self.repeated += _counted(found["file"])
        for edge, time in zip(self._repeated_at_edges, self._period, strict=True):
            edge += _counted(found.filter(time=time)["file"])
        return found["file"].is_not_null()

    def _record(self, rows: pl.DataFrame) -> None:
        if len(rows):
            if self._part:
                self._part.add(rows)
            for number, count in _counted(rows["file"]).items():
                self._files[number].new_rows += count
            self.late += _counted(rows["file"][: rows["time"].search_sorted(self.edge, side="left")])
            self._last_times = np.append(self._last_times, rows["time"].tail(_LAST_TIMES))[-_LAST_TIMES:]

    def _scan(self, first: int, last: int) -> pl.LazyFrame | None:
        """The earlier events of a period. Only the runs that reach into it are opened."""

        def holds(file: File) -> bool:
            return bool(file.new_rows) and file.overlaps(first, last)

        numbers = [number for number, run in enumerate(self._past.runs) if any(map(holds, files_of([run], self.kind)))]
        if not numbers or not self._past.folder:
            return None
        parts = [_part(self._past.folder, number, self.kind) for number in numbers]
        earlier = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        return earlier.filter(pl.col("time").is_between(first, last))


def new_part(folder: Path, run: int, kind: Kind) -> ParquetFile:
    (folder / LEDGER).mkdir(exist_ok=True)
    deltas = dict.fromkeys(("time", "file"), "DELTA_BINARY_PACKED")
    options: Any = {"compression": "none", "write_statistics": ["time"], "column_encoding": deltas}
    return ParquetFile(_part(folder, run, kind), nullable=False, **options)


def settled_end(last_times: Array, total: int, known_end: int = 0) -> int:
    """The last of `total` times, leaving out a few that lie far after all the others, as wrong times do."""
    times = np.sort(last_times)
    for gap, share, most in _STRAYS:
        strays = min(max(int(share * total), 2), most)
        settled = times[-strays - 1] if len(times) > strays else known_end or times.min(initial=LATEST)
        times = times[times <= settled + gap]
    return int(times.max(initial=known_end))


def _part(folder: Path, run: int, kind: Kind) -> Path:
    return folder / LEDGER / f"{run:06}.{kind}.parquet"


def _counted(files: pl.Series) -> Counter[int]:
    return Counter(dict(files.drop_nulls().value_counts().rows()))


def _fingerprints(events: pl.DataFrame, kind: Kind) -> Array:
    """32 bits for each event, which with its time tell it from any other. They are stored, so this must not change."""
    mixed = np.zeros(len(events), np.uint64)
    for name in _FINGERPRINTED[kind]:
        if name in _TEXTS:
            _mix(mixed, read_only(hashes_of(events, name)))
            continue
        column = events[name] if name in events else pl.Series(dtype=pl.Float64).clear(len(events))
        if column.dtype == pl.List:  # A book's side, by figures that no order of adding can change.
            column = column.list.first() + 3 * column.list.last() + 7 * column.list.max() + column.list.len()
        # A missing value counts as 1, which is what it means for `aggressor`.
        _mix(mixed, read_only(column.cast(pl.Float64).fill_null(1).to_numpy().view(np.uint64)))
    if (kinds := event_codes(events)) is not None:  # A fill's stays what it is without the column.
        mixed += kinds.clip(0).astype(np.uint64) << np.uint64(32)
    fingerprints: Array = (mixed >> np.uint64(32)).astype(np.uint32)
    return fingerprints


@compiled
def _mix(mixed: Array, values: Array) -> None:
    for i in range(len(mixed)):
        value = mixed[i] ^ values[i]
        mixed[i] = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
