"""Bounded summaries that can be added to: samples, counts and the market's days."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import local_day

_SHORTEST_DAY = 1000  # Milliseconds; a day with one instant of data still needs a width.


def lot(*columns: str) -> pl.Expr:
    """A random key for each row. The rows with the lowest keys are a random sample, whatever batches they came in."""
    return pl.struct(columns).hash().alias("lot")


def joined(*tables: pl.DataFrame) -> pl.DataFrame:
    """One under another. A table without columns stands for none."""
    return pl.concat(tables, how="diagonal_relaxed", rechunk=True)


def drawn(sample: pl.DataFrame, rows: pl.DataFrame, size: int) -> pl.DataFrame:
    winners = joined(sample, rows.bottom_k(size, by="lot")).bottom_k(size, by="lot")
    return winners.with_columns(pl.selectors.string() + "")  # A copy: a string taken from a batch holds on to it.


def counted(counts: pl.DataFrame, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """`counts` (the keys, and `count`) with these rows counted in."""
    return joined(counts, rows.group_by(keys).agg(count=pl.len().cast(pl.Int64))).group_by(keys).sum()


def fair_shares(wanted: Array, weights: Array, budget: int) -> Array:
    """What each gets of the budget: all that it wants, up to a level times its weight, and at least one."""
    low, high = 0, int(wanted.max(initial=0))
    while low < high:
        level = (low + high + 1) // 2
        low, high = (level, high) if np.minimum(wanted, level * weights).sum() <= budget else (low, level - 1)
    return np.asarray(np.minimum(wanted, np.maximum(1, low * weights)))


class Days:
    """The first and last time seen on each of the market's days."""

    def __init__(self, time_zone: str) -> None:
        self._time_zone = time_zone
        self._table = pl.DataFrame(schema={"day": pl.Date, "first": pl.Int64, "last": pl.Int64})

    def add(self, times: pl.Series) -> None:
        time = pl.col(times.name)
        moments = times.to_frame().select(day=local_day(time, self._time_zone), first=time.dt.epoch("ms"))
        table = joined(self._table, moments.with_columns(last="first"))
        self._table = table.group_by("day").agg(pl.min("first"), pl.max("last")).sort("day")

    @property
    def spans(self) -> Array:
        """(days, 2), in milliseconds."""
        return self._table.select(
            "first", pl.max_horizontal("last", pl.col("first") + _SHORTEST_DAY).alias("last")
        ).to_numpy()
