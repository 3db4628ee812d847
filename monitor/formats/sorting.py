"""A stable sort by time of more events than fit in memory.

`sort` parses everything into a temporary file, and leaves the rest to polars' streaming sort. Most input is nearly in
order, and `streamed` passes that straight on.
"""

import contextlib
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import polars as pl
from polars.io.plugins import register_io_source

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
    with _Spill() as events, _Spill() as rejected:
        skipped, rows, weight, latest, in_order = Counter[str](), 0, 0, 0, True
        for batch in _piled(batches, batch_rows):
            events.add(batch.events)
            rejected.add(batch.rejected)
            skipped += batch.skipped
            if len(times := batch.events["time"]):
                in_order, latest = in_order and times[0] >= latest, times[-1]
                rows, weight = rows + len(times), weight + _weight(batch.events)
        parts: Iterable[pl.DataFrame] = events
        if not in_order:
            ordered = register_io_source(lambda *_: iter(events), schema=events.empty.schema).sort(
                "time", maintain_order=True
            )
            parts = ordered.collect_batches(chunk_size=max(batch_rows * rows // weight, 1), engine="streaming")
        # Rejected rows go out a batch at a time, as they came, so that they never seem to be most of the input.
        done = 0
        for part, bad in itertools.zip_longest(parts, rejected):
            batch = Batch(events.empty if part is None else part, rejected.empty if bad is None else bad, skipped)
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


class _Spill(contextlib.ExitStack):
    """Frames that wait in a file without a name, which not even a crash leaves behind. Each gets the columns of all."""

    def __init__(self) -> None:
        super().__init__()
        self._file, self._sizes = self.enter_context(tempfile.TemporaryFile()), list[int]()  # noqa: SIM115
        self.empty = pl.DataFrame()

    def add(self, frame: pl.DataFrame) -> None:
        self.empty = pl.concat([self.empty, frame.clear()], how="diagonal")
        self._sizes.append(self._file.write(frame.write_ipc_stream(None).getbuffer()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        for size in self._sizes:
            yield pl.concat([self.empty, pl.read_ipc_stream(self._file.read(size))], how="diagonal")


def _weight(frame: pl.DataFrame) -> int:
    """Its rows, counting a very deep book or a very long line as several."""
    return max(len(frame), int(frame.estimated_size()) // _ROW_BYTES)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    events = pl.concat([batch.events for batch in batches], how="diagonal")
    rejected = pl.concat([batch.rejected for batch in batches])
    return Batch(events, rejected, sum((batch.skipped for batch in batches), Counter()))
