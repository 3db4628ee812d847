"""The hours in which each agent traded, and the market's clock that follows from them."""

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, ranges, runs
from monitor.behavior.duplicates import NEW
from monitor.behavior.intake import Taken
from monitor.events import SECOND
from monitor.state import State

HOUR = 3600 * SECOND
KEPT_HOURS = 2000  # of each agent
_BUSY_OVER = 200  # hours with a fill, over which the market's usual breadth is taken
_HOURS = np.dtype([("hour", "i4")])  # from 1970


class Presence:
    def __init__(self, state: State) -> None:
        self._log = state.log("presence", _HOURS, of_model=False)

    def add(self, taken: Taken) -> None:
        log, fills, slots = self._log, taken.fills, taken.slots
        last, known = np.zeros(slots[-1] + 1, np.int64), slots[log.end[slots] > log.start[slots]]
        last[known] = log.rows["hour"][log.end[known] - 1]
        if len(rows := np.flatnonzero(_begins_hour(fills.slot, fills.time, taken.verdicts, last))):
            pairs = np.unique(fills.slot[rows].astype(np.int64) << 32 | fills.time[rows] // HOUR)
            log.append(*runs(pairs >> 32), (pairs & 0xFFFFFFFF).astype(np.int32).view(_HOURS))

    def forget_old(self) -> None:
        log = self._log
        log.keep_last(np.flatnonzero(log.end - log.start > KEPT_HOURS), KEPT_HOURS)

    def slots(self) -> Array:
        return np.flatnonzero(self._log.end > self._log.start)

    def read(self, slots: Array, owners: Array) -> pl.DataFrame:
        """`owner` and `hour`, each pair once and in order."""
        start, sizes = self._log.start[slots], (self._log.end - self._log.start)[slots]
        hours = {"owner": owners.astype(np.int32).repeat(sizes), "hour": self._log.rows["hour"][ranges(start, sizes)]}
        return pl.DataFrame(hours).unique().sort("owner", "hour")


@compiled
def _begins_hour(slots: Array, times: Array, verdicts: Array, last: Array) -> Array:
    begins = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if verdicts[i] == NEW and times[i] // HOUR != last[slot]:
            begins[i], last[slot] = True, times[i] // HOUR
    return begins


def trading_hours(hours: pl.Series, before: int | None = None) -> Array:
    """The finished hours in which at least half as many agents traded as in a busy one. `hours` has a row an agent.

    So nights, holidays and gaps in the feed are no trading hours. An hour has finished once two agents have traded in a
    later one, since a single one may have a wrong clock.
    """
    breadth = hours.alias("hour").value_counts(name="agents").sort("hour")
    busy = pl.col("agents").rolling_quantile(0.9, window_size=_BUSY_OVER, min_samples=1)
    now = pl.col("hour").filter(pl.col("agents") > 1).max().clip(upper_bound=before)
    return breadth.filter(2 * pl.col("agents") >= busy, pl.col("hour") < now)["hour"].to_numpy()


def pauses(presence: pl.DataFrame, clock: Array) -> pl.DataFrame:
    """`presence` with the `pause` after each hour, in the trading hours of `clock`, of which `passed` lie before it.

    Of the time up to then, `active` counts its hours, `first` is the first, and `longest` is the longest pause.
    """
    hour, owner = pl.col("hour"), pl.col("owner")
    table = presence.with_columns(
        passed=np.searchsorted(clock, presence["hour"], "right"), resumed=np.searchsorted(clock, presence["hour"])
    )
    ongoing = (owner != owner.shift(-1)).fill_null(True)
    pause = pl.when(ongoing).then(len(clock)).otherwise(pl.col("resumed").shift(-1)) - pl.col("passed")
    return table.with_columns(pause=pause, ongoing=ongoing).with_columns(
        active=hour.cum_count().over(owner),
        first=hour.first().over(owner),
        longest=pl.col("pause").cum_max().shift(fill_value=0).over(owner),
    )
