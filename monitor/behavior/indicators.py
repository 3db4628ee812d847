"""The eleven indicators of Ruan, Bacry and Muzy (arXiv 2306.05987, section 5.2), for each window."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled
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
# A window whose orders all share one time stamp would otherwise have an infinite frequency.
SHORTEST_SPAN = SECOND // 1000


@compiled
def indicators(orders: Array, starts: Array, length: int) -> Array:
    """Shape (11, windows), in the order of INDICATORS.

    Each is a ratio of two sums over the orders that have its inputs, and NaN where none has them.
    """
    result = np.empty((11, len(starts)))
    above, below = np.empty(11), np.empty(11)
    for window, start in enumerate(starts):
        above[:], below[:] = 0.0, 0.0
        for i in range(start, start + length):
            order = orders[i]
            hit, opposite = (order.ask_size, order.bid_size) if order.side == BUY else (order.bid_size, order.ask_size)
            gap = max(order.time - orders[i - 1].time, 0) if i > start else 0
            terms = (
                (60.0 * SECOND * (i > start), float(gap)),
                (order.order_quantity, 1.0),
                (order.quantity, 1.0),
                (order.quantity, order.order_quantity),
                (order.ask - order.bid, 1.0),
                (np.float64(hit), 1.0),
                (np.float64(opposite), 1.0),
                (hit / order.quantity, 1.0),
                (opposite / order.quantity, 1.0),
                (order.side * order.quantity, order.quantity),
                (np.float64(order.modified), 1.0),
            )
            for k in range(11):
                known = not np.isnan(terms[k][0] + terms[k][1])
                above[k] += terms[k][0] if known else 0.0
                below[k] += terms[k][1] if known else 0.0
        below[0] = max(below[0], SHORTEST_SPAN)
        above[9] = abs(above[9])
        for k in range(11):
            result[k, window] = above[k] / below[k]
    return result
