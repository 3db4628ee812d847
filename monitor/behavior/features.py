"""What an encoder sees of each order of a window. No feature says which agent or which instrument it is.

Each is written in a unit that makes 1 a small amount, and then takes the same signed logarithm. So flags stay
flags, sizes and times become logs, and `_change` becomes the log of a ratio. NaN is a missing value.

A step takes the row `i` of a chunk and depends on no other row, so the loops over rows compile to vectors.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.behavior.columnar import CHUNK, CHUNK_ORDERS, load
from monitor.events import BUY, SECOND

# The features, under the optional fill columns that they come from.
BY_COLUMNS: dict[tuple[str, ...], tuple[str, ...]] = {
    (): (
        *("gap", "long_gap", "short_gap", "same_instant", "gap_change", "gap_irregularity"),
        *("in_second", "off_second", "in_minute"),
        *("size", "notional", "size_digits", "lot", "size_change", "size_irregularity", "same_size", "size_repeats"),
        *("side", "same_side", "move", "move_size", "price_path"),
        *("same_instrument", "new_instrument", "instrument_orders", "instrument_net", "return_lag", "return_gap"),
        *("return_side", "return_same_size", "return_size_change", "return_same_price", "return_move", "return_jump"),
    ),
    ("order_id",): ("fills", "several_fills"),
    ("aggressor",): (
        *("passive_fills", "any_passive", "passive_age", "passive_short_age", "passive_instant", "passive_side"),
        *("passive_same_instrument", "passive_previous_instrument", "passive_known_instrument", "self_cross"),
    ),
    ("order_quantity",): ("unfilled",),
    ("modified",): ("modified",),
    ("bid", "ask"): ("bid_path", "ask_path", "spread", "slippage", "mid_move", "same_mid"),
    ("bid_size", "ask_size"): (
        *("bid_size", "ask_size", "queue", "opposite_queue", "imbalance", "share_of_queue", "takes_queue"),
    ),
}
FEATURES = tuple(name for names in BY_COLUMNS.values() for name in names)
# What `_passive`, `_book` and `_path` give. Many encoders read none of one, and are spared that step.
_OPTIONAL = (
    set(BY_COLUMNS["aggressor",]),
    {*BY_COLUMNS["bid", "ask"], *BY_COLUMNS["bid_size", "ask_size"]},
    {"price_path", "bid_path", "ask_path"},
)
_OUT = np.dtype([(name, "f4", CHUNK_ORDERS) for name in FEATURES])

_LONGEST_GAP = 8 * 3600e3  # ms: a night, a weekend and a year away all look alike
_SIZE_UNITS = 1e9  # so that even the smallest sizes and prices are far above 1
_BASIS_POINTS = 1e4
_STANDARD_LIMIT = 8.0  # Standardised features are clipped to this, so that one wrong value cannot dominate a window.


def features(
    orders: Array, starts: Array, length: int, names: Sequence[str], scaling: tuple[Array, Array] | None = None
) -> Array:
    """float32 (windows, length, names): finite, or NaN where a value is missing.

    With the features' means and deviations as `scaling`, they are standardised, and a missing value is the mean.
    """
    out, chosen = np.zeros(1, _OUT), _chosen(tuple(names))
    table, spare = out.view(np.float32).reshape(-1, CHUNK_ORDERS), CHUNK_ORDERS  # for the last chunk's unused rows
    columns = np.empty((len(names), len(starts) * length + spare), np.float32)
    _describe(orders, starts, length, np.zeros(1, CHUNK), out, table, chosen, columns)
    if scaling:
        _standardise(columns, *scaling)
    return columns[:, :-CHUNK_ORDERS].T.reshape(len(starts), length, len(names))


@cache
def _chosen(names: tuple[str, ...]) -> tuple[Array, tuple[bool, ...]]:
    """Their places in FEATURES, and whether they need each of the optional steps."""
    return np.array([FEATURES.index(name) for name in names]), tuple(not step.isdisjoint(names) for step in _OPTIONAL)


@compiled
def _standardise(columns: Array, mean: Array, deviation: Array) -> None:
    limit = np.float32(_STANDARD_LIMIT)
    for k in range(len(columns)):
        centre, scale = np.float32(mean[k]), np.float32(1 / deviation[k])
        for i in range(columns.shape[1]):
            value = (columns[k, i] - centre) * scale
            columns[k, i] = min(max(value, -limit), limit) if value == value else np.float32(0)


@compiled
def _describe(
    orders: Array, starts: Array, length: int, chunks: Array, outs: Array, table: Array, chosen: Any, columns: Array
) -> None:
    """`chunks` and `outs` are one record each to work in, and `table` is the latter as (features, rows)."""
    chunk, out, (places, wanted) = chunks[0], outs[0], chosen
    together = max(CHUNK_ORDERS // length, 1)
    for window in range(0, len(starts), together):
        for first in range(0, length, CHUNK_ORDERS):
            for i in range(load(chunk, orders, starts[window : window + together], length, first)):
                _clock_and_digits(out, i, chunk.order)
            for i in range(CHUNK_ORDERS):
                _timing(out, i, chunk.order, chunk.previous, chunk.earlier_time[i], chunk.place[i] == 0)
                _size_and_side(out, i, chunk.order, chunk.previous)
            for i in range(CHUNK_ORDERS if wanted[0] else 0):
                _passive(out, i, chunk.order, chunk.previous, chunk.known[i])
            for i in range(CHUNK_ORDERS if wanted[1] else 0):
                _book(out, i, chunk.order, chunk.previous)
            for i in range(CHUNK_ORDERS if wanted[2] else 0):
                _path(out, i, chunk.order, chunk.mean_price[i])
            for i in range(CHUNK_ORDERS):
                _recurrence(out, i, chunk)
                _return(out, i, chunk.order, chunk.last, chunk.lag[i])
            for k, place in enumerate(places):
                for i in range(CHUNK_ORDERS):
                    columns[k, np.uint64(window * length + first + i)] = signed_log(table[place, i])


@inlined
def signed_log(value: Any) -> Any:
    """sign(x) log2(1 + |x|), to within 0.01, from the bits of the float: many times faster than log."""
    one = np.float32(1)
    bits = np.float32(one + abs(value)).view(np.int32)
    fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    log = np.float32(np.int32((bits >> 23) - 127)) + fraction * (one + np.float32(0.3466) * (one - fraction))
    return np.copysign(log, value) if value == value else value


@inlined
def _clock_and_digits(out: Any, i: int, order: Any) -> None:
    """The features that need integer division, which cannot be vectorised."""
    # Timers fire at a set place in the second or the minute.
    out.in_second[i], out.in_minute[i] = order.time[i] % SECOND * 2e-7, order.time[i] % (60 * SECOND) * 2e-9
    out.size_digits[i] = _significand(order.quantity[i])


@inlined
def _timing(out: Any, i: int, order: Any, previous: Any, earlier_time: int, is_first: bool) -> None:
    gap = _gap(order.time[i], previous.time[i])
    last_gap = np.nan if is_first else _gap(previous.time[i], earlier_time)
    out.gap[i], out.long_gap[i], out.short_gap[i], out.same_instant[i] = gap, gap * 1e-3, 2 * min(gap, 100.0), gap == 0
    out.gap_change[i] = _change(gap + 1, last_gap + 1)
    out.gap_irregularity[i] = 300 * abs(out.gap_change[i])
    out.off_second[i] = abs(gap - 1e3 * np.rint(gap * 1e-3)) / 2 if gap > 500 else np.nan  # Timers use whole seconds.


@inlined
def _size_and_side(out: Any, i: int, order: Any, previous: Any) -> None:
    out.size[i], out.notional[i] = (
        order.quantity[i] * _SIZE_UNITS,
        order.quantity[i] * abs(order.price[i]) * _SIZE_UNITS,
    )
    out.lot[i] = out.size[i] / out.size_digits[i]
    out.size_change[i] = _change(order.quantity[i], previous.quantity[i])
    out.size_irregularity[i], out.same_size[i] = 300 * abs(out.size_change[i]), abs(out.size_change[i]) < 1e-9
    out.fills[i], out.several_fills[i] = order.fills[i], order.fills[i] > 1
    out.unfilled[i], out.modified[i] = 100 * (order.order_quantity[i] / order.quantity[i] - 1), order.modified[i]
    out.side[i], out.same_side[i] = order.side[i], order.side[i] == previous.side[i]
    out.move[i] = order.side[i] * _move(order.price[i], previous.price[i])
    out.move_size[i], out.same_instrument[i] = abs(out.move[i]), order.instrument[i] == previous.instrument[i]


@inlined
def _recurrence(out: Any, i: int, chunk: Any) -> None:
    out.instrument_orders[i], out.size_repeats[i] = chunk.orders[i], chunk.repeats[i]
    out.instrument_net[i] = chunk.order.side[i] * chunk.net[i] / chunk.orders[i]


@inlined
def _return(out: Any, i: int, order: Any, last: Any, lag: int) -> None:
    """Against the last order in the same instrument, `lag` orders ago; 0 if the window has none."""
    known = 1.0 if lag else np.nan
    out.new_instrument[i], out.return_lag[i], out.return_gap[i] = (
        lag == 0,
        known * lag,
        known * _gap(order.time[i], last.time[i]),
    )
    out.return_side[i] = known * order.side[i] * last.side[i]
    out.return_size_change[i] = known * _change(order.quantity[i], last.quantity[i])
    out.return_move[i] = known * order.side[i] * _move(order.price[i], last.price[i])
    out.return_jump[i] = abs(out.return_move[i])
    out.return_same_size[i] = known * (abs(out.return_size_change[i]) < 1e-9)
    out.return_same_price[i] = known * (out.return_jump[i] < 1e-6)


@inlined
def _passive(out: Any, i: int, order: Any, previous: Any, orders_there: int) -> None:
    """The agent's passive fills since its previous order, and the latest of them."""
    known, age = 1.0 if order.passive[i] else np.nan, min(order.passive_age[i] * 1e3, _LONGEST_GAP)
    here = order.passive_instrument[i] == np.uint32(order.instrument[i])
    there = order.passive_instrument[i] == np.uint32(previous.instrument[i])
    out.passive_fills[i], out.any_passive[i] = order.passive[i], order.passive[i] > 0
    out.passive_age[i], out.passive_short_age[i] = known * age, known * 2 * min(age, 200.0)
    out.passive_side[i] = known * order.passive_side[i] * order.side[i]
    out.passive_same_instrument[i], out.passive_previous_instrument[i] = known * here, known * there
    out.passive_known_instrument[i] = known * (orders_there > 0)
    # A feed may put the passive side of a trade before the aggressive side or after it.
    with_this, with_previous = age == 0, abs(age - out.gap[i]) <= 1e-6 * age
    out.passive_instant[i] = known * (with_this | with_previous)
    out.self_cross[i] = known * ((with_this & here) | (with_previous & there))


