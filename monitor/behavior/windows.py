"""Cutting each agent's orders into windows."""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined, integers
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.orders import Orders
from monitor.events import SECOND
from monitor.settings.base import nanoseconds
from monitor.settings.windows import WindowSettings
from monitor.state import State

_FAR = 3600 * SECOND
CURSOR = np.dtype(
    [
        ("windows", "i8"),
        ("clock", "i8"),  # the latest time among the orders looked at
        ("near", "i4"),  # orders near the clock since it last leapt, up to a window's length
        ("behind", "i4"),  # orders in a row that were far behind it
        ("scanned", "i4"),  # orders looked at, counted from the agent's first kept one
        ("begin", "i4"),  # where its next window starts, counted likewise
        ("overlap", "i4"),  # orders that the next window shares with the last judged one
    ],
    align=True,
)


class Cut(NamedTuple):
    """Finished windows, each agent's together and in order."""

    starts: Array  # position of the first order
    finished_by: Array  # position of the last order that had to be seen
    ends: Array  # the latest time among its orders and those before, as a late order may be the last
    slots: Array
    judged: Array  # shares no order with the last judged window


class Restarts(NamedTuple):
    """The orders with which agents came back from being idle past the limit."""

    slots: Array
    positions: Array


class Windows:
    def __init__(self, state: State, orders: Orders, settings: WindowSettings) -> None:
        self._orders, self._settings = orders, settings
        self._look_back = max(settings.length, BLOCK_ORDERS)
        self.cursors = state.registers("cursors", CURSOR, of_model=False)

    def take(self, slots: Array) -> Cut:
        """These agents' new windows. Their orders stay readable in the log until it next takes fills."""
        orders, cursors = self._orders, self.cursors.edit(slots)
        first = orders.log.start[slots]
        found, restarts = cut(orders.log.rows, first, orders.complete_end(slots), slots, cursors, self._settings)
        orders.unlink(*restarts)
        # The order before a window is part of its input, and evidence looks back on a window's length of orders.
        needed = np.minimum(cursors["begin"][slots], cursors["scanned"][slots] - self._look_back) - 1
        dropped = orders.forget_before(slots, first + needed)
        for position in ("begin", "scanned"):
            cursors[position][slots] -= dropped
        return found


def cut(
    orders: Array, first: Array, end: Array, slots: Array, cursors: Array, settings: WindowSettings
) -> tuple[Cut, Restarts]:
    """Advance each slot's cursor through `orders[first:end]`, which it only reads."""
    stride, idle = settings.stride or settings.length, nanoseconds(settings.idle_limit)
    most = int(((end - first) // stride + 1).sum())
    found = Cut._make([*np.empty((4, most), np.int64), np.empty(most, bool)])
    restarts = Restarts(*np.empty((2, int((end - first).sum())), np.int64))
    rules = settings.length, stride, idle, settings.end_with_day
    windows, restarted = _cut(orders, integers(first), integers(end), slots, cursors, rules, found, restarts)
    return Cut(*(column[:windows] for column in found)), Restarts(*(column[:restarted] for column in restarts))


@compiled
def _cut(
    orders: Array,
    first: Array,
    end: Array,
    slots: Array,
    cursors: Array,
    rules: tuple[int, int, int, bool],
    found: Cut,
    restarts: Restarts,
) -> tuple[int, int]:
    length, stride, idle, end_with_day = rules
    count = restarted = 0
    for k, slot in enumerate(slots):
        own, cursor = orders[first[k] : end[k]], cursors[slot]
        # An unfinished window may be too long already, if it was begun for a model of longer windows.
        if cursor.scanned >= cursor.begin + length:
            cursor.scanned, cursor.clock = cursor.begin, 0
        for i in range(cursor.scanned, len(own)):
            # A gap counts as idleness only if two orders on each side show it, so one wrong time stamp ends nothing.
            before = max(own[max(i - 1, 0)].time, own[max(i - 2, 0)].time)
            after_gap = own[i].time - before > idle
            if after_gap:
                if i + 1 == len(own):
                    break
                if own[i + 1].time - before > idle:
                    cursor.begin, cursor.overlap = i, 0
                    restarts.slots[restarted], restarts.positions[restarted] = slot, first[k] + i
                    restarted += 1
            if end_with_day and i > 0 and own[i].day != own[i - 1].day:
                cursor.begin, cursor.overlap = i, 0
            _advance_clock(cursor, own[i].time, length)
            cursor.scanned = i + 1
            if cursor.scanned == cursor.begin + length:
                found.starts[count], found.finished_by[count] = first[k] + cursor.begin, first[k] + i + after_gap
                found.ends[count] = max(cursor.clock, own[cursor.begin].time)
                found.slots[count], found.judged[count] = slot, cursor.overlap <= 0
                cursor.overlap = (length if cursor.overlap <= 0 else cursor.overlap) - stride
                cursor.begin += stride
                cursor.windows += 1
                count += 1
    return count, restarted


@inlined
def _advance_clock(cursor: Any, time: int, length: int) -> None:
    """It goes back only when more orders are far behind it than were near it, which shows that a wrong time set it."""
    cursor.behind = cursor.behind + 1 if cursor.clock - time > _FAR else 0
    if cursor.behind > cursor.near or time - cursor.clock > _FAR:
        cursor.clock, cursor.near, cursor.behind = time, 1, 0
    elif not cursor.behind:
        cursor.clock, cursor.near = max(cursor.clock, time), min(cursor.near + 1, length)
