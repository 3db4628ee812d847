"""A chunk of a window's orders copied into columns, so that the compiler can vectorise the loops over them."""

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
        ("lag", "i4", CHUNK_ORDERS),  # how many orders ago `last` was
        ("instrument", "u4", CHUNK_ORDERS),  # this and the next are the order's, narrowed to compare more at once
        ("size", "f4", CHUNK_ORDERS),
        # The window's orders in its instrument, their sides' sum, and those of its size or in its passive instrument.
        *((name, "i4", CHUNK_ORDERS) for name in ("orders", "net", "repeats", "known")),
    ]
)


@inlined
def load(chunk: Any, orders: Array, start: int, length: int, first: int) -> None:
    """Fill the rows from the window at `start`, beginning with its order `first`. Spare rows keep stale values."""
    own, earliest, count = chunk.order, start - orders[start].follows, min(CHUNK_ORDERS, length - first)
    for i in range(count):
        at = start + first + i
        order = _at(orders, at)
        _put(own, i, order)
        _put(chunk.previous, i, _at(orders, max(at - 1, earliest)))
        chunk.earlier_time[i] = _at(orders, max(at - 2, earliest)).time
        own.order_quantity[i], own.modified[i], own.fills[i] = order.order_quantity, order.modified, order.fills
        own.bid_size[i], own.ask_size[i], own.passive[i] = order.bid_size, order.ask_size, order.passive
        own.passive_age[i], own.passive_side[i] = order.passive_age, order.passive_side
        own.passive_instrument[i] = order.passive_instrument
    for i in range(CHUNK_ORDERS):
        chunk.instrument[i], chunk.size[i] = own.instrument[i], own.quantity[i]
        chunk.orders[i], chunk.net[i], chunk.lag[i], chunk.repeats[i], chunk.known[i] = 0, 0, 0, 0, 0
    for j in range(length):
        other = _at(orders, start + j)
        _count(chunk, np.int32(j - first), np.uint32(other.instrument), np.float32(other.quantity), other.side)
    for i in range(count):
        _put(chunk.last, i, _at(orders, start + first + i - chunk.lag[i]))


@inlined
def _at(orders: Array, position: int) -> Any:
    return orders[np.uint64(position)]  # Unsigned, to spare the check for a negative index.


@inlined
def _put(rows: Any, i: int, order: Any) -> None:
    rows.time[i], rows.instrument[i], rows.side[i] = order.time, order.instrument, order.side
    rows.quantity[i], rows.price[i], rows.bid[i], rows.ask[i] = order.quantity, order.price, order.bid, order.ask


@inlined
def _count(chunk: Any, row: Any, instrument: Any, size: Any, side: int) -> None:
    """Count the order at `row`, which may be outside the chunk, in every row that has its instrument or size."""
    for i in range(CHUNK_ORDERS):
        same, lag = chunk.instrument[i] == instrument, np.int32(i - row)
        chunk.orders[i] += same
        chunk.net[i] += side * same
        chunk.lag[i] += np.int32(lag - chunk.lag[i]) * np.int32(same & (lag > 0))  # A branch would be slower.
        chunk.repeats[i] += chunk.size[i] == size
        chunk.known[i] += chunk.order.passive_instrument[i] == instrument
