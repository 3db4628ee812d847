"""Rejected fills that fall on one side, agent or day. What is left of such input is no fair sample of it."""

import math

import polars as pl

from monitor.events import BUY, SELL, Batch, local_day

_SAMPLED_ROWS = 4000
_MOST_WAITING = 16
_FEWEST, _TIMES_THE_REST = 3, 5
_SURPRISE = 5.0  # Chance gives such a skew in under one input of e to this power.
_GROUPS = ("side", "agent", "day")
_COUNTS = pl.Schema({"side": pl.Int8, "agent": pl.String, "day": pl.Date, "rows": pl.Float64, "lost": pl.Float64})


class Skews:
    """Until a row is rejected, large batches are only sampled, so that clean input costs next to nothing."""

    def __init__(self, time_zone: str) -> None:
        self._time_zone, self._counts = time_zone, _COUNTS.to_frame()
        self._waiting: list[tuple[pl.DataFrame, float, int]] = []  # fills, the rows that each stands for, if lost
        self._any_lost = False

    def add(self, batch: Batch) -> None:
        if batch.lost is not None:
            self._any_lost = True
            self._waiting.append((batch.lost["side", "agent", "time"], 1, 1))
        if len(fills := batch.events):
            step = 1 if self._any_lost else len(fills) // _SAMPLED_ROWS | 1
            self._waiting.append((fills["side", "agent", "time"].gather_every(step), step, 0))
        if len(self._waiting) >= _MOST_WAITING or sum(len(each) for each, *_ in self._waiting) > 50 * _SAMPLED_ROWS:
            self._count()

    def warnings(self) -> list[str]:
        if not self._any_lost:
            return []
        self._count()
        found = [_one_sided(self._counts), *(_worst(self._counts, group) for group in _GROUPS)]
        return list(filter(None, found))

    def _count(self) -> None:
        day = local_day(pl.col("time"), self._time_zone)
        parts = [
            fills.lazy().select("side", "agent", day=day, rows=pl.lit(float(rows)), lost=pl.lit(float(lost)))
            for fills, rows, lost in self._waiting
        ]
        self._counts, self._waiting = pl.concat([self._counts.lazy(), *parts]).group_by(_GROUPS).sum().collect(), []


def _one_sided(counts: pl.DataFrame) -> str | None:
    """A row whose side is an unknown word counts for neither side, but what is left shows which one it was."""
    unknown = counts.filter(pl.col("side").is_null())["lost"].sum()
    buys, sells = (counts.filter(side=side)["rows"].sum() for side in (BUY, SELL))
    fewer, more = sorted([float(buys), float(sells)])
    if unknown < _FEWEST or float(unknown) <= _TIMES_THE_REST * fewer or more <= _TIMES_THE_REST * fewer:
        return None
    return (
        f"rejects may fall on one side far more than on the other: {unknown:,.0f} rejected rows have no known side, "
        f"and {more / (more + fewer):.0%} of the others are {'buys' if buys > sells else 'sells'}"
    )


def _worst(counts: pl.DataFrame, group: str) -> str | None:
    groups = counts.drop_nulls(group).group_by(group).agg(pl.sum("rows", "lost"))
    rows, lost = pl.col("rows"), pl.col("lost")
    other_rows, other_lost = rows.sum() - rows, lost.sum() - lost
    share, usual = lost / rows, (other_lost + 0.5) / (other_rows + 1)
    # Chernoff's bound on the chance of so many rejects, had the group the others' rate.
    surprise = lost * (share / usual).log() + ((rows - lost) * ((1 - share) / (1 - usual)).log()).fill_nan(0)
    skewed = groups.with_columns(share=share, others=other_lost / other_rows, surprise=surprise).filter(
        lost >= _FEWEST,
        other_rows > 0,
        pl.col("share") > _TIMES_THE_REST * pl.col("others"),
        pl.col("surprise") > _SURPRISE + math.log(len(groups) or 1),
    )
    if skewed.is_empty():
        return None
    worst = skewed.sort("lost", group, descending=[True, False]).row(0, named=True)
    whose = {"side": "buys" if worst[group] == BUY else "sells", "agent": f"fills of agent {worst[group]!r}"}
    return (
        f"rejects fall on one {group} far more than on the rest: {worst['lost']:,.0f} "
        f"{whose.get(group, f'fills of {worst[group]}')} were rejected, about {worst['share']:.0%} of them against "
        f"{worst['others']:.0%} of the others" + (f"; so were those of {len(skewed) - 1:,} more" * (len(skewed) > 1))
    )