@inlined
def _book(out: Any, i: int, order: Any, previous: Any) -> None:
    buys = order.side[i] == BUY
    out.spread[i] = 100 * _move(order.ask[i], order.bid[i])
    out.slippage[i] = order.side[i] * _move(order.price[i], order.ask[i] if buys else order.bid[i])
    mid_move = (
        _move(order.bid[i] + order.ask[i], previous.bid[i] + previous.ask[i]) if out.same_instrument[i] else np.nan
    )
    out.mid_move[i], out.same_mid[i] = order.side[i] * mid_move, 1 - np.sign(abs(mid_move))
    queue, opposite = (order.ask_size[i], order.bid_size[i]) if buys else (order.bid_size[i], order.ask_size[i])
    out.bid_size[i], out.ask_size[i] = order.bid_size[i] * _SIZE_UNITS, order.ask_size[i] * _SIZE_UNITS
    out.queue[i], out.opposite_queue[i] = queue * _SIZE_UNITS, opposite * _SIZE_UNITS
    out.imbalance[i], out.share_of_queue[i] = (queue - opposite) / (queue + opposite), 1e3 * order.quantity[i] / queue
    out.takes_queue[i] = abs(out.share_of_queue[i] - 1e3) < 1e-2 if queue > 0 else np.nan


