"""The eleven indicators of Ruan, Bacry and Muzy (arXiv 2306.05987, section 5.2), for each window."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.events import BUY, SECOND


class Indicator(NamedTuple):
    label: str
    unit: str


INDICATORS = {
    "frequency": Indicator("frequency", "orders a minute"),
    "order_size": Indicator("order size", "units"),
    "trade_size": Indicator("trade size", "units"),
    "fill_rate": Indicator("fill rate", "share filled"),
    "spread": Indicator("spread", "price units"),
    "queue_size": Indicator("QS", "units"),
    "opposite_queue_size": Indicator("opposite QS", "units"),
    "relative_queue_size": Indicator("RQS", "times the trade size"),
    "opposite_relative_queue_size": Indicator("opposite RQS", "times the trade size"),
    "direction": Indicator("direction", "0 balanced, 1 one-sided"),
    "modification": Indicator("modification", "share of orders"),
}
# The paper's indicators, and two more that alerts speak of.
MEASURES = INDICATORS | {
    "buy_share": Indicator("buys", "share of orders"),
    "passive_fills": Indicator("passive fills", "a window"),
}
# A window whose orders all share one time stamp would otherwise have an infinite frequency.
SHORTEST_SPAN = SECOND // 1000


@compiled
def indicators(orders: Array, starts: Array, length: int) -> Array:
    """Shape (11, windows), in the order of INDICATORS.

    Each is a ratio of two sums over the orders that have its inputs, and NaN where none has them.
    """
    result, sums = np.empty((11, len(starts))), np.empty((11, 2))
    for window, start in enumerate(starts):
        sums[:] = 0.0
        for i in range(start, start + length):
            order = orders[i]
            hit, opposite = (order.ask_size, order.bid_size) if order.side == BUY else (order.bid_size, order.ask_size)
            if i > start:
                _add(sums, 0, 60.0 * SECOND, max(order.time - orders[i - 1].time, 0))
            _add(sums, 1, order.order_quantity, 1.0)
            _add(sums, 2, order.quantity, 1.0)
            _add(sums, 3, order.quantity, order.order_quantity)
            _add(sums, 4, order.ask - order.bid, 1.0)
            _add(sums, 5, hit, 1.0)
            _add(sums, 6, opposite, 1.0)
            _add(sums, 7, hit / order.quantity, 1.0)
            _add(sums, 8, opposite / order.quantity, 1.0)
            _add(sums, 9, order.side * order.quantity, order.quantity)
            _add(sums, 10, order.modified, 1.0)
        sums[0, 1] = max(sums[0, 1], SHORTEST_SPAN)
        sums[9, 0] = abs(sums[9, 0])
        for k in range(11):
            result[k, window] = sums[k, 0] / sums[k, 1]
    return result


@inlined
def _add(sums: Array, k: int, above: float, below: float) -> None:
    if not np.isnan(above + below):
        sums[k, 0] += above
        sums[k, 1] += below
