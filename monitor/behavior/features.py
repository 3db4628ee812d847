"""What an encoder sees of each order of a window. No feature says which agent or which instrument it is.

Each is written in a unit that makes 1 a small amount, and then takes the same signed logarithm. So flags stay
flags, sizes and times become logs, and `_change` becomes the log of a ratio. NaN is a missing value.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.arrays import Array, compiled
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
_PLACE = {name: place for place, name in enumerate(FEATURES)}
_ROW = np.dtype([(name, "f4") for name in FEATURES])

_LONGEST_GAP = 8 * 3600e3  # ms: a night, a weekend and a year away all look alike
_SIZE_UNITS = 1e9  # so that even the smallest sizes and prices are far above 1
_BASIS_POINTS = 1e4
_STANDARD_LIMIT = 8.0  # deviations; one absurd value cannot carry a window away


def features(orders: Array, starts: Array, length: int, names: Sequence[str]) -> Array:
    """float32 (windows, length, names): finite, or NaN where a value is missing."""
    rows = np.empty((len(starts), length), _ROW)
    _describe(orders, starts, rows)
    table = rows.view(np.float32).reshape(-1, len(FEATURES))
    return _signed_logs(table, np.array([_PLACE[name] for name in names], np.uint32)).reshape(*rows.shape, len(names))


@compiled
def standardise(values: Array, mean: Array, deviation: Array) -> Array:
    """In place, over the last axis of (windows, length, features). A missing value becomes the mean."""
    limit, width = np.float32(_STANDARD_LIMIT), values.shape[1] * values.shape[2]
    centre, scale = np.empty(values.shape[1:], np.float32), np.empty(values.shape[1:], np.float32)
    for i in range(values.shape[1]):
        for k in range(values.shape[2]):
            centre[i, k], scale[i, k] = mean[k], 1 / deviation[k]
    flat, centres, scales = values.reshape(-1, width), centre.reshape(-1), scale.reshape(-1)
    for window in range(len(flat)):
        for k in range(width):
            value = (flat[window, k] - centres[k]) * scales[k]
            flat[window, k] = min(max(value, -limit), limit) if value == value else np.float32(0)
    return values


@compiled
def _signed_logs(table: Array, places: Array) -> Array:
    """sign(x) log2(1 + |x|) of some columns, to within 0.01, from the bits of the float: many times faster than log."""
    picked = np.empty((len(table), len(places)), np.float32)
    for i in range(len(table)):
        for k in range(len(places)):
            picked[i, k] = table[i, places[k]]
    flat, one = picked.reshape(-1), np.float32(1)
    for k in range(len(flat)):
        bits = np.float32(one + abs(flat[k])).view(np.int32)
        fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
        log = np.float32(np.int32((bits >> 23) - 127)) + fraction * (one + np.float32(0.3466) * (one - fraction))
        flat[k] = np.copysign(log, flat[k]) if flat[k] == flat[k] else flat[k]
    return picked


@compiled
def _describe(orders: Array, starts: Array, rows: Array) -> None:
    length = rows.shape[1]
    instruments, sizes, sides = np.empty(length, np.uint32), np.empty(length, np.float32), np.empty(length, np.int32)
    for window, start in enumerate(starts):
        mean_price = 0.0
        for i in range(length):
            order = orders[start + i]
            mean_price += order.price / length
            instruments[i], sizes[i], sides[i] = order.instrument, order.quantity, order.side
        previous, last_gap = orders[start - 1 if orders[start].follows else start], np.nan
        for i in range(length):
            row, order = rows[window, i], orders[start + i]
            last_gap = _timing(row, order, previous, last_gap)
            _size_and_side(row, order, previous)
            _passive(row, order, previous)
            _book(row, order, previous)
            _path(row, order, mean_price)
            last = _recurrence(row, order, i, instruments, sizes, sides)
            _return(row, order, orders[start + max(last, 0)], i - last if last >= 0 else 0)
            previous = order


@compiled
def _timing(row: Any, order: Any, previous: Any, last_gap: float) -> float:
    """Returns the gap in ms."""
    gap = _gap(order, previous)
    row.gap, row.long_gap, row.short_gap, row.same_instant = gap, gap * 1e-3, 2 * min(gap, 100.0), gap == 0
    row.gap_change = _change(gap + 1, last_gap + 1)
    row.gap_irregularity = 300 * abs(row.gap_change)
    # Timers fire at a set place in the second or the minute, or whole seconds apart.
    row.in_second, row.in_minute = order.time % SECOND * 2e-7, order.time % (60 * SECOND) * 2e-9
    row.off_second = abs(gap - 1e3 * np.rint(gap * 1e-3)) / 2 if gap > 500 else np.nan
    return gap


@compiled
def _size_and_side(row: Any, order: Any, previous: Any) -> None:
    row.size, row.notional = order.quantity * _SIZE_UNITS, order.quantity * abs(order.price) * _SIZE_UNITS
    row.size_digits = _significand(order.quantity)
    row.lot = row.size / row.size_digits
    row.size_change = _change(order.quantity, previous.quantity)
    row.size_irregularity, row.same_size = 300 * abs(row.size_change), abs(row.size_change) < 1e-9
    row.fills, row.several_fills = order.fills, order.fills > 1
    row.unfilled, row.modified = 100 * (order.order_quantity / order.quantity - 1), order.modified
    row.side, row.same_side = order.side, order.side == previous.side
    row.move = order.side * _move(order.price, previous.price)
    row.move_size, row.same_instrument = abs(row.move), order.instrument == previous.instrument


@compiled
def _recurrence(row: Any, order: Any, i: int, instruments: Array, sizes: Array, sides: Array) -> int:
    """How the order's instrument and size recur in the window. Returns the last earlier order there, or -1."""
    orders = net = repeats = known = 0
    last, instrument, size, passive = -1, instruments[i], sizes[i], order.passive_instrument
    for j in range(len(instruments)):
        same = instruments[j] == instrument
        orders += same
        net += sides[j] * same
        last = max(last, j if same & (j < i) else -1)
        repeats += sizes[j] == size
        known += instruments[j] == passive
    row.instrument_orders, row.instrument_net, row.size_repeats = orders, order.side * net / orders, repeats
    row.passive_known_instrument = (known > 0) if order.passive else np.nan
    return last


