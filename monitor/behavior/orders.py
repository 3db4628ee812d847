"""Merging fills into orders, also when an order's fills arrive in different batches."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined, ranges
from monitor.behavior.duplicates import NEW
from monitor.behavior.fills import Fills
from monitor.behavior.intake import MESSAGE, Taken
from monitor.events import SECOND
from monitor.state import State

# A passive order has the same fields, with the roles exchanged: its `passive` counts aggressive fills.
ORDER = np.dtype(
    [
        ("time", "i8"),
        ("instrument", "u8"),  # hash of its name
        ("order_id", "u8"),  # hash, or 0
        ("quantity", "f8"),
        ("price", "f8"),  # volume-weighted over its fills
        ("notional", "f8"),  # its value
        ("order_quantity", "f8"),  # NaN if missing, as are the next five
        ("bid", "f8"),
        ("ask", "f8"),
        ("bid_size", "f4"),
        ("ask_size", "f4"),
        ("modified", "f4"),
        ("fills", "i4"),
        ("passive", "i4"),  # the agent's passive fills since its previous order
        ("passive_age", "f4"),  # seconds since the latest of those; this and the next two are 0 without one
        ("passive_instrument", "u4"),  # the low half of its instrument's hash
        ("passive_side", "i1"),
        ("side", "i1"),
        ("neuron", "i2"),  # of the instrument's last book, or -1
        ("day", "i4"),  # in the market's time zone, from 1970
        ("follows", "?"),  # the row before is this agent's previous order
    ],
    align=True,
)
_AGENT = np.dtype(
    [
        ("instant", "i8"),  # the time of its last fill, or of a later message
        ("orders", "i8"),
        ("passive_fills", "i8"),
        ("passive", "i4"),  # passive fills since its last order
        ("passive_instrument", "u4"),  # of the latest, as are the next two
        ("passive_time", "i8"),
        ("passive_side", "i1"),
        ("at_instant", "i4"),  # how many of its last orders have that time
        ("open", "i4"),  # how many of those may still get fills
    ],
    align=True,
)
# An order is also complete after this many later ones with the same time, so a stuck clock cannot hold up an agent.
MOST_OPEN_ORDERS = 1024
# Within a batch, fill i has the sequence number (i + 1) * SEQUENCE_STEP - 1. The orders that it completes come just
# before it, from i * SEQUENCE_STEP on: the aggressive ones, and then the passive ones.
SEQUENCE_STEP = 4 * MOST_OPEN_ORDERS


class Merged(NamedTuple):
    """What one batch, or one flush, did to one role's orders. Positions hold until the log next takes fills."""

    slots: Array  # the agents concerned, ascending
    completed: Array  # how many orders of each are newly complete
    positions: Array  # of those orders in the log
    sequence: Array  # their sequence numbers
    counts: Counter[str]

    def sequence_at(self, slots: Array, positions: Array) -> Array:
        """That of these agents' orders at these positions, or -1 for one that was complete before."""
        if not len(self.positions):
            return np.full(len(slots), -1)
        agents = self.slots.searchsorted(slots)
        last = self.completed.cumsum()[agents] - 1
        back = self.positions[last] - positions
        is_new = (back >= 0) & (back < self.completed[agents])
        return np.where(is_new, self.sequence[last - back * is_new], -1)


class Orders:
    """Each agent's latest orders of one role, in `log`."""

    def __init__(self, state: State, aggressive: bool = True) -> None:
        prefix, self._aggressive = "" if aggressive else "passive_", aggressive
        self._first_number = 0 if aggressive else MOST_OPEN_ORDERS
        self.log = state.log(f"{prefix}orders", ORDER, of_model=False)
        self.agents = state.registers(f"{prefix}agents", _AGENT, of_model=False)

    def add(self, taken: Taken) -> Merged:
        log, fills, slots = self.log, taken.fills, taken.slots
        is_own = (fills.aggressor == self._aggressive) & (taken.verdicts == NEW)
        own = np.bincount(fills.slot, is_own)[slots].astype(np.int64)
        log.reserve(slots[own > 0], own[own > 0])
        before, agents = self.complete_end(slots), self.agents.edit(slots)
        # Each agent has a stretch of `sequence`, for as many orders as it may complete.
        most, places = agents["open"][slots] + own, np.empty(slots.max(initial=-1) + 1, np.int64)
        places[slots] = first = most.cumsum() - most
        role, sequence = (self._aggressive, self._first_number), np.empty(most.sum(), np.int64)
        outcome = _merge(fills, taken.verdicts, role, agents, log.rows, log.end, log.saved_end, sequence, places)
        counts = Counter(dict(zip(("used", "passive", "orders", "late", "after_flush"), outcome, strict=True)))
        completed = places[slots] - first
        return Merged(slots, completed, ranges(before, completed), sequence[ranges(first, completed)], counts)

    def waiting(self) -> Array:
        """The slots that have an open order."""
        return np.flatnonzero(self.agents.rows["open"])

    def flush(self, slots: Array) -> Merged:
        """Complete these agents' open orders."""
        completed = self.agents.rows["open"][slots].astype(np.int64)
        positions = ranges(self.complete_end(slots), completed)
        self.agents.edit(slots)["open"][slots] = 0
        sequence = ranges(np.full(len(slots), self._first_number), completed)
        return Merged(slots, completed, positions, sequence, Counter())

    def complete(self, slots: Array) -> Array:
        """How many complete orders each slot has ever had."""
        count: Array = self.agents.rows["orders"][slots] - self.agents.rows["open"][slots]
        return count

    def complete_end(self, slots: Array) -> Array:
        """Where each slot's complete orders end in the log."""
        end: Array = self.log.end[slots] - self.agents.rows["open"][slots]
        return end

    def unlink(self, slots: Array, positions: Array) -> None:
        """The orders at these positions begin a new history, so none is compared with the order before it."""
        self.log.rows["follows"][positions] = False
        np.minimum.at(self.log.saved_end, slots, positions)

    def forget_before(self, slots: Array, positions: Array) -> Array:
        """Drop orders, except those that a later fill may still belong to. Returns how many each slot lost."""
        log, start = self.log, self.log.start[slots]
        log.keep_last(slots, np.maximum(log.end[slots] - positions, self.agents.rows["at_instant"][slots]))
        dropped: Array = log.start[slots] - start
        return dropped


