"""A stable sort by time of more events than fit in memory.

Input is cut into sorted blocks, which wait in a temporary file, or in the input itself if that can be read twice
cheaply. Blocks are then loaded by their first time, and whatever precedes the next block can go out. Most input needs
none of that, which `streamed` finds out as it goes.
"""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TypeVar

import polars as pl

from monitor.events import Batch

# Input that overlaps earlier input is cut so much finer, since the merge holds a block of each overlapping batch.
_FINER = 256
_ROW_BYTES = 2000
_HELD_BACK = 4  # One in so many rows of an untidy batch waits for stragglers in the next.
_Result = TypeVar("_Result")


class OutOfOrderError(Exception):
    """Events have gone out that should have followed some that were still to be read."""


def streaming_if_possible(work: Callable[[bool], _Result]) -> _Result:
    """`work(True)` may presume that its files are in order. If they turn out not to be, `work(False)` starts over."""
    with contextlib.suppress(OutOfOrderError):
        return work(True)
    return work(False)


def streamed(batches: Iterable[Batch], batch_rows: int) -> Iterator[Batch]:
    """The stable sort of input in which no row is far from its place. Raises OutOfOrderError for any other."""
    pile, latest = _Pile(batch_rows), 0
    for batch in itertools.chain(batches, [None]):
        if batch is not None:
            pile.add(batch)
        if not (pile.batches if batch is None else pile.full):
            continue
        ready, was_sorted = pile.take()
        if batch is not None and not was_sorted:
            # Rejected rows wait too, so that their share of what has gone out stays what it was.
            (ready.events, events), (ready.rejected, rejected) = map(_without_tail, (ready.events, ready.rejected))
            pile.add(Batch(events, rejected))
        if len(times := ready.events["time"]):
            if times[0] < latest:
                raise OutOfOrderError
            latest = times[-1]
        yield ready


def _without_tail(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    kept = len(rows) - len(rows) // _HELD_BACK
    return rows[:kept], rows[kept:]


class _Pile:
    """Gathers small batches into one of about `batch_rows`."""

    def __init__(self, batch_rows: int) -> None:
        self.batches: list[Batch] = []
        self._batch_rows, self._rows = batch_rows, 0

    @property
    def full(self) -> bool:
        return self._rows >= 0.8 * self._batch_rows

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self._rows += _weight(batch.events) + _weight(batch.rejected)

    def take(self) -> tuple[Batch, bool]:
        """All of it, sorted, and whether it was so already."""
        batch, self.batches, self._rows = joined(self.batches), [], 0
        if not (was_sorted := batch.events["time"].is_sorted()):
            batch.events = batch.events.sort("time", maintain_order=True)
        return batch, was_sorted


@dataclass(frozen=True)
class _Block:
    first: int
    number: int
    rows: int
    load: Callable[[], Batch]


class Sorter:
    def __init__(self, spill: IO[bytes], batch_rows: int) -> None:
        self._spill, self._batch_rows = spill, batch_rows
        self._blocks: list[_Block] = []
        self._pile, self._latest = _Pile(batch_rows), 0

    def add_ordered(self, first: int, last: int, rows: int, load: Callable[[], Batch]) -> None:
        """A batch to be read later, which is sorted and starts no earlier than `latest()`."""
        self._blocks.append(_Block(first, len(self._blocks), rows, load))
        self._latest = last

    def add(self, batch: Batch) -> None:
        self._pile.add(batch)
        if self._pile.full:
            self._cut()

    def latest(self) -> int:
        """The latest time so far."""
        self._cut()
        return self._latest

    def _cut(self) -> None:
        if not self._pile.batches:
            return
        batch, _ = self._pile.take()
        events, rejected = batch.events, batch.rejected
        overlaps = len(events) and events["time"][0] < self._latest
        parts = -(-_weight(events) * _FINER // self._batch_rows) if overlaps else 1
        for part in range(parts := min(parts, max(len(events), 1))):
            # Rejected rows are spread evenly, so that their share of each batch stays what it was.
            some, bad = (f[len(f) * part // parts : len(f) * (part + 1) // parts] for f in (events, rejected))
            skipped = Counter() if part else batch.skipped
            load = functools.partial(self._load, self._store(some), self._store(bad) if len(bad) else None, skipped)
            first = some["time"][0] if len(some) else self._latest
            self._blocks.append(_Block(first, len(self._blocks), _weight(some) + _weight(bad), load))
        self._latest = max(self._latest, events["time"][-1] if len(events) else 0)

    def batches(self) -> Iterator[tuple[Batch, float]]:
        """The sorted events, and the share of them that has gone out."""
        self._cut()
        blocks = sorted(self._blocks, key=lambda block: (block.first, block.number))
        waiting: list[pl.DataFrame] = []
        start = rows = 0
        for stop, block in enumerate(blocks, 1):
            rows += block.rows
            following = blocks[stop] if stop < len(blocks) else None
            if following and rows + following.rows // 2 < self._batch_rows:
                continue
            loaded = [(each.number, each.load()) for each in blocks[start:stop]]
            batch = joined([batch for _, batch in loaded])
            times = batch.events["time"]
            clear = not following or not len(times) or (times[-1], block.number) < (following.first, following.number)
            if waiting or not clear or not times.is_sorted() or [n for n, _ in loaded] != sorted(n for n, _ in loaded):
                waiting += [each.events.with_columns(block=pl.lit(number, pl.Int64)) for number, each in loaded]
                batch.events, waiting = _merged(waiting, following)
            yield batch, stop / len(blocks)
            start, rows = stop, 0

    def _store(self, frame: pl.DataFrame) -> tuple[int, int]:
        start = self._spill.tell()
        frame.write_ipc_stream(self._spill)
        return start, self._spill.tell() - start

    def _load(self, events: tuple[int, int], rejected: tuple[int, int] | None, skipped: Counter[str]) -> Batch:
        def frame(start: int, size: int) -> pl.DataFrame:
            self._spill.seek(start)
            return pl.read_ipc_stream(self._spill.read(size))

        return Batch(frame(*events), frame(*rejected), skipped) if rejected else Batch(frame(*events), skipped=skipped)


def _weight(frame: pl.DataFrame) -> int:
    """Its rows, counting a very deep book or a very long line as several."""
    return max(len(frame), int(frame.estimated_size()) // _ROW_BYTES)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    events = pl.concat([batch.events for batch in batches], how="diagonal")
    rejected = pl.concat([batch.rejected for batch in batches])
    return Batch(events, rejected, sum((batch.skipped for batch in batches), Counter()))


def _merged(frames: list[pl.DataFrame], following: _Block | None) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The events that precede the following block, and those that must wait."""
    events = pl.concat(frames, how="diagonal").sort("time", "block", maintain_order=True)
    ready = len(events)
    if following:
        time, block = events["time"], events["block"]
        ready = int(((time < following.first) | ((time == following.first) & (block < following.number))).sum())
    return events[:ready].drop("block"), [events[ready:]] if ready < len(events) else []
