"""Blocks: ten orders of one agent in one role. Evidence compares these, and so need not wait for a window."""

from functools import cache
from typing import Any

import numpy as np

from monitor.arrays import Array, compiled, inlined, ranges
from monitor.behavior import BLOCK_ORDERS, pooled
from monitor.behavior.encoders import Encoder
from monitor.behavior.orders import Merged, Orders
from monitor.events import DAY, SECOND

# Logarithms. Means leave out the block's least and greatest, so that one absurd value moves nothing.
MEASURES = ("size", "least_size", "value", "large_value", "gap", "duration")
_LONGEST_GAP = 8 * 3600.0  # seconds: a night, a weekend and a year away all look alike


@cache
def block_type(dimensions: int, measures: int, instruments: int) -> np.dtype[Any]:
    return np.dtype(
        [
            *((name, "i8") for name in ("slot", "sequence", "start", "time")),
            ("pause", "f4"),  # the longest before one of its orders, in seconds
            ("embedding", "f4", (dimensions,)),  # of unit length
            ("measures", "f4", (measures,)),
            ("instruments", "u2", (instruments,)),  # the low bits of each order's hash
        ],
        align=True,
    )


def cut_blocks(orders: Orders, merged: Merged) -> tuple[Array, Array]:
    """The slot and the first position of each block that these orders complete."""
    slots, total = merged.slots, orders.complete(merged.slots)
    first = (total - merged.completed) // BLOCK_ORDERS
    counts = total // BLOCK_ORDERS - first
    owners = np.repeat(slots, counts)
    starts = np.repeat(orders.complete_end(slots) - total, counts) + BLOCK_ORDERS * ranges(first, counts)
    # State from format 1 may lack a block's first orders, or the one before it.
    spare = starts - orders.log.start[owners]
    whole = spare >= 0
    whole[whole] = spare[whole] >= orders.log.rows["follows"][starts[whole]]
    return owners[whole], starts[whole]


def describe_blocks(orders: Orders, merged: Merged, slots: Array, starts: Array, encoder: Encoder) -> Array:
    blocks = np.empty(len(starts), block_type(encoder.dimensions, len(MEASURES), BLOCK_ORDERS))
    if len(blocks):
        blocks["slot"], blocks["sequence"] = slots, merged.sequence_at(slots, starts + BLOCK_ORDERS - 1)
        blocks["embedding"] = pooled.unit(encoder.embed(orders.log.rows, starts, BLOCK_ORDERS))
        values = np.empty((3, BLOCK_ORDERS, len(starts)))
        _gather(orders.log.rows, starts, values, blocks)
        gaps = values[2]
        duration = np.log(gaps.sum(axis=0) - gaps.max(axis=0) + 0.01)
        gaps += 1e-3
        _summarise(np.log(values.clip(1e-30, 1e30).astype(np.float32)), duration, blocks)
    return blocks


@compiled
def _gather(orders: Array, starts: Array, values: Array, blocks: Array) -> None:
    for k, start in enumerate(starts):
        block, before, last = (
            blocks[k],
            orders[start - orders[start].follows].time,
            orders[start + BLOCK_ORDERS - 1].time,
        )
        # The middle of three, so that one wrong time stamp cannot date an onset.
        block.start, block.time, block.pause = middle(before, orders[start].time, orders[start + 1].time), last, 0
        for i in range(BLOCK_ORDERS):
            order = orders[start + i]
            gap, before = max(order.time - before, 0) / SECOND, order.time
            values[0, i, k], values[1, i, k], values[2, i, k] = order.quantity, order.notional, min(gap, _LONGEST_GAP)
            block.pause, block.instruments[i] = max(block.pause, gap), order.instrument
            if block.time < order.time < last + DAY:  # Its last order came late, and must not back-date an alert.
                block.time = order.time


@compiled
def _summarise(logs: Array, duration: Array, blocks: Array) -> None:
    for k in range(len(blocks)):
        block = blocks[k]
        block.measures[0], block.measures[1], _ = _trimmed(logs, 0, k)
        block.measures[2], _, block.measures[3] = _trimmed(logs, 1, k)
        block.measures[4], block.measures[5] = _trimmed(logs, 2, k)[0], duration[k]


@inlined
def _trimmed(logs: Array, row: int, block: int) -> tuple[float, float, float]:
    """The mean without the two extremes, the second least and the second greatest."""
    total, least, low, high, greatest = 0.0, np.inf, np.inf, -np.inf, -np.inf
    for i in range(BLOCK_ORDERS):
        value = np.float64(logs[row, i, block])
        total += value
        least, low = min(least, value), min(low, max(least, value))
        greatest, high = max(greatest, value), max(high, min(greatest, value))
    return (total - least - greatest) / (BLOCK_ORDERS - 2), low, high


@inlined
def middle(a: int, b: int, c: int) -> int:
    return max(min(a, b), min(max(a, b), c))
