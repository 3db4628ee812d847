"""A stable sort by time of more events than fit in memory. Always sorting would cost a replay of Parquet 25% more.

So `streamed` passes on input that is nearly in order. `sort` writes sorted runs to a temporary file, and merges slices
of them: polars' streaming sort took twice the memory, and was a fifth slower, on ten million orders.
"""

import contextlib
import itertools
import mmap
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl
import pyarrow as pa

from monitor.events import Batch

_ROW_BYTES = 2000
_SAMPLES = 64  # of each batch's times, from which the batches that go out are cut
_Position = tuple[int, int, int]  # an event's time, its run, and its row there
_HELD_BACK = 4  # One in so many rows of an unsorted batch waits, in case the next batch has earlier ones.


class OutOfOrderError(Exception):
    """Events have gone out that should have followed some that were still to be read."""


def streaming_if_possible[Result](work: Callable[[bool], Result]) -> Result:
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
    with Spill() as runs, Spill() as rejected:
        skipped, samples, rows = Counter[str](), list[_Position](), 0
        for run, batch in enumerate(_piled(batches, batch_rows)):
            runs.add(batch.events)
            rejected.add(batch.rejected)
            skipped, rows, times = skipped + batch.skipped, rows + len(batch.events), batch.events["time"]
            step = max(len(times) * batch_rows // (_SAMPLES * _weight(batch.events) or 1), 1)
            samples += [(time, run, number * step) for number, time in enumerate(times.gather_every(step))]
        # Rejected rows go out a batch at a time, as they came, so that they never seem to be most of the input.
        done = 0
        for part, number in itertools.zip_longest(_merged(runs, sorted(samples)), range(len(rejected))):
            events = runs.empty if part is None else part
            batch = Batch(events, rejected.empty if number is None else next(rejected.read([number])), skipped)
            skipped, done = Counter(), done + len(events)
            yield batch, done / rows if rows else 1


def _merged(runs: Spill, samples: list[_Position]) -> Iterator[pl.DataFrame]:
    """Cut all the sorted runs at every so many samples, and sort what lies between two cuts."""
    taken: dict[int, int] = {}  # The rows given so far, of each run that has begun and not ended.
    for first in range(0, len(samples), _SAMPLES):
        taken |= {run: 0 for _, run, row in samples[first : first + _SAMPLES] if not row}
        time, cut_run, cut_row = samples[first + _SAMPLES] if first + _SAMPLES < len(samples) else (2**63 - 1, -1, 0)
        parts = [runs.empty]
        for run, events in zip(sorted(taken), runs.read(sorted(taken)), strict=True):
            start = taken.pop(run)
            stop = (
                cut_row if run == cut_run else events["time"].search_sorted(time, "right" if run < cut_run else "left")
            )
            parts.append(events[start:stop])
            if stop < len(events):
                taken[run] = stop
        yield pl.concat(parts, how="diagonal", rechunk=True).sort("time", maintain_order=True)


def _piled(batches: Iterable[Batch], batch_rows: int) -> Iterator[Batch]:
    """Sorted batches of about `batch_rows`."""
    pile = _Pile(batch_rows)
    for batch in batches:
        pile.add(batch)
        if pile.full:
            yield pile.take()[0]
    if pile.batches:
        yield pile.take()[0]


class Spill(contextlib.ExitStack):
    """Frames that wait in a file without a name, which not even a crash leaves behind."""

    def __init__(self) -> None:
        super().__init__()
        self._file, self._offsets = self.enter_context(tempfile.TemporaryFile()), [0]  # noqa: SIM115
        self.empty = pl.DataFrame()
        """With the columns of them all."""

    def add(self, frame: pl.DataFrame) -> None:
        self.empty = pl.concat([self.empty, frame.clear()], how="diagonal")
        self._file.write(frame.rechunk().write_ipc_stream(None).getbuffer())
        self._file.flush()
        self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, numbers: Iterable[int]) -> Iterator[pl.DataFrame]:
        """The file is mapped anew each time, so that only the rows in use take memory."""
        mapped = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        for number in numbers:
            yield pl.DataFrame(pa.ipc.open_stream(mapped[self._offsets[number] : self._offsets[number + 1]]).read_all())


def _weight(frame: pl.DataFrame) -> int:
    """Its rows, counting a very deep book or a very long line as several."""
    return max(len(frame), int(frame.estimated_size()) // _ROW_BYTES)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    events = pl.concat([batch.events for batch in batches], how="diagonal")
    rejected = pl.concat([batch.rejected for batch in batches])
    return Batch(events, rejected, sum((batch.skipped for batch in batches), Counter()))
