"""Fills that must not count again: copies of one with a `trade_id`, and those that a warm start has read."""

from typing import Any

import numpy as np

from monitor.arrays import Array, compiled, inlined, read_only
from monitor.behavior.fills import Fills
from monitor.events import FILL, SECOND
from monitor.settings.base import nanoseconds
from monitor.settings.windows import WindowSettings
from monitor.state import State

NEW, DUPLICATE, REPLAYED, TOO_OLD = range(4)
MOST_REMEMBERED = 100_000  # fills of one agent
_MOST_MESSAGES = 10_000
_MOST_COMPARED = 4096  # fills with the same time, so that a stuck clock cannot slow a worker down
_LONG_GAP = 3600 * SECOND

_RECENT = np.dtype([("key", "u8"), ("time", "i8")])  # in order of time
# Fills up to `until` have been forgotten. None lay strictly inside the latest long gap between them, so a fill there is
# no copy. That lets an agent go on after its clock was far ahead for a while.
_FORGOTTEN = np.dtype([("until", "i8"), ("gap_start", "i8"), ("gap_end", "i8")])
# How far an agent has been read: up to `earlier`, then `fills` fills at `instant`, the first with this size and price.
# It keeps the last two times, so that one far-future fill cannot make all later real fills count as read.
_POSITION = np.dtype([("earlier", "i8"), ("instant", "i8"), ("quantity", "f8"), ("price", "f8"), ("fills", "i8")])


class _Recent:
    def __init__(self, state: State, name: str, settings: WindowSettings, most: int) -> None:
        self._memory = min(settings.duplicate_memory, most), nanoseconds(settings.duplicate_period), most
        self._log = state.log(f"recent_{name}", _RECENT, of_model=False)
        self._forgotten = state.registers(f"forgotten_{name}", _FORGOTTEN, of_model=False)

    def mark(self, fills: Fills, slots: Array, counts: Array, verdicts: Array) -> None:
        if fills.trade_id.any():
            log, forgotten = self._log, self._forgotten.edit(slots)
            log.reserve(slots, counts)
            _mark_duplicates(fills, log.rows, log.start, log.end, log.saved_end, forgotten, self._memory, verdicts)


class Duplicates:
    def __init__(self, state: State, settings: WindowSettings) -> None:
        # Apart, so that a flood of messages pushes no fill out.
        self._fills = _Recent(state, "fills", settings, MOST_REMEMBERED)
        self._messages = _Recent(state, "messages", settings, _MOST_MESSAGES)
        self._position = state.registers("position", _POSITION, of_model=False)
        self._replayed = state.registers("replayed", _POSITION, of_model=False)

    def skip_up_to_here(self, slots: Array, until: int) -> None:
        """From now on, these agents' fills up to their present position are REPLAYED, but none after `until`."""
        positions = self._position.rows[slots]
        positions["earlier"] = np.minimum(positions["earlier"], until)
        self._replayed.edit(slots)[slots] = positions if until else np.zeros(1, _POSITION)

    def last_two_times(self, slots: Array) -> Array:
        """Shape (2, slots). The first is 0 for an agent whose fills all have one time."""
        return np.stack([self._position.rows[name][slots] for name in ("earlier", "instant")])

    def verdicts(self, fills: Fills, slots: Array, counts: Array, events: Array | None = None) -> Array:
        """A verdict, such as NEW, for each fill. `slots` are the batch's agents, with `counts` fills each."""
        verdicts = np.full(len(fills.time), NEW, np.int8)
        replayed = self._replayed.rows
        if (replayed["instant"][slots] > 0).any():
            _mark_replayed(fills, self._replayed.edit(slots[replayed["fills"][slots] > 0]), verdicts)
        if events is not None and (is_message := (events > FILL) & (fills.trade_id > 0)).any():
            ids = _message_ids(fills.trade_id, fills.order_id, events) * is_message
            self._messages.mark(fills._replace(trade_id=read_only(ids)), slots, counts, verdicts)
            fills = fills._replace(trade_id=read_only(fills.trade_id * ~is_message))
        self._fills.mark(fills, slots, counts, verdicts)
        _advance(fills, self._position.edit(slots), verdicts)
        return verdicts


