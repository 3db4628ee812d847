"""Messages that wait, in their order, for other partitions or feeds to reach their time."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import DAY, Batch
from monitor.formats.sorting import joined
from monitor.kafka.messages import Messages

BEFORE_ALL, AFTER_ALL = -(2**62), 2**63 - 1


@dataclass(frozen=True)
class _Chunk:
    messages: Messages
    due: Array  # nanoseconds, a message; never decreasing
    arrived: float
    batch: Batch | None  # as they decode, where that is known

    def split(self, count: int) -> tuple[_Chunk, _Chunk]:
        """Only events say which message they came from, so a batch that has any other row cannot be split."""
        first = rest = None
        if self.batch is not None and self.batch.rows == len(events := self.batch.events):
            cut = events["message"].search_sorted(count, side="left")
            first, rest = Batch(events[:cut]), Batch(events[cut:].with_columns(pl.col("message") - count))
        return (
            _Chunk(self.messages[:count], self.due[:count], self.arrived, first),
            _Chunk(self.messages[count:], self.due[count:], self.arrived, rest),
        )


class Waiting:
    """`reached` is about the time of the last message added, and `passed` that of the last one taken."""

    def __init__(self) -> None:
        self._chunks: list[_Chunk] = []
        self.reached = self.passed = BEFORE_ALL

    def __len__(self) -> int:
        return sum(len(chunk.messages) for chunk in self._chunks)

    @property
    def first_offset(self) -> int:
        return self._chunks[0].messages.offset(0)

    @property
    def first_time(self) -> int:
        return int(self._chunks[0].due[0])

    def add(self, messages: Messages, batch: Batch, now: float) -> None:
        events, times = batch.events, np.full(len(messages), BEFORE_ALL)
        np.maximum.at(times, events["message"].to_numpy(), events["time"].to_numpy())
        timed = np.flatnonzero(times > BEFORE_ALL)
        if len(timed):
            times[timed] = _without_spikes(times[timed])
            last = times[timed[-2:]]
            # A last message whose time leaps ahead may be wrong, so it counts only once a later one confirms it.
            self.reached = int(last.min() if last[-1] - last[0] > DAY else last[-1])
        self._chunks.append(_Chunk(messages, np.maximum.accumulate(times), now, batch))

    def count_until(self, time: int) -> int:
        """How many messages, from the first on, are of this time or earlier."""
        count = 0
        for chunk in self._chunks:
            ready = int(chunk.due.searchsorted(time, side="right"))
            count += ready
            if ready < len(chunk.due):
                break
        return count

    def count_arrived_by(self, moment: float) -> int:
        return sum(len(chunk.messages) for chunk in self._chunks if chunk.arrived <= moment)

    def first_time_after(self, moment: float) -> int:
        """The time of the first message that arrived after `moment`."""
        later = (chunk.due[chunk.due > BEFORE_ALL] for chunk in self._chunks if chunk.arrived > moment)
        return next((int(due[0]) for due in later if len(due)), AFTER_ALL)

    def take(self, count: int) -> tuple[Messages, Batch | None]:
        """The first `count` messages, at least one, and what they decode to unless that must be found again."""
        taken, batches, number = [], [], 0
        while number < count:
            chunk = self._chunks.pop(0)
            if count - number < len(chunk.messages):
                chunk, rest = chunk.split(count - number)
                self._chunks.insert(0, rest)
            if chunk.batch is not None:
                events = chunk.batch.events
                batches.append(replace(chunk.batch, events=events.with_columns(events["message"] + number)))
            taken.append(chunk.messages)
            self.passed, number = int(chunk.due[-1]), number + len(chunk.messages)
        return Messages.joined(taken), joined(batches) if len(batches) == len(taken) else None


def _without_spikes(times: Array) -> Array:
    """Give a time far ahead of both its neighbours their time, so that one wrong time cannot hold up later messages."""
    if len(times) < 2:
        return times
    padded = np.pad(times, 1, mode="reflect")
    neighbour = np.maximum(padded[:-2], padded[2:])
    neighbour[-1] = times[-1]  # The last may be the first of a new day.
    return np.where(times - neighbour > DAY, neighbour, times)
