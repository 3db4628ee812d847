"""An agent's figures over a period. An alert compares two of them, and shows nothing that did not come from here."""

from typing import Any, NamedTuple

import numpy as np

from monitor.alerts.breakdown import ANCHOR_FIELDS, Breakdown
from monitor.arrays import Array, compiled, inlined
from monitor.behavior.indicators import SHORTEST_SPAN
from monitor.events import SECOND

RECENT = np.dtype([("time", "i8"), ("instrument", "u8"), ("notional", "f4"), ("quantity", "f4")])
"""What is kept of an order. A sale's quantity is negative."""


class Figure(NamedTuple):
    label: str
    unit: str


_OF_A_ROLE = {
    "frequency": Figure("frequency", "orders a minute"),
    "notional": Figure("order value", "median"),
    "direction": Figure("one-sidedness", "net share of value"),
    "buy_share": Figure("buys", "share of orders"),
    "bursts": Figure("within a second of the last", "share of orders"),
    "regularity": Figure("at a steady interval", "share of orders"),
    "same_size": Figure("of the last one's size", "share of orders"),
    "same_instrument": Figure("in the last one's instrument", "share of orders"),
}
PASSIVE = "passive_"
FIGURES = (
    _OF_A_ROLE
    | {PASSIVE + name: Figure(f"passive orders: {label}", unit) for name, (label, unit) in _OF_A_ROLE.items()}
    | {"passive_share": Figure("passive orders", "share of all orders")}
)
_EACH, SLICES, _SLICE_ORDERS, _INSTRUMENTS = len(_OF_A_ROLE), 8, 10, 16

PERIOD = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),  # included
        ("orders", "i8", 2),  # aggressive and passive
        ("value", "f8"),  # of them all
        ("figures", "f4", len(FIGURES)),  # NaN where the orders cannot give one
        ("slices", "f4", (len(FIGURES), SLICES)),  # the same for equal parts of the orders, of ten or more; then NaN
        ("instruments", "u8", _INSTRUMENTS),  # those with the most orders, and each one's share of the orders
        ("shares", "f4", _INSTRUMENTS),
        ("market", "f4", 3),  # the spread, the queue that it hits and the opposite one
        ("cluster", "i2"),  # this and the next are -1 if unknown
        ("neuron", "i2"),
        *ANCHOR_FIELDS,  # filled only in an anchor, whose orders will be gone when it is needed
    ]
)


def as_recent(orders: Array) -> Array:
    recent = np.empty(len(orders), RECENT)
    _copy(orders, recent)
    return recent


def measure(start: int, end: int, roles: list[Array | None], main: Array) -> np.void:
    """`roles` has the aggressive and the passive orders of the period, or None where they are not all known.

    Instruments are counted in `main`.
    """
    period: np.void = np.zeros(1, PERIOD)[0]
    period["start"], period["end"], period["cluster"], period["neuron"] = start, end, -1, -1
    figures, slices = np.full(len(FIGURES), np.nan), np.full((len(FIGURES), SLICES), np.nan)
    for role, orders in enumerate(roles):
        if orders is not None:
            period["orders"][role] = len(orders)
            period["value"] += orders["notional"].sum(dtype=float)
            _measure_role(orders, end - start, figures[role * _EACH :], slices[role * _EACH :])
    if roles[0] is not None and roles[1] is not None:
        figures[-1] = _passive_share(np.sort(roles[0]["time"]), np.sort(roles[1]["time"]), slices[-1])
    # By their numbers alone, and with the unnamed instrument, whose hash is 0.
    names, sums, *_ = Breakdown.of(main["instrument"] + 1, main["notional"], np.inf)
    most = min(len(names), _INSTRUMENTS)
    period["instruments"][:most], period["shares"][:most] = names[:most] - 1, sums[:most, 1] / max(len(main), 1)
    period["figures"], period["slices"], period["market"] = figures, slices, np.nan
    return period


@compiled
def _copy(orders: Array, recent: Array) -> None:
    for i in range(len(orders)):
        order, row = orders[i], recent[i]
        row.time, row.instrument, row.notional = order.time, order.instrument, min(order.notional, 1e30)
        row.quantity = order.side * min(max(order.quantity, 1e-30), 1e30)


@compiled
def _measure_role(orders: Array, duration: int, figures: Array, slices: Array) -> None:
    figures[0] = 0
    if len(orders):
        _measure(orders, duration, figures)
        count, part = min(max(len(orders) // _SLICE_ORDERS, 1), SLICES), np.empty(_EACH)
        for k in range(count):
            own = orders[k * len(orders) // count : (k + 1) * len(orders) // count]
            _measure(own, own[-1].time - own[0].time, part)
            for figure in range(_EACH):
                slices[figure, k] = part[figure]


@compiled
def _passive_share(aggressive: Array, passive: Array, slices: Array) -> float:
    """Of all the orders, and in `slices` of equal parts of them. The arrays are each role's times, in order."""
    total, i, j = len(aggressive) + len(passive), 0, 0
    count = min(max(total // _SLICE_ORDERS, 1), SLICES)
    for k in range(count):
        size, before = total // count + (k < total % count), j
        for _ in range(size):
            is_passive = i == len(aggressive) or (j < len(passive) and passive[j] < aggressive[i])
            i, j = i + (not is_passive), j + is_passive
        slices[k] = np.float64(j - before) / size
    return float(np.float64(len(passive)) / total)


@compiled
def _measure(orders: Array, duration: int, out: Array) -> None:
    """In the order of _OF_A_ROLE. The last four are shares of the orders that have one before them, or two."""
    count, values = len(orders), np.empty(len(orders))
    net = buys = bursts = steady = sizes = instruments = 0.0
    for i in range(count):
        order, last = orders[i], orders[max(i - 1, 0)]
        values[i] = order.notional
        net, buys = net + np.copysign(values[i], order.quantity), buys + (order.quantity > 0)
        if i:
            gap = order.time - last.time
            bursts += gap < SECOND
            steady += i > 1 and _about_equal(gap, last.time - orders[i - 2].time)
            sizes += abs(order.quantity) == abs(last.quantity)
            instruments += order.instrument == last.instrument
    out[0], out[1] = count * 60.0 * SECOND / max(duration, SHORTEST_SPAN), np.median(values)
    out[2], out[3], out[4] = abs(net) / values.sum(), buys / count, bursts / (count - 1)
    out[5], out[6], out[7] = steady / max(count - 2, 0), sizes / (count - 1), instruments / (count - 1)


@inlined
def _about_equal(gap: int, earlier: Any) -> bool:
    return bool(gap > 0 and abs(gap - earlier) <= 0.1 * earlier)
