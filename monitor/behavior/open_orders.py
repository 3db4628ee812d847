"""Following each order from its `new` to its end, in bounded memory."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined, read_only
from monitor.behavior.fills import Fills
from monitor.behavior.unmarked import Held, Unmarked
from monitor.events import AMEND, CANCEL, DISORDER, FILL, NEW, ORDER_EVENTS, REJECT, SECOND
from monitor.state import State
from monitor.state.journal import LINKS, compact, enter, find, is_full, key_of, latest
from monitor.texts import hashes_of

MOST_OPEN = 8192  # An agent's orders that are sure to be remembered: those that changed last.
_LAST_CLOSED = 32  # rows, among which a closed order is kept too, as its reports may cross
_MOST_ROWS = 2 * (MOST_OPEN + _LAST_CLOSED) + 2
_UNKNOWN, _EARLY, _CHANGED_ID, _NEVER_CLOSED, _ = range(len(DISORDER))

_ORDER = np.dtype(
    [
        *LINKS,
        ("placed", "i8"),  # 0 if its `new` was not seen
        ("size", "f8"),  # as its last `new` or `amend` gave it, or NaN
        ("filled", "f8"),  # since then
        ("last", "i1"),  # which of the two that was; FILL if there was neither
        ("open", "?"),
    ]
)
_AGENT = np.dtype([("heads", "u2", 256), ("limit", "i4")])


class Followed(NamedTuple):
    """A batch's messages, and the fills that go with them: each agent's together and in order."""

    rows: Array  # their indices in the batch
    event: Array
    sends: Array  # whether the agent had sent any message by then
    life: Array  # seconds since the order was placed, or NaN
    volume: Array  # the quantity entered, withdrawn or traded; an amendment both withdraws and enters
    disorder: Array  # a count for each of DISORDER
    held: Held  # the unmarked fills that came before an agent's first row here

    @property
    def counts(self) -> Counter[str]:
        by_event = np.bincount(self.event, minlength=len(ORDER_EVENTS))[NEW:].tolist()
        counts = Counter(dict(zip((*ORDER_EVENTS[NEW:], *DISORDER), (*by_event, *self.disorder.tolist()), strict=True)))
        return counts + Counter(used=sum(by_event), messages=sum(by_event))


class OpenOrders:
    """Neither table takes any room until an agent has sent a message."""

    def __init__(self, state: State) -> None:
        self._orders = state.log("open_orders", _ORDER, of_model=False)
        self._agents = state.log("open_order_index", _AGENT, of_model=False)
        self._unmarked = Unmarked(state)

    def follow(
        self, table: pl.DataFrame, fills: Fills, slots: Array, events: Array | None, counted: Array
    ) -> tuple[Fills, Followed | None]:
        """The fills get the `order_quantity` and `modified` that they lack. `events` is -1 where a row is unmarked."""
        events = np.full(len(counted), -1, np.int8) if events is None else events
        counted, held = self._unmarked.hold(fills, slots, events, counted)
        if not counted.any():
            return fills, None
        agents, log = self._agents, self._orders
        had_sent = agents.end > agents.start
        has_sent = had_sent.copy()
        rows, sends, changes = _by_agent(fills.slot, events, counted, has_sent)
        busy = np.flatnonzero((changes > 0) | (has_sent != had_sent))
        agents.only_row(busy)
        log.reserve(busy, np.minimum(2 * changes[busy], _MOST_ROWS - (log.end - log.start)[busy]))
        blank = np.full(len(rows), np.nan, np.float32), fills.quantity[rows], np.zeros(len(DISORDER), np.int64)
        followed = Followed(rows, np.maximum(events[rows], FILL), sends, *blank, held)
        derived, originals = (fills.order_quantity.copy(), fills.modified.copy()), hashes_of(table, "original_order_id")
        journal = log.rows, log.start, log.end, log.saved_end
        _follow(fills, read_only(originals), followed, derived, agents.rows, agents.start, *journal)
        return fills._replace(order_quantity=read_only(derived[0]), modified=read_only(derived[1])), followed


@compiled
def _by_agent(slots: Array, events: Array, counted: Array, sends: Array) -> tuple[Array, Array, Array]:
    """The counted rows, by a counting sort; whether the agent `sends` by each; how many change a slot's orders."""
    sizes, changes = np.zeros(len(sends), np.int64), np.zeros(len(sends), np.int64)
    sent = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if counted[i]:
            sends[slot] |= events[i] > FILL
            sent[i] = sends[slot]
            sizes[slot] += 1
            changes[slot] += sent[i] and events[i] != REJECT
    free, rows = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), np.int64)
    for i, slot in enumerate(slots):
        if counted[i]:
            rows[free[slot]] = i
            free[slot] += 1
    return rows, sent[rows], changes


