"""Messages that wait, in their order, for other partitions or feeds to reach their time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import DAY
from monitor.kafka.messages import Messages

BEFORE_ALL, AFTER_ALL = -(2**62), 2**63 - 1


@dataclass(frozen=True)
class _Chunk:
    messages: Messages
    due: Array  # nanoseconds, a message; never decreasing
    arrived: float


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

    def add(self, messages: Messages, events: pl.DataFrame, now: float) -> None:
        times = np.full(len(messages), BEFORE_ALL)
        np.maximum.at(times, events["message"].to_numpy(), events["time"].to_numpy())
        timed = np.flatnonzero(times > BEFORE_ALL)
        if len(timed):
            times[timed] = _without_spikes(times[timed])
            last = times[timed[-2:]]
            # No later message vouches for the last one, so after a leap it is not believed yet.
            self.reached = int(last.min() if last[-1] - last[0] > DAY else last[-1])
        self._chunks.append(_Chunk(messages, np.maximum.accumulate(times), now))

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

    def take(self, count: int) -> Messages:
        """The first `count` messages; at least one."""
        taken = []
        while count > 0:
            chunk = self._chunks.pop(0)
            taken.append(chunk.messages[:count])
            self.passed = int(chunk.due[:count][-1])
            if count < len(chunk.messages):
                self._chunks.insert(0, _Chunk(chunk.messages[count:], chunk.due[count:], chunk.arrived))
            count -= len(chunk.messages)
        return Messages.joined(taken)


def _without_spikes(times: Array) -> Array:
    """One absurd time must not hold up what follows: a time far ahead of both its neighbours takes theirs."""
    if len(times) < 2:
        return times
    padded = np.pad(times, 1, mode="reflect")
    neighbour = np.maximum(padded[:-2], padded[2:])
    neighbour[-1] = times[-1]  # The last may be the first of a new day.
    return np.where(times - neighbour > DAY, neighbour, times)
