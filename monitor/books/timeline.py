"""The recent values of a feed, by instrument and time, whatever order they arrived in."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled

NEVER = np.iinfo(np.int64).min
_SMALL = 1024  # Up to this many rows are kept however old, as dropping them would cost more than it saves.


class _Run(NamedTuple):
    """Sorted by instrument, then time, then arrival."""

    instruments: Array
    times: Array
    values: Array

    def take(self, rows: Array) -> _Run:
        return _Run(*(column.take(rows, axis=0) for column in self))


class Timeline:
    """A few sorted runs, each over twice the size of the next, so that neither adding nor finding handles them all.

    It has no notion of "now": a row with an absurd time is one row that never matches.
    """

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._kept = 0

    def __len__(self) -> int:
        return sum(len(run.times) for run in self._runs)

    def add(self, instruments: Array, times: Array, values: Array) -> None:
        """Hashed instruments, nanoseconds, and values (rows, columns)."""
        merging, size = [_Run(instruments, times, values)], len(times)
        while self._runs and len(self._runs[-1].times) <= 2 * size:
            merging.insert(0, self._runs.pop())
            size += len(merging[0].times)
        if size:
            self._runs.append(_merged(merging))

    def look_up(self, instruments: Array, times: Array, max_age: int, found_times: Array, found: Array) -> None:
        """Write each query's last strictly earlier row into `found` (columns, queries) and `found_times`.

        A row older than `max_age`, or than what `found_times` holds already, is not written.
        """
        for run in self._runs:
            _look_up(*run, instruments, times, max_age, found_times, found)

    def forget(self, before: int) -> None:
        """Drop the rows that no query at `before` or later can find, once their number makes it worthwhile."""
        if len(self) <= 2 * self._kept + _SMALL:
            return
        run = _merged(self._runs)
        superseded = (run.instruments[1:] == run.instruments[:-1]) & (run.times[1:] < before)
        self._runs = [run.take(np.flatnonzero(np.append(~superseded, True)))]
        self._kept = len(self)


def _merged(runs: list[_Run]) -> _Run:
    run = _Run(*map(np.concatenate, zip(*runs, strict=True)))
    return run.take(np.lexsort((run.times, run.instruments)))


@compiled
def _look_up(
    instruments: Array,
    times: Array,
    values: Array,
    asked_instruments: Array,
    asked_times: Array,
    max_age: int,
    found_times: Array,
    found: Array,
) -> None:
    for i in range(len(asked_times)):
        instrument, time = asked_instruments[i], asked_times[i]
        low, high = 0, len(times)
        while low < high:
            middle = (low + high) // 2
            if instruments[middle] < instrument or (instruments[middle] == instrument and times[middle] < time):
                low = middle + 1
            else:
                high = middle
        row = low - 1
        if row < 0 or instruments[row] != instrument or times[row] < found_times[i]:
            continue
        if 0 < time - times[row] <= max_age:  # An age of centuries overflows to below zero.
            found_times[i] = times[row]
            for column in range(values.shape[1]):
                found[column, i] = values[row, column]
