"""Fills kept by agent, in which changes can be planted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.arrays import Array, read_only, runs
from monitor.behavior.duplicates import NEW
from monitor.behavior.fills import Fills
from monitor.behavior.intake import Taken
from monitor.behavior.orders import SEQUENCE_STEP
from monitor.events import TOP_OF_BOOK
from monitor.evidence.activity import MESSAGE, messages_of
from monitor.state import State

MOST_FILLS = 1_500_000
MOST_MESSAGES = 4_000_000
SHORTEST_SAMPLE = 10_000  # fills of one agent

FILL = np.dtype(
    [
        ("time", "i8"),
        *((name, "u8") for name in ("instrument", "order_id")),
        *((name, "f8") for name in ("quantity", "price", "notional", "order_quantity", "modified", *TOP_OF_BOOK)),
        ("day", "i4"),
        ("aggressor", "?"),
        ("side", "i1"),
    ]
)


@dataclass(frozen=True)
class Tape:
    """`fills[bounds[i] : bounds[i + 1]]` are agent i's, in order of time."""

    fills: Array
    bounds: Array
    is_open: Callable[[Array], Array] = lambda times: np.ones(len(times), bool)
    """Whether a change may begin at each of some times."""

    @classmethod
    def of(cls, agents: Sequence[Array]) -> Tape:
        return cls(joined(agents), np.cumsum([0, *map(len, agents)]))

    @property
    def agents(self) -> int:
        return len(self.bounds) - 1

    def only(self, kept: Array) -> Tape:
        positions = np.flatnonzero(kept)
        return replace(self, fills=self.fills.take(positions), bounds=np.searchsorted(positions, self.bounds))

    def own(self, agent: int) -> Array:
        return self.fills[self.bounds[agent] : self.bounds[agent + 1]]

    def between(self, agent: int, start: int, end: int) -> Array:
        own = self.own(agent)
        return own[slice(*np.searchsorted(self._times[self.bounds[agent] :][: len(own)], [start, end]))]

    @cached_property
    def order_times(self) -> dict[bool, list[Array]]:
        """Those of each agent's aggressive orders (True), and of its passive ones."""
        agents = list(map(self.own, range(self.agents)))
        return {role: [order_times(own[own["aggressor"] == role]) for own in agents] for role in (True, False)}

    @cached_property
    def open_times(self) -> dict[bool, list[Array]]:
        """The open ones among them."""
        found = {}
        for role, times in self.order_times.items():
            flags = np.split(self.is_open(np.concatenate(times)), np.cumsum(list(map(len, times)))[:-1])
            found[role] = [own[is_open] for own, is_open in zip(times, flags, strict=True)]
        return found

    @cached_property
    def _times(self) -> Array:
        return np.ascontiguousarray(self.fills["time"])

    def as_batch(self) -> Fills:
        """With each agent in the slot of its number."""
        count = len(self.fills)
        columns = {name: self.fills[name] for name in FILL.names or ()}
        columns["slot"] = np.repeat(np.arange(self.agents), np.diff(self.bounds))
        columns["trade_id"] = columns["counterparty"] = np.zeros(count, np.uint64)
        columns["neuron"] = np.full(count, -1, np.int16)
        return Fills(**{name: read_only(column) for name, column in columns.items()})


def joined(parts: Sequence[Array]) -> Array:
    """As bytes, which NumPy copies many times faster than fields."""
    return np.concatenate([part.view(f"V{FILL.itemsize}") for part in (np.zeros(0, FILL), *parts)]).view(FILL)


def order_times(fills: Array) -> Array:
    """Of one agent's fills. An order's fills are taken to follow each other."""
    time, order = fills["time"], fills["order_id"]
    goes_on = (time[1:] == time[:-1]) & (order[1:] == order[:-1]) & (order[1:] > 0)
    times: Array = np.delete(time, 1 + np.flatnonzero(goes_on))
    return times


class Recorder:
    """Makes a tape in bounded memory. It drops the oldest fills of busy agents first, and then whole agents."""

    def __init__(self, state: State, before: int | None) -> None:
        self._state, self._log, self._before = state, state.log("tape", FILL), before
        self._longest, self._one_in = MOST_FILLS, 1

    def add(self, taken: Taken) -> None:
        fills, log = taken.fills, self._log
        wanted = (taken.verdicts == NEW) & (fills.slot % self._one_in == 0)
        chosen = np.flatnonzero(wanted if self._before is None else wanted & (fills.day < self._before))
        chosen = chosen[np.argsort(fills.slot[chosen], kind="stable")]
        rows = np.empty(len(chosen), FILL)
        for name in FILL.names or ():
            rows[name] = getattr(fills, name)[chosen]
        log.append(*runs(fills.slot[chosen]), rows)
        everyone = np.arange(len(log.end))
        while (log.end - log.start).sum() > MOST_FILLS:
            if self._longest > SHORTEST_SAMPLE:
                self._longest = max(self._longest * 9 // 10, SHORTEST_SAMPLE)
            else:
                self._one_in *= 2
            log.keep_last(everyone, self._longest * (everyone % self._one_in == 0))

    def tape(self) -> Tape:
        """Agents keep their slots. The recorder is then empty."""
        log, agents = self._log, len(self._state.agents)
        sizes = (log.end - log.start)[:agents]
        return Tape(log.take_all(), np.cumsum([0, *sizes]))


class MessageRecorder:
    """Keeps `Activity.messages` in bounded memory, numbered as if the input were one batch."""

    def __init__(self, state: State, before: int | None) -> None:
        self._log, self._before, self._longest, self._read = state.log("messages", MESSAGE), before, MOST_MESSAGES, 0

    def add(self, taken: Taken) -> None:
        log, rows = self._log, messages_of(taken)
        if self._before is not None:
            rows = rows[taken.fills.day[rows["sequence"] // SEQUENCE_STEP] < self._before]
        rows["sequence"] += self._read * SEQUENCE_STEP
        self._read += len(taken.verdicts)
        log.append(*runs(rows["slot"]), rows)
        while (log.end - log.start).sum() > MOST_MESSAGES:
            self._longest = self._longest * 9 // 10
            log.keep_last(np.arange(len(log.end)), self._longest)

    def messages(self) -> Array:
        """The recorder is then empty."""
        return self._log.take_all()