@inlined
def _path(out: Any, i: int, order: Any, mean_price: float) -> None:
    """Prices relative to the window's mean, in units of 10%, so that the logarithm leaves usual moves nearly linear."""
    out.price_path[i] = _move(order.price[i], mean_price) * 1e-3
    out.bid_path[i], out.ask_path[i] = _move(order.bid[i], mean_price) * 1e-3, _move(order.ask[i], mean_price) * 1e-3


@inlined
def _gap(time: int, earlier: int) -> float:
    """In ms."""
    return float(min(max(time - earlier, 0) * 1e-6, _LONGEST_GAP))


@inlined
def _change(value: float, before: float) -> float:
    """Its signed logarithm is the log of the ratio of two positive values."""
    return (value - before) / min(value, before)


@inlined
def _move(price: float, before: float) -> float:
    """In basis points of the prices' mean magnitude, so that zero and negative prices are fine."""
    return 2 * _BASIS_POINTS * (price - before) / (abs(price) + abs(before) + 1e-300)


@inlined
def _significand(size: float) -> int:
    """The digits of a size without its trailing zeros: 84 for 8400 and for 0.084. Round sizes have few."""
    digits = max(int(min(size * 1e8 if size < 1e7 else size, 1e18) + 0.5), 1)
    digits = digits if digits % 100_000_000 else digits // 100_000_000
    digits = digits if digits % 10_000 else digits // 10_000
    digits = digits if digits % 100 else digits // 100
    return digits if digits % 10 else digits // 10
