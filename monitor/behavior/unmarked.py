"""Fills without an `order_event`, which count in the ratios only once their agent has had a row with one.

Nothing tells an agent whose messages are still to come from one that will never have any. So that the latter costs
next to nothing, only the totals of an agent's latest day are held, in a short list and with no index.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, ranges
from monitor.behavior.fills import Fills
from monitor.state import State

_NEAR = 32  # An agent's last totals, to which a fill is added. An instrument may have another before them.
_TOTAL = np.dtype([("instrument", "u8"), ("volume", "f8"), ("fills", "u4"), ("day", "i4")])
_AGENT = np.dtype([("limit", "i4"), ("marked", "?")])  # Totals before they are merged; whether it had an `order_event`.


class Held(NamedTuple):
    """What was held for the agents whose first `order_event` is in a batch."""

    slots: Array
    sizes: Array  # the number of each one's totals
    totals: Array


class Unmarked:
    def __init__(self, state: State) -> None:
        self._agents = state.registers("unmarked", _AGENT, of_model=False)
        self._totals = state.log("unmarked_totals", _TOTAL, of_model=False)

    def hold(self, fills: Fills, slots: Array, events: Array, counted: Array) -> tuple[Array, Held]:
        """Gives the `counted` rows that are not held, and lets go of the totals that now count."""
        log, slots = self._totals, slots[~self._agents.rows["marked"][slots]]
        if not len(slots):
            return counted, Held(slots, slots, np.zeros(0, _TOTAL))
        agents, columns = self._agents.edit(slots), (fills.slot, fills.day, fills.instrument, fills.quantity)
        log.reserve(slots, np.bincount(fills.slot)[slots])
        passed = _hold(*columns, events, counted, agents, log.rows, log.start, log.end, log.saved_end)
        slots = slots[agents["marked"][slots]]
        sizes = log.end[slots] - log.start[slots]
        totals = log.rows.take(ranges(log.start[slots], sizes))
        log.clear(slots)
        return passed, Held(slots, sizes, totals)


@compiled
def _hold(
    slots: Array,
    days: Array,
    instruments: Array,
    quantities: Array,
    events: Array,
    counted: Array,
    agents: Array,
    totals: Array,
    start: Array,
    end: Array,
    saved_end: Array,
) -> Array:
    passed = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if not counted[i]:
            continue
        agent, first = agents[slot], start[slot]
        if agent.marked:
            passed[i] = True
            continue
        behind = totals[first].day - days[i] if end[slot] > first else 0
        is_late = behind == 1  # Further back, it may be the held day that is dated wrongly.
        if behind and not is_late:
            end[slot] = first
        agent.marked = passed[i] = events[i] >= 0
        if agent.marked or is_late:
            continue
        at, furthest = end[slot] - 1, max(first, end[slot] - _NEAR)
        while at >= furthest and totals[at].instrument != instruments[i]:
            at -= 1
        if at < furthest:
            at, end[slot] = end[slot], end[slot] + 1
            totals[at].instrument, totals[at].day, totals[at].fills, totals[at].volume = instruments[i], days[i], 0, 0
        totals[at].fills += 1
        totals[at].volume += quantities[i]
        saved_end[slot] = min(saved_end[slot], at)
        if end[slot] - first > 2 * _NEAR + agent.limit:
            size = _merge(totals[first : end[slot]])
            end[slot], saved_end[slot], agent.limit = first + size, first, 2 * size
    return passed


@compiled
def _merge(totals: Array) -> int:
    """Leaves one total for each instrument at the front, and gives their number."""
    places, size = np.full(2 * len(totals), -1), 0  # a hash table
    for total in totals:
        bucket = np.int64(total.instrument >> np.uint64(1)) % len(places)
        while places[bucket] >= 0 and totals[places[bucket]].instrument != total.instrument:
            bucket = (bucket + 1) % len(places)
        if places[bucket] < 0:
            places[bucket], totals[size], size = size, total, size + 1
        else:
            totals[places[bucket]].fills += total.fills
            totals[places[bucket]].volume += total.volume
    return size