@compiled
def _return(row: Any, order: Any, last: Any, lag: int) -> None:
    """Against the last order in the same instrument, `lag` orders ago; 0 if the window has none."""
    known = 1.0 if lag else np.nan
    row.new_instrument, row.return_lag, row.return_gap = lag == 0, known * lag, known * _gap(order, last)
    row.return_side = known * order.side * last.side
    row.return_size_change = known * _change(order.quantity, last.quantity)
    row.return_move = known * order.side * _move(order.price, last.price)
    row.return_jump = abs(row.return_move)
    row.return_same_size = known * (abs(row.return_size_change) < 1e-9)
    row.return_same_price = known * (row.return_jump < 1e-6)


@compiled
def _passive(row: Any, order: Any, previous: Any) -> None:
    """The agent's passive fills since its previous order, and the latest of them."""
    known, age = 1.0 if order.passive else np.nan, min(order.passive_age * 1e3, _LONGEST_GAP)
    here = order.passive_instrument == np.uint32(order.instrument)
    there = order.passive_instrument == np.uint32(previous.instrument)
    row.passive_fills, row.any_passive = order.passive, order.passive > 0
    row.passive_age, row.passive_short_age = known * age, known * 2 * min(age, 200.0)
    row.passive_side = known * order.passive_side * order.side
    row.passive_same_instrument, row.passive_previous_instrument = known * here, known * there
    # A feed may put the passive side of a trade before the aggressive side or after it.
    with_this, with_previous = age == 0, abs(age - row.gap) <= 1e-6 * age
    row.passive_instant = known * (with_this | with_previous)
    row.self_cross = known * ((with_this & here) | (with_previous & there))


@compiled
def _book(row: Any, order: Any, previous: Any) -> None:
    buys = order.side == BUY
    row.spread = 100 * _move(order.ask, order.bid)
    row.slippage = order.side * _move(order.price, order.ask if buys else order.bid)
    mid_move = _move(order.bid + order.ask, previous.bid + previous.ask) if row.same_instrument else np.nan
    row.mid_move, row.same_mid = order.side * mid_move, 1 - np.sign(abs(mid_move))
    queue, opposite = (order.ask_size, order.bid_size) if buys else (order.bid_size, order.ask_size)
    row.bid_size, row.ask_size = order.bid_size * _SIZE_UNITS, order.ask_size * _SIZE_UNITS
    row.queue, row.opposite_queue = queue * _SIZE_UNITS, opposite * _SIZE_UNITS
    row.imbalance, row.share_of_queue = (queue - opposite) / (queue + opposite), 1e3 * order.quantity / queue
    row.takes_queue = abs(row.share_of_queue - 1e3) < 1e-2 if queue > 0 else np.nan


@compiled
def _path(row: Any, order: Any, mean_price: float) -> None:
    """The paper's prices, against the window's mean, in tenths: the logarithm bends only very large differences."""
    row.price_path = _move(order.price, mean_price) * 1e-3
    row.bid_path, row.ask_path = _move(order.bid, mean_price) * 1e-3, _move(order.ask, mean_price) * 1e-3


@compiled
def _gap(order: Any, earlier: Any) -> float:
    """In ms."""
    return float(min(max(order.time - earlier.time, 0) * 1e-6, _LONGEST_GAP))


@compiled
def _change(value: float, before: float) -> float:
    """Its signed logarithm is the log of the ratio of two positive values."""
    return (value - before) / min(value, before)


@compiled
def _move(price: float, before: float) -> float:
    """In basis points of the prices' mean magnitude, so that zero and negative prices are fine."""
    return 2 * _BASIS_POINTS * (price - before) / (abs(price) + abs(before) + 1e-300)


@compiled
def _significand(size: float) -> int:
    """The digits of a size without its trailing zeros: 84 for 8400 and for 0.084. Round sizes have few."""
    digits = max(int(min(size * 1e8 if size < 1e7 else size, 1e18) + 0.5), 1)
    digits = digits if digits % 100_000_000 else digits // 100_000_000
    digits = digits if digits % 10_000 else digits // 10_000
    digits = digits if digits % 100 else digits // 100
    return digits if digits % 10 else digits // 10