def _message_ids(trade_ids: Array, order_ids: Array, events: Array) -> Array:
    """Some feeds give every message the same placeholder for an id."""
    ids: Array = trade_ids + (order_ids + events.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return ids


@compiled
def _mark_replayed(fills: Fills, replayed: Array, verdicts: Array) -> None:
    for i in range(len(verdicts)):
        seen = replayed[fills.slot[i]]
        if fills.time[i] <= seen.earlier:
            verdicts[i] = REPLAYED
        elif fills.time[i] == seen.instant and seen.fills > 0:
            # The input either repeats that instant from its first fill, or carries on where the replay ended.
            if seen.quantity == 0 or _size_and_price(fills, i) == (seen.quantity, seen.price):
                verdicts[i] = REPLAYED
                seen.quantity = 0
                seen.fills -= 1
            else:
                seen.fills = 0


@compiled
def _mark_duplicates(
    fills: Fills,
    recent: Array,
    start: Array,
    end: Array,
    saved_end: Array,
    forgotten: Array,
    memory: tuple[int, int, int],
    verdicts: Array,
) -> None:
    """Each agent remembers its fills of the last `period`, and at least its last `count`."""
    (count, period, most), times = memory, recent["time"]
    quantities, prices = fills.quantity.copy().view(np.uint64), (fills.price + 0.0).view(np.uint64)
    for i in range(len(verdicts)):
        if not fills.trade_id[i] or verdicts[i] != NEW:
            continue
        slot, time, key = fills.slot[i], fills.time[i], fills.trade_id[i]
        for part in (fills.instrument[i], np.uint64(time), np.uint64(fills.side[i] + 1)):
            key = _mixed(key, part)
        # An id may be a transaction's, and shared by its fills. State of format 1 has keys without size and price.
        bare, key = key, _mixed(_mixed(key, quantities[i]), prices[i])
        first, at, past = start[slot], end[slot], forgotten[slot]
        is_late = at > first and time < times[at - 1]
        if is_late:
            at = first + np.searchsorted(times[first:at], time, side="right")
        for row in range(at - 1, max(first, at - _MOST_COMPARED) - 1, -1):
            if times[row] < time:
                break
            if recent[row].key in (key, bare):
                verdicts[i] = DUPLICATE
        if verdicts[i] == NEW and is_late and time <= past.until and not past.gap_start < time < past.gap_end:
            verdicts[i] = TOO_OLD
        if verdicts[i] != NEW:
            continue
        for row in range(end[slot], at, -1):
            recent[row].key, recent[row].time = recent[row - 1].key, recent[row - 1].time
        recent[at].key, recent[at].time = key, time
        end[slot], saved_end[slot] = end[slot] + 1, min(saved_end[slot], at)
        while end[slot] - first > (count if time - times[first] > period else most):
            _forget(past, times[first])
            first += 1
        start[slot] = first


@inlined
def _size_and_price(fills: Fills, i: int) -> tuple[float, float]:
    """Fit to compare, also for a message that lacks them."""
    return fills.quantity[i] if fills.quantity[i] > 0 else -1.0, 0.0 if np.isnan(fills.price[i]) else fills.price[i]


@inlined
def _mixed(key: Any, part: Any) -> Any:
    return (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + part


@inlined
def _forget(past: Any, time: int) -> None:
    if time - past.until > _LONG_GAP:
        past.gap_start, past.gap_end = past.until, time
    elif past.gap_start < time < past.gap_end:
        past.gap_start = time
    past.until = max(past.until, time)


@compiled
def _advance(fills: Fills, positions: Array, verdicts: Array) -> None:
    for i in range(len(verdicts)):
        if verdicts[i] != NEW:
            continue
        position = positions[fills.slot[i]]
        if fills.time[i] != position.instant:
            position.earlier, position.instant, position.fills = position.instant, fills.time[i], 0
            position.quantity, position.price = _size_and_price(fills, i)
        position.fills += 1
