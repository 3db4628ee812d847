"""Cutting each agent's orders into windows, and describing them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.behavior.indicators import INDICATORS, indicators
from monitor.behavior.orders import Orders
from monitor.events import BUY
from monitor.settings.base import nanoseconds
from monitor.settings.windows import WindowSettings
from monitor.state import State

CURSOR = np.dtype(
    [
        ("windows", "i8"),
        ("scanned", "i4"),  # orders looked at, counted from the agent's first kept one
        ("begin", "i4"),  # where its next window starts, counted likewise
        ("overlap", "i4"),  # orders that the next window shares with the last judged one
        ("fresh", "?"),
    ],
    align=True,
)


class Cut(NamedTuple):
    """Finished windows, each agent's together and in order."""

    starts: Array  # position of the first order
    slots: Array
    fresh: Array  # the agent's first window after it was idle past the limit
    judged: Array  # shares no order with the last judged window


class Windows:
    def __init__(self, state: State, orders: Orders, settings: WindowSettings) -> None:
        self._orders, self._settings = orders, settings
        self.cursors = state.registers("cursors", CURSOR, of_model=False)

    def take(self, slots: Array) -> Cut:
        """These agents' new windows. Their orders stay readable in the log until it next takes fills."""
        log, cursors = self._orders.log, self.cursors.edit(slots)
        first = log.start[slots]
        found = cut(log.rows, first, self._orders.complete_end(slots), slots, cursors, log.saved_end, self._settings)
        # The order before a window is part of its input, and the idle rule looks two orders back.
        needed = np.minimum(cursors["begin"][slots] - 1, cursors["scanned"][slots] - 2)
        self._orders.forget_before(slots, first + needed)
        for position in ("begin", "scanned"):
            cursors[position][slots] -= log.start[slots] - first
        return found


def cut(
    orders: Array, first: Array, end: Array, slots: Array, cursors: Array, saved_end: Array, settings: WindowSettings
) -> Cut:
    """Advance each slot's cursor through `orders[first:end]`."""
    stride, idle = settings.stride or settings.length, nanoseconds(settings.idle_limit)
    most = int(((end - first) // stride + 1).sum())
    found = Cut(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, bool), np.empty(most, bool))
    rules = settings.length, stride, idle, settings.end_with_day
    count = _cut(orders, first, end, slots, cursors, saved_end, rules, found)
    return Cut(*(column[:count] for column in found))


@compiled
def _cut(
    orders: Array,
    first: Array,
    end: Array,
    slots: Array,
    cursors: Array,
    saved_end: Array,
    rules: tuple[int, int, int, bool],
    found: Cut,
) -> int:
    length, stride, idle, end_with_day = rules
    count = 0
    for k, slot in enumerate(slots):
        own, cursor = orders[first[k] : end[k]], cursors[slot]
        for i in range(cursor.scanned, len(own)):
            # Idleness takes two orders on each side of the gap, so one absurd time stamp cannot end a history.
            before = max(own[max(i - 1, 0)].time, own[max(i - 2, 0)].time)
            if own[i].time - before > idle:
                if i + 1 == len(own):
                    break
                if own[i + 1].time - before > idle:
                    cursor.begin, cursor.overlap, cursor.fresh, own[i].follows = i, 0, True, False
                    saved_end[slot] = min(saved_end[slot], first[k] + i)
            if end_with_day and i > 0 and own[i].day != own[i - 1].day:
                cursor.begin, cursor.overlap = i, 0
            cursor.scanned = i + 1
            if cursor.scanned == cursor.begin + length:
                found.starts[count], found.slots[count] = first[k] + cursor.begin, slot
                found.fresh[count], found.judged[count] = cursor.fresh, cursor.overlap <= 0
                cursor.overlap = (length if cursor.overlap <= 0 else cursor.overlap) - stride
                cursor.begin, cursor.fresh = cursor.begin + stride, False
                cursor.windows += 1
                count += 1
    return count


def describe(orders: Array, starts: Array, length: int) -> pl.DataFrame:
    """A row a window: its times, its indicators (null where the data cannot give one) and its main instrument."""
    buys, passive, main = _summarise(orders, starts, length)
    times, values = orders["time"], indicators(orders, starts, length)
    return pl.DataFrame(
        [
            pl.Series("start_time", times[starts]).cast(pl.Datetime("ns", "UTC")),
            pl.Series("end_time", times[starts + length - 1]).cast(pl.Datetime("ns", "UTC")),
            *(pl.Series(name, column, nan_to_null=True) for name, column in zip(INDICATORS, values, strict=True)),
            pl.Series("buy_share", buys / length),
            pl.Series("passive_fills", passive),
            pl.Series("instrument_hash", orders["instrument"][main]),
            pl.Series("neuron", orders["neuron"][main]).replace(-1, None),
        ]
    )


@compiled
def _summarise(orders: Array, starts: Array, length: int) -> tuple[Array, Array, Array]:
    """Buy orders, passive fills, and the position of the last order in the most used instrument."""
    buys, passive, main = np.zeros_like(starts), np.zeros_like(starts), np.zeros_like(starts)
    instruments = np.empty(length, np.uint64)
    for window, start in enumerate(starts):
        for i in range(length):
            instruments[i] = orders[start + i].instrument
            buys[window] += orders[start + i].side == BUY
            passive[window] += orders[start + i].passive
        most = 0
        for i in range(length - 1, -1, -1):
            if most > i:
                break
            uses = 0
            for j in range(i + 1):
                uses += instruments[j] == instruments[i]
            if uses > most:
                most, main[window] = uses, start + i
    return buys, passive, main
