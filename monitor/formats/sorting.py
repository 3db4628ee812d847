"""A stable sort by time of more events than fit in memory.

`sort` parses everything into a temporary file, and leaves the rest to polars' streaming sort. Most input is nearly in
order, and `streamed` passes that straight on.
"""

import contextlib
import itertools
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, TypeVar

import polars as pl

from monitor.events import Batch

_ROW_BYTES = 2000
_HELD_BACK = 4  # One in so many rows of an unsorted batch waits, in case the next batch has earlier ones.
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


def sort(batches: Iterable[Batch], batch_rows: int) -> Iterator[tuple[Batch, float]]:
    """The events of any input in order, each batch with the share of them that has gone out."""
    with tempfile.TemporaryFile() as file:  # It has no name, so not even a crash leaves fills behind.
        spill = _Spill(file)
        events, rejected, skipped = list[pl.LazyFrame](), list[pl.LazyFrame](), Counter[str]()
        rows = weight = latest = 0
        in_order = True
        for batch in _piled(batches, batch_rows):
            events.append(spill.store(batch.events))
            rejected.append(spill.store(batch.rejected))
            skipped += batch.skipped
            if len(times := batch.events["time"]):
                in_order, latest = in_order and times[0] >= latest, times[-1]
                rows, weight = rows + len(times), weight + _weight(batch.events)
        if not events:
            return
        whole = pl.concat(events, how="diagonal")
        parts: Iterable[pl.DataFrame] = map(pl.LazyFrame.collect, events)
        if not in_order:
            ordered = whole.sort("time", maintain_order=True)
            parts = ordered.collect_batches(chunk_size=max(batch_rows * rows // weight, 1), engine="streaming")
        # Rejected rows go out a batch at a time, as they came, so that they never seem to be most of the input.
        none, done = Batch(whole.collect_schema().to_frame()), 0
        for part, bad in itertools.zip_longest(parts, map(pl.LazyFrame.collect, rejected)):
            batch = Batch(none.events if part is None else part, none.rejected if bad is None else bad, skipped)
            skipped, done = Counter(), done + len(batch.events)
            yield batch, done / rows if rows else 1


def _piled(batches: Iterable[Batch], batch_rows: int) -> Iterator[Batch]:
    """Sorted batches of about `batch_rows`."""
    pile = _Pile(batch_rows)
    for batch in batches:
        pile.add(batch)
        if pile.full:
            yield pile.take()[0]
    if pile.batches:
        yield pile.take()[0]


class _Spill:
    """Frames that wait in a file until polars asks for them, which it may do from any thread."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()

    def store(self, frame: pl.DataFrame) -> pl.LazyFrame:
        start, size = self._file.tell(), self._file.write(frame.write_ipc_stream(None).getbuffer())

        def load() -> pl.DataFrame:
            with self._lock:
                self._file.seek(start)
                data = self._file.read(size)
            return pl.read_ipc_stream(data)

        return pl.defer(load, schema=frame.schema)


def _weight(frame: pl.DataFrame) -> int:
    """Its rows, counting a very deep book or a very long line as several."""
    return max(len(frame), int(frame.estimated_size()) // _ROW_BYTES)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    events = pl.concat([batch.events for batch in batches], how="diagonal")
    rejected = pl.concat([batch.rejected for batch in batches])
    return Batch(events, rejected, sum((batch.skipped for batch in batches), Counter()))
