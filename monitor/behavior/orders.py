"""Merging fills into orders, also when an order's fills arrive in different batches."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined, ranges
from monitor.behavior.duplicates import DUPLICATE, NEW, REPLAYED, TOO_OLD, Duplicates
from monitor.behavior.fills import Fills, as_arrays
from monitor.events import SECOND
from monitor.settings.config import Config
from monitor.state import State
from monitor.texts import hashes_of

ORDER = np.dtype(
    [
        ("time", "i8"),
        ("instrument", "u8"),  # hash of its name
        ("order_id", "u8"),  # hash, or 0
        ("quantity", "f8"),
        ("price", "f8"),  # volume-weighted over its fills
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
        ("instant", "i8"),  # the time of its last fill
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
# before it, from i * SEQUENCE_STEP on.
SEQUENCE_STEP = 2 * MOST_OPEN_ORDERS
_SEPARATOR = "\x1f"


class Merged(NamedTuple):
    """What one batch of fills, or one flush, did to the orders. Positions hold until the log next takes fills."""

    slots: Array  # the agents concerned, ascending
    completed: Array  # how many orders of each are newly complete
    positions: Array  # of those orders in the log
    counts: Counter[str]
    fills: Fills | None = None
    verdicts: Array | None = None  # of the fills, from `Duplicates`


class Orders:
    """Each agent's latest orders, in `log`. With `per_instrument`, a slot is one agent in one instrument."""

    def __init__(self, state: State, config: Config) -> None:
        self._state, self._config = state, config
        self.duplicates = Duplicates(state, config.windows)
        self.log = state.log("orders", ORDER, of_model=False)
        self.agents = state.registers("agents", _AGENT, of_model=False)
        self.sequence = np.empty(0, np.int64)
        """By position in the log, the sequence numbers of the orders that were completed last. It is not saved."""

    def slots(self, fills: pl.DataFrame) -> Array:
        if self._config.windows.per_instrument:
            return self._state.slots(fills["agent"] + _SEPARATOR + fills["instrument"])
        return self._state.slots(fills["agent"], hashes_of(fills, "agent"))

    def agent_names(self, slots: Array) -> pl.Series:
        names = self._state.agents[slots].alias("agent")
        return names.str.replace(f"{_SEPARATOR}[^{_SEPARATOR}]*$", "") if self._config.windows.per_instrument else names

    def add(self, fills: pl.DataFrame, slots: Array) -> Merged:
        """Take fills in arrival order. `slots` has each fill's agent."""
        arrays = as_arrays(fills, slots, self._state, self._config.time_zone)
        per_slot = np.bincount(slots)
        touched = np.flatnonzero(per_slot)
        verdicts = self.duplicates.verdicts(arrays, touched, per_slot[touched])
        log = self.log
        log.reserve(touched, per_slot[touched])
        before, agents = self.complete_end(touched), self.agents.edit(touched)
        outcome = _merge(arrays, verdicts, agents, log.rows, log.end, log.saved_end, self._sequence())
        counts = Counter(dict(zip(("used", "passive", "orders", "late", "after_flush"), outcome, strict=True)))
        for name, verdict in (("duplicates", DUPLICATE), ("already_replayed", REPLAYED), ("too_old", TOO_OLD)):
            counts[name] = int(np.count_nonzero(verdicts == verdict))
        completed = self.complete_end(touched) - before
        return Merged(touched, completed, ranges(before, completed), counts, arrays, verdicts)

    def waiting(self) -> Array:
        """The slots that have an open order."""
        return np.flatnonzero(self.agents.rows["open"])

    def flush(self, slots: Array) -> Merged:
        """Complete these agents' open orders."""
        completed = self.agents.rows["open"][slots].astype(np.int64)
        positions = ranges(self.complete_end(slots), completed)
        self.agents.edit(slots)["open"][slots] = 0
        self._sequence()[positions] = np.arange(len(positions))
        return Merged(slots, completed, positions, Counter())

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

    def _sequence(self) -> Array:
        if len(self.sequence) != len(self.log.rows):
            self.sequence = np.empty(len(self.log.rows), np.int64)
        return self.sequence


@compiled
def _merge(
    fills: Fills, verdicts: Array, agents: Array, orders: Array, end: Array, saved_end: Array, sequence: Array
) -> tuple[int, int, int, int, int]:
    used = passive = opened = late = after_flush = 0
    for i in range(len(verdicts)):
        if verdicts[i] != NEW:
            continue
        slot = fills.slot[i]
        agent = agents[slot]
        if fills.time[i] != agent.instant:
            late += fills.time[i] < agent.instant
            for k in range(agent.open):
                sequence[end[slot] - agent.open + k] = i * SEQUENCE_STEP + k
            agent.instant, agent.at_instant, agent.open = fills.time[i], 0, 0
        if not fills.aggressor[i]:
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
            sequence[end[slot] - agent.open] = i * SEQUENCE_STEP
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
    order.order_quantity, order.modified = fills.order_quantity[i], fills.modified[i]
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
    order.price += (fills.price[i] - order.price) * fills.quantity[i] / order.quantity
    order.order_quantity = np.fmax(order.order_quantity, fills.order_quantity[i])
    order.modified = np.fmax(order.modified, fills.modified[i])
