"""Orders of a window laid side by side with their neighbours, so that features can be computed on vectors."""

from typing import Any

import numpy as np

from monitor.arrays import Array, inlined
from monitor.behavior.orders import ORDER

# A record of fixed size lets the compiler see that no two of its columns overlap.
LANES = 64
_ORDERS = np.dtype([(name, ORDER[name], LANES) for name in ORDER.names or () if name != "follows"])
BLOCK = np.dtype(
    [
        ("order", _ORDERS),
        ("previous", _ORDERS),  # the order itself, if it has none
        ("last", _ORDERS),  # the window's last earlier order in the same instrument, likewise
        ("earlier_time", "i8", LANES),  # of the order before the previous one
        ("lag", "i4", LANES),  # how many orders ago `last` was
        ("instrument", "u4", LANES),  # this and the next are the order's, narrowed to compare more at once
        ("size", "f4", LANES),
        # The window's orders in its instrument, their sides' sum, and those of its size or in its passive instrument.
        *((name, "i4", LANES) for name in ("orders", "net", "repeats", "known")),
    ]
)


@inlined
def load(block: Any, orders: Array, start: int, length: int, first: int) -> None:
    """Fill the lanes from the window at `start`, beginning with its order `first`. Spare lanes keep stale values."""
    own, earliest, count = block.order, start - orders[start].follows, min(LANES, length - first)
    for i in range(count):
        at = start + first + i
        order = _at(orders, at)
        _put(own, i, order)
        _put(block.previous, i, _at(orders, max(at - 1, earliest)))
        block.earlier_time[i] = _at(orders, max(at - 2, earliest)).time
        own.order_quantity[i], own.modified[i], own.fills[i] = order.order_quantity, order.modified, order.fills
        own.bid_size[i], own.ask_size[i], own.passive[i] = order.bid_size, order.ask_size, order.passive
        own.passive_age[i], own.passive_side[i] = order.passive_age, order.passive_side
        own.passive_instrument[i] = order.passive_instrument
    for i in range(LANES):
        block.instrument[i], block.size[i] = own.instrument[i], own.quantity[i]
        block.orders[i], block.net[i], block.lag[i], block.repeats[i], block.known[i] = 0, 0, 0, 0, 0
    for j in range(length):
        other = _at(orders, start + j)
        _count(block, np.int32(j - first), np.uint32(other.instrument), np.float32(other.quantity), other.side)
    for i in range(count):
        _put(block.last, i, _at(orders, start + first + i - block.lag[i]))


@inlined
def _at(orders: Array, position: int) -> Any:
    return orders[np.uint64(position)]  # Unsigned, to spare the check for a negative index.


@inlined
def _put(lanes: Any, i: int, order: Any) -> None:
    lanes.time[i], lanes.instrument[i], lanes.side[i] = order.time, order.instrument, order.side
    lanes.quantity[i], lanes.price[i], lanes.bid[i], lanes.ask[i] = order.quantity, order.price, order.bid, order.ask


@inlined
def _count(block: Any, lane: Any, instrument: Any, size: Any, side: int) -> None:
    """Count the order at `lane`, which may be outside the block, in every lane that has its instrument or size."""
    for i in range(LANES):
        same, lag = block.instrument[i] == instrument, np.int32(i - lane)
        block.orders[i] += same
        block.net[i] += side * same
        block.lag[i] += np.int32(lag - block.lag[i]) * np.int32(same & (lag > 0))  # A branch would be slower.
        block.repeats[i] += block.size[i] == size
        block.known[i] += block.order.passive_instrument[i] == instrument
