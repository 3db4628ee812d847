"""Fills that must not count again: duplicates, and those that a warm start's replay has already read."""

import numpy as np

from monitor.arrays import Array, compiled
from monitor.behavior.fills import Fills
from monitor.state import State

NEW, DUPLICATE, REPLAYED = range(3)

# `latest` is the largest time up to this row. A search stops at a row whose `latest` is before the fill's time.
_RECENT = np.dtype([("key", "u8"), ("latest", "i8")])
# How far an agent has been read: up to `earlier`, then `fills` fills at `instant`, the first with this size and price.
# It keeps the last two times, so that one far-future fill cannot make all later real fills count as read.
_POSITION = np.dtype([("earlier", "i8"), ("instant", "i8"), ("quantity", "f8"), ("price", "f8"), ("fills", "i8")])


class Duplicates:
    def __init__(self, state: State, memory: int) -> None:
        self._memory = memory
        self._recent = state.log("recent_fills", _RECENT, of_model=False)
        self._position = state.registers("position", _POSITION, of_model=False)
        self._replayed = state.registers("replayed", _POSITION, of_model=False)

    def skip_up_to_here(self, slots: Array) -> None:
        """From now on, these agents' fills up to their present position are REPLAYED."""
        self._replayed.edit(slots)[slots] = self._position.rows[slots]

    def last_two_times(self, slots: Array) -> Array:
        """Shape (2, slots). The first is 0 for an agent whose fills all have one time."""
        return np.stack([self._position.rows[name][slots] for name in ("earlier", "instant")])

    def verdicts(self, fills: Fills, slots: Array, counts: Array) -> Array:
        """NEW, DUPLICATE or REPLAYED for each fill. `slots` are the batch's agents, with `counts` fills each."""
        verdicts = np.full(len(fills.time), NEW, np.int8)
        replayed = self._replayed.rows
        if (replayed["instant"][slots] > 0).any():
            _mark_replayed(fills, self._replayed.edit(slots[replayed["fills"][slots] > 0]), verdicts)
        if fills.trade_id.any():
            recent = self._recent
            recent.reserve(slots, counts)
            _mark_duplicates(fills, recent.rows, recent.start, recent.end, self._memory, verdicts)
            recent.keep_last(slots, self._memory)
        _advance(fills, self._position.edit(slots), verdicts)
        return verdicts


@compiled
def _mark_replayed(fills: Fills, replayed: Array, verdicts: Array) -> None:
    for i in range(len(verdicts)):
        seen = replayed[fills.slot[i]]
        if fills.time[i] <= seen.earlier:
            verdicts[i] = REPLAYED
        elif fills.time[i] == seen.instant and seen.fills > 0:
            # The input either repeats that instant from its first fill, or carries on where the replay ended.
            if seen.quantity == 0 or (fills.quantity[i] == seen.quantity and fills.price[i] == seen.price):
                verdicts[i] = REPLAYED
                seen.quantity = 0
                seen.fills -= 1
            else:
                seen.fills = 0


@compiled
def _mark_duplicates(fills: Fills, recent: Array, start: Array, end: Array, memory: int, verdicts: Array) -> None:
    for i in range(len(verdicts)):
        if not fills.trade_id[i] or verdicts[i] != NEW:
            continue
        slot, time = fills.slot[i], fills.time[i]
        key = fills.trade_id[i]
        for part in (fills.instrument[i], np.uint64(time), np.uint64(fills.side[i] + 1)):
            key = (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + part
        for row in range(end[slot] - 1, max(start[slot], end[slot] - memory) - 1, -1):
            if recent[row].latest < time:
                break
            if recent[row].key == key:
                verdicts[i] = DUPLICATE
                break
        if verdicts[i] == NEW:
            row = end[slot]
            recent[row].key = key
            recent[row].latest = max(time, recent[row - 1].latest) if row > start[slot] else time
            end[slot] += 1


@compiled
def _advance(fills: Fills, positions: Array, verdicts: Array) -> None:
    for i in range(len(verdicts)):
        if verdicts[i] != NEW:
            continue
        position = positions[fills.slot[i]]
        if fills.time[i] != position.instant:
            position.earlier, position.instant, position.fills = position.instant, fills.time[i], 0
            position.quantity, position.price = fills.quantity[i], fills.price[i]
        position.fills += 1
