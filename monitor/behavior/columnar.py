"""Part of a long window, or several short ones, in columns, so that the compiler can vectorise loops over them."""

from typing import Any

import numpy as np

from monitor.arrays import Array, inlined
from monitor.behavior.orders import ORDER

# A record of fixed size lets the compiler see that no two of its columns overlap.
CHUNK_ORDERS = 64
_ORDERS = np.dtype([(name, ORDER[name], CHUNK_ORDERS) for name in ORDER.names or () if name != "follows"])
CHUNK = np.dtype(
    [
        ("order", _ORDERS),
        ("previous", _ORDERS),  # the order itself, if it has none
        ("last", _ORDERS),  # the window's last earlier order in the same instrument, likewise
        ("earlier_time", "i8", CHUNK_ORDERS),  # of the order before the previous one
        ("place", "i4", CHUNK_ORDERS),  # in its window
        ("mean_price", "f8", CHUNK_ORDERS),  # of its window
        ("lag", "i4", CHUNK_ORDERS),  # how many orders ago `last` was
        ("instrument", "u4", CHUNK_ORDERS),  # this and the next are the order's, narrowed to compare more at once
        ("size", "f4", CHUNK_ORDERS),
        # The window's orders in its instrument, their sides' sum, and those of its size or in its passive instrument.
        *((name, "i4", CHUNK_ORDERS) for name in ("orders", "net", "repeats", "known")),
    ]
)


@inlined
def load(chunk: Any, orders: Array, starts: Array, length: int, first: int) -> int:
    """Fill the rows from these windows, each from its order `first` on. Returns how many; the rest are stale."""
    own, count = chunk.order, min(CHUNK_ORDERS, length - first)
    for window, start in enumerate(starts):
        earliest, mean_price = start - orders[start].follows, 0.0
        for j in range(length):
            mean_price += _at(orders, start + j).price / length
        for place in range(first, first + count):
            row, at = np.uint64(window * count + place - first), start + place
            order = _at(orders, at)
            _put(own, row, order)
            _put(chunk.previous, row, _at(orders, max(at - 1, earliest)))
            chunk.earlier_time[row] = _at(orders, max(at - 2, earliest)).time
            chunk.place[row], chunk.mean_price[row] = place, mean_price
            own.order_quantity[row], own.modified[row], own.fills[row] = (
                order.order_quantity,
                order.modified,
                order.fills,
            )
            own.bid_size[row], own.ask_size[row], own.passive[row] = order.bid_size, order.ask_size, order.passive
            own.passive_age[row], own.passive_side[row] = order.passive_age, order.passive_side
            own.passive_instrument[row] = order.passive_instrument
    for i in range(CHUNK_ORDERS):
        chunk.instrument[i], chunk.size[i] = own.instrument[i], own.quantity[i]
        chunk.orders[i], chunk.net[i], chunk.lag[i], chunk.repeats[i], chunk.known[i] = 0, 0, 0, 0, 0
    for window, start in enumerate(starts):
        top = window * count
        for j in range(length):
            _count(chunk, np.int32(top), np.int32(count), np.int32(top + j - first), _at(orders, start + j))
        for i in range(count):
            _put(chunk.last, np.uint64(top + i), _at(orders, start + first + i - chunk.lag[top + i]))
    return len(starts) * count


@inlined
def _at(orders: Array, position: int) -> Any:
    return orders[np.uint64(position)]  # Unsigned, to spare the check for a negative index.


@inlined
def _put(rows: Any, i: Any, order: Any) -> None:
    rows.time[i], rows.instrument[i], rows.side[i] = order.time, order.instrument, order.side
    rows.quantity[i], rows.price[i], rows.bid[i], rows.ask[i] = order.quantity, order.price, order.bid, order.ask


@inlined
def _count(chunk: Any, top: Any, rows: Any, row: Any, order: Any) -> None:
    """Count the order at `row`, which may be outside the chunk, in its window's rows with its instrument or size."""
    instrument, size, side = np.uint32(order.instrument), np.float32(order.quantity), np.int32(order.side)
    for i in range(CHUNK_ORDERS):
        inside, lag = np.uint32(np.int32(i) - top) < np.uint32(rows), np.int32(i - row)
        same = inside & (chunk.instrument[i] == instrument)
        chunk.orders[i] += same
        chunk.net[i] += side * same
        chunk.lag[i] += np.int32(lag - chunk.lag[i]) * np.int32(same & (lag > 0))  # A branch would be slower.
        chunk.repeats[i] += inside & (chunk.size[i] == size)
        chunk.known[i] += inside & (chunk.order.passive_instrument[i] == instrument)