@compiled
def _merge(
    fills: Fills,
    verdicts: Array,
    role: tuple[bool, int],
    agents: Array,
    orders: Array,
    end: Array,
    saved_end: Array,
    sequence: Array,
    places: Array,
) -> tuple[int, int, int, int, int]:
    aggressive, first_number = role
    used = passive = opened = late = after_flush = 0
    for i in range(len(verdicts)):
        slot = fills.slot[i]
        agent = agents[slot]
        # A later message completes orders too. So they come before it, whether or not a live pause completed them.
        if verdicts[i] != NEW and not (verdicts[i] == MESSAGE and fills.time[i] > agent.instant):
            continue
        if fills.time[i] != agent.instant:
            late += fills.time[i] < agent.instant
            for k in range(agent.open):
                sequence[places[slot] + k] = i * SEQUENCE_STEP + first_number + k
            places[slot] += agent.open
            agent.instant, agent.at_instant, agent.open = fills.time[i], 0, 0
        if verdicts[i] == MESSAGE:
            continue
        if fills.aggressor[i] != aggressive:
            passive += 1
            agent.passive += 1
            agent.passive_fills += 1
            agent.passive_time, agent.passive_side = fills.time[i], fills.side[i]
            agent.passive_instrument = fills.instrument[i]
            continue
        used += 1
        back = _same_order(fills, i, orders, end[slot], agent.at_instant)
        if 0 < back <= agent.open:
            _add_fill(orders[end[slot] - back], fills, i)
            saved_end[slot] = min(saved_end[slot], end[slot] - back)
            continue
        after_flush += back > 0
        if agent.open == MOST_OPEN_ORDERS:
            sequence[places[slot]] = i * SEQUENCE_STEP + first_number
            places[slot] += 1
        _start_order(orders[end[slot]], fills, i, agent)
        end[slot] += 1
        opened += 1
        agent.orders += 1
        agent.passive = 0
        agent.at_instant = min(agent.at_instant + 1, MOST_OPEN_ORDERS)
        agent.open = min(agent.open + 1, MOST_OPEN_ORDERS)
    return used, passive, opened, late, after_flush


@inlined
def _same_order(fills: Fills, i: int, orders: Array, end: int, candidates: int) -> int:
    """How far before `end` the order of fill `i` lies, or 0."""
    if fills.order_id[i]:
        for back in range(1, candidates + 1):
            order = orders[end - back]
            same_id = order.order_id == fills.order_id[i]
            if same_id and order.instrument == fills.instrument[i] and order.side == fills.side[i]:
                return back
    return 0


@inlined
def _start_order(order: Any, fills: Fills, i: int, agent: Any) -> None:
    order.time, order.day, order.side = fills.time[i], fills.day[i], fills.side[i]
    order.instrument, order.order_id = fills.instrument[i], fills.order_id[i]
    order.quantity, order.price, order.fills = fills.quantity[i], fills.price[i], 1
    order.notional, order.order_quantity, order.modified = fills.notional[i], fills.order_quantity[i], fills.modified[i]
    order.bid, order.ask, order.neuron = fills.bid[i], fills.ask[i], fills.neuron[i]
    order.bid_size, order.ask_size = fills.bid_size[i], fills.ask_size[i]
    order.passive, order.follows = agent.passive, agent.orders > 0
    order.passive_age = max(order.time - agent.passive_time, 0) / SECOND if agent.passive else 0.0
    order.passive_instrument = agent.passive_instrument if agent.passive else 0
    order.passive_side = agent.passive_side if agent.passive else 0


@inlined
def _add_fill(order: Any, fills: Fills, i: int) -> None:
    """The book stays that of the first fill: it is the one that the agent saw."""
    order.fills += 1
    order.quantity += fills.quantity[i]
    order.notional += fills.notional[i]
    order.price += (fills.price[i] - order.price) * fills.quantity[i] / order.quantity
    order.order_quantity = np.fmax(order.order_quantity, fills.order_quantity[i])
    order.modified = np.fmax(order.modified, fills.modified[i])