@compiled
def _follow(
    fills: Fills,
    originals: Array,
    followed: Followed,
    derived: tuple[Array, Array],
    agents: Array,
    agent_at: Array,
    orders: Array,
    start: Array,
    end: Array,
    saved_end: Array,
) -> None:
    (rows, events, sends, lives, volumes, disorder, _), (intended, modified) = followed, derived
    blank = np.zeros(1, orders.dtype)
    blank[0].size = np.nan
    for k, i in enumerate(rows):
        event, slot, quantity = events[k], fills.slot[i], fills.quantity[i]
        if event == REJECT or not sends[k] or not (fills.order_id[i] or originals[i]):
            volumes[k] *= 1 + (event == AMEND)
            continue
        agent, own, size = agents[agent_at[slot]], orders[start[slot] :], end[slot] - start[slot]
        if is_full(agent, size):
            size, saved_end[slot] = compact(own, agent, _worth_keeping(own[:size], disorder)), start[slot]
        # Some venues number each instrument's orders apart.
        key = key_of(fills.order_id[i] or originals[i], fills.instrument[i])
        link = find(own, agent, key_of(originals[i], fills.instrument[i])) if originals[i] and event != NEW else 0
        if not (link and own[link - 1].open):
            link = find(own, agent, key)
        was = own[link - 1] if link else blank[0]
        if event == AMEND and link and was.key != key:
            disorder[_CHANGED_ID] += 1
            _copy(was, enter(own, agent, size, was.key, link))
            size, link = size + 1, find(own, agent, key)
        elif link:
            key = was.key
        order = enter(own, agent, size, key, link)
        end[slot] = start[slot] + size + 1
        _copy(was, order)
        left = np.maximum(was.size - was.filled, 0.0)
        disorder[_UNKNOWN] += event != NEW and was.last == FILL
        if was.placed and event in (FILL, CANCEL):
            lives[k] = max(fills.time[i] - was.placed, 0) / SECOND
        if event == FILL:
            order.filled += quantity
            order.open = was.open and not _is_done(order)
            if fills.aggressor[i] and was.last != FILL:
                if np.isnan(intended[i]):  # A hidden part can make an order trade more than it showed.
                    intended[i] = np.maximum(was.size, order.filled)
                if np.isnan(modified[i]):
                    modified[i] = was.last == AMEND
        elif event == CANCEL:
            volumes[k] = quantity if quantity > 0 else left
        elif event == NEW:
            is_early = was.last == FILL and was.filled > 0
            disorder[_EARLY] += is_early
            order.placed, order.size, order.filled, order.last = fills.time[i], quantity, was.filled * is_early, NEW
            order.open = not _is_done(order)
        else:
            order.size, order.filled, order.last = left if np.isnan(quantity) else quantity, 0.0, AMEND
            order.open = not _is_done(order)
            volumes[k] = order.size + (order.size if np.isnan(left) else left)


@inlined
def _copy(old: Any, new: Any) -> None:
    """The copy is closed."""
    new.placed, new.size, new.filled, new.last, new.open = old.placed, old.size, old.filled, old.last, False


@inlined
def _is_done(order: Any) -> bool:
    """Decimal quantities do not add up exactly."""
    return bool(order.filled >= order.size * (1 - 1e-9))


@compiled
def _worth_keeping(orders: Array, disorder: Array) -> Array:
    kept, room = latest(orders), MOST_OPEN
    for at in range(len(orders) - 1, -1, -1):
        if kept[at] and orders[at].open:
            kept[at], room = room > 0, room - 1
            disorder[_NEVER_CLOSED] += room < 0
        else:
            kept[at] &= at >= len(orders) - _LAST_CLOSED
    return kept
