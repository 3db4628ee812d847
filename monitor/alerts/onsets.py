"""The order at which a change began. The detector knows that only to a block or two, and a few old orders among a
few new ones would blur every figure."""

import numpy as np

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS
from monitor.events import DAY, SECOND

DORMANT = 7 * DAY
FEWEST_AFTER = BLOCK_ORDERS // 2  # orders
_LONG_PAUSE = 50  # times the usual time of a block, and at least four hours
_PLAIN = 40  # A squared distance in standard errors. Chance gives about 4.
_STEADIEST = 0.05  # The least variance of a column.


def pauses(times: Array) -> Array:
    """The indices of the orders that follow a long pause."""
    blocks = np.sort(times[BLOCK_ORDERS:] - times[:-BLOCK_ORDERS])
    usual = float(blocks[len(blocks) // 4]) if len(blocks) else 0
    return 1 + np.flatnonzero(np.diff(times) > max(_LONG_PAUSE * usual, DAY / 6))


def after_pause(times: Array, at: int) -> int | None:
    """The order after a long pause that is near `at`, or early in the orders from there on."""
    for pause in pauses(times)[::-1]:
        near = abs(pause - at) <= BLOCK_ORDERS * (3 if times[pause] - times[pause - 1] >= DORMANT else 1)
        if len(times) - pause >= FEWEST_AFTER and (near or at <= pause <= (at + 2 * len(times)) / 3):
            return int(pause)
    return None


def sharpest(orders: Array, passive: Array, other_times: Array, at: int) -> int:
    """The order near `at` from which value, pace, instruments and role differ most, if they plainly do. Else `at`.

    `orders` are in order of time, and `passive` marks some. `other_times` are those of any role that they leave out.
    """
    first, last = max(at - BLOCK_ORDERS, BLOCK_ORDERS), min(at + 3 * BLOCK_ORDERS, len(orders) - FEWEST_AFTER)
    if not first <= at <= last:
        return at
    times = orders["time"]
    columns = np.column_stack(
        [
            np.log(orders["notional"].clip(1e-30), dtype=float),
            np.log(np.diff(times, prepend=times[0]) / SECOND + 1e-3),
            ~np.isin(orders["instrument"], orders["instrument"][:first]),
            passive,
            np.log1p(np.diff(np.searchsorted(other_times, times), prepend=0)),
        ]
    )
    # The first order has no gap. Clipped, one absurd order cannot outweigh several changed ones.
    usual = columns[1:first]
    apart = ((columns[first:] - usual.mean(0)) / np.sqrt(usual.var(0) + _STEADIEST)).clip(-4, 4)
    sums = apart[::-1].cumsum(0)[::-1]
    distances = ((sums**2).sum(1) / np.arange(len(sums), 0, -1))[: last - first + 1]
    best = int(distances.argmax())
    return first + best if distances[best] > max(_PLAIN, distances[at - first] + 4) else at
