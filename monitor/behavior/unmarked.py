"""Fills without an `order_event`, which count in the ratios only once their agent has had a row with one.

Nothing tells an agent whose messages are still to come from one that will never have any. So that the latter costs
next to nothing, only the totals of an agent's latest day are held, and only in its first two instruments.
"""

import numpy as np

from monitor.arrays import Array, compiled
from monitor.behavior.fills import Fills
from monitor.state import State

HELD_INSTRUMENTS = 2
_HELD = np.dtype(
    [
        ("instruments", "u8", HELD_INSTRUMENTS),
        ("volumes", "f8", HELD_INSTRUMENTS),
        ("fills", "u4", HELD_INSTRUMENTS + 1),  # The last count is of all further instruments.
        ("day", "i4"),
        ("marked", "?"),  # It has had a row with an `order_event`. The totals then stay as they were.
    ]
)


class Unmarked:
    def __init__(self, state: State) -> None:
        self.held = state.registers("unmarked", _HELD, of_model=False)

    def hold(self, fills: Fills, slots: Array, events: Array, counted: Array) -> tuple[Array, int]:
        """Gives the `counted` rows that are not held, and the number of fills that turn out to be in no ratio."""
        columns = fills.slot, fills.day, fills.instrument, fills.quantity
        return _hold(*columns, events, counted, self.held.edit(slots))


@compiled
def _hold(
    slots: Array, days: Array, instruments: Array, quantities: Array, events: Array, counted: Array, agents: Array
) -> tuple[Array, int]:
    passed, lost = np.zeros(len(slots), np.bool_), 0
    for i, slot in enumerate(slots):
        held = agents[slot]
        if held.marked or not counted[i]:
            passed[i] = counted[i]
            continue
        if held.day != days[i]:
            held.day, held.fills[:], held.volumes[:] = days[i], 0, 0
        if events[i] >= 0:
            held.marked = passed[i] = True
            lost += held.fills[HELD_INSTRUMENTS]
            continue
        at = 0
        while at < HELD_INSTRUMENTS and held.fills[at] and held.instruments[at] != instruments[i]:
            at += 1
        held.fills[at] += 1
        if at < HELD_INSTRUMENTS:
            held.instruments[at] = instruments[i]
            held.volumes[at] += quantities[i]
    return passed, lost
