"""A period's trading by instrument or by counterparty, and whether it has newly gathered on one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled

GROUPINGS = {"counterparty": "fills", "instrument": "orders"}  # and what is counted
ANCHORED = 16  # The largest of each that an anchor keeps.
ANCHOR_FIELDS = [
    field
    for by in GROUPINGS
    for field in ((by, "u8", ANCHORED), (f"{by}_sums", "f4", (ANCHORED, 2)), (f"{by}_totals", "f8", 3))
]
_SHOWN_AFTER, _SHOWN_BEFORE = 5, 3
# By number, as hundreds of small trades with one party may be little of the value.
_GATHERED, _RISE, _FEWEST = 0.6, 0.4, 10
_ROUNDING = 1e-6  # Of a sum of float32 values.

NamesOf = Callable[[Array], pl.Series]


class Breakdown(NamedTuple):
    """The largest first, by their share of the value or of the number, whichever is greater."""

    hashes: Array
    sums: Array  # (names, 2): the value, and the number of orders or fills
    value: float  # of the whole period
    number: float
    named: float  # the share of the value that has a name
    whole: bool = True  # False if the smaller ones were left out

    @classmethod
    def of(cls, hashes: Array, values: Array, value: float) -> Breakdown:
        """A hash of 0 is no name."""
        hashes, values = hashes.copy(), values.astype(float)
        distinct, sums, shares, named = _totals(hashes, values, hashes.argsort(kind="stable"), value or 1.0)
        order = (-shares).argsort(kind="stable")
        return cls(distinct[order], sums[order], value, len(hashes), named if value else float(len(distinct) > 0))

    @classmethod
    def load(cls, anchor: np.void, by: str) -> Breakdown | None:
        listed, (value, number, named) = anchor[by] > 0, anchor[f"{by}_totals"].tolist()
        sums = anchor[f"{by}_sums"][listed].astype(float)
        return cls(anchor[by][listed], sums, value, number, named, not listed.all()) if value or number else None

    def store(self, anchor: np.void, by: str) -> None:
        count = min(len(self.hashes), ANCHORED)
        anchor[by][:count], anchor[f"{by}_sums"][:count] = self.hashes[:count], self.sums[:count]
        anchor[f"{by}_totals"] = self.value, self.number, self.named

    def sums_of(self, hashes: Array) -> Array:
        """NaN for one that may be among those left out."""
        matches = hashes[:, None] == self.hashes
        return np.where(matches.any(axis=1, keepdims=True) | self.whole, matches @ self.sums, np.nan)

    @property
    def main_share(self) -> float:
        """Of the orders or fills."""
        return float(self.sums[:, 1].max(initial=0) / max(self.number, 1))

    @property
    def is_all_named(self) -> bool:
        return self.named > 1 - _ROUNDING


@compiled
def _totals(hashes: Array, values: Array, order: Array, value: float) -> tuple[Array, Array, Array, float]:
    """The distinct hashes but 0, with their sums and their greater shares; and the share of the value in them all."""
    distinct, sums, shares = np.zeros(len(order), np.uint64), np.zeros((len(order), 2)), np.empty(len(order))
    last, named = -1, 0.0
    for row in order:
        if hashes[row]:
            last += last < 0 or hashes[row] != distinct[last]
            distinct[last], named = hashes[row], named + values[row]
            sums[last, 0] += values[row]
            sums[last, 1] += 1
            shares[last] = max(sums[last, 0] / value, sums[last, 1] / len(order))
    return distinct[: last + 1], sums[: last + 1], shares[: last + 1], named / value


class Gathering(NamedTuple):
    on: str  # counterparty, self or instrument
    name: str
    before: float | None  # Shares of the orders or fills. None if it was not among an anchor's largest.
    after: float


def gathering(on: str, names: NamesOf, before: Breakdown, after: Breakdown) -> Gathering | None:
    """Nothing is said where much of a period names nobody."""
    if after.main_share < _GATHERED or after.sums[:, 1].max() < _FEWEST or min(before.named, after.named) < 0.5:
        return None
    main = after.hashes[[after.sums[:, 1].argmax()]]
    was, now = (period.sums_of(main)[0, 1] / period.number for period in (before, after))
    if now - np.nan_to_num(was) < _RISE:  # One that an anchor left out had at most 2 / ANCHORED.
        return None
    return Gathering(on, names(main).item(), _rounded(was), float(f"{now:.4g}"))


def table(names: NamesOf, before: Breakdown | None, after: Breakdown | None) -> list[dict[str, Any]] | None:
    """The largest of both periods, and then all the rest under no name. None if neither names any."""
    largest = [period.hashes[:most] for period, most in ((after, _SHOWN_AFTER), (before, _SHOWN_BEFORE)) if period]
    shown = np.unique(np.concatenate([np.zeros(0, np.uint64), *largest]))
    if not len(shown):
        return None
    sums = np.hstack([_with_the_rest(before, shown), _with_the_rest(after, shown)])
    order = np.lexsort(-np.nan_to_num(sums[:-1]).T[[1, 0, 3, 2]])
    rows = [*zip(names(shown[order]), sums[order], strict=True), *[(None, sums[-1])] * bool(sums[-1].any())]
    return [
        {
            "name": name,
            "before": _rounded(was),
            "after": _rounded(now),
            "count_before": None if np.isnan(count_was) else int(count_was),
            "count_after": None if np.isnan(count_now) else int(count_now),
        }
        for name, (was, count_was, now, count_now) in rows
    ]


def _with_the_rest(period: Breakdown | None, shown: Array) -> Array:
    if period is None:
        return np.full((len(shown) + 1, 2), np.nan)
    sums = period.sums_of(shown)
    value, number = [period.value, period.number] - sums.sum(axis=0)
    return np.vstack([sums, [0 if value < _ROUNDING * period.value else value, number]])


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else float(f"{value:.4g}")
