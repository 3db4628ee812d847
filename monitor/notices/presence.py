"""The hours in which each agent traded, and the market's clock that follows from them."""

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, ranges, read_only, runs
from monitor.behavior.duplicates import NEW
from monitor.behavior.intake import Taken
from monitor.events import SECOND
from monitor.state import State

HOUR = 3600 * SECOND
KEPT_HOURS = 2000  # of each agent
_BUSY_OVER = 200  # hours with a fill, over which the market's usual breadth is taken
_HOURS = np.dtype([("hour", "i4")])  # from 1970
_PAUSE = np.dtype(
    [*((name, "i8") for name in ("owner", "hour", "passed", "pause", "active", "first", "longest")), ("ongoing", "?")]
)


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
        pairs = (owners.astype(np.int64) << 32).repeat(sizes)
        pairs |= self._log.rows["hour"][ranges(start, sizes)]
        pairs.sort()
        distinct = np.ones(len(pairs), bool)
        distinct[1:] = pairs[1:] != pairs[:-1]
        return pl.DataFrame(
            {"owner": (pairs >> 32).astype(np.int32)[distinct], "hour": pairs.astype(np.int32)[distinct]}
        )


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
    """The rows of `presence` that are an owner's last (`ongoing`), or that its longest `pause` so far follows.

    A pause is in the trading hours of `clock`, of which `passed` lie before it. Of the time up to then, `active` counts
    the owner's hours, `first` is the first, and `longest` is the longest pause.
    """
    owners, hours = (read_only(presence[name].to_numpy()) for name in ("owner", "hour"))
    found = np.empty(_follow(owners, hours, read_only(clock), np.empty(0, _PAUSE)), _PAUSE)
    _follow(owners, hours, read_only(clock), found)
    return pl.DataFrame({name: found[name] for name in _PAUSE.names or ()})


@compiled
def _follow(owners: Array, hours: Array, clock: Array, found: Array) -> int:
    """Returns the number of rows, and fills `found` if that has room."""
    count = began = longest = 0
    for i, hour in enumerate(hours):
        ongoing = i + 1 == len(hours) or owners[i + 1] != owners[i]
        if not ongoing and hours[i + 1] - hour - 1 <= longest:
            continue
        passed = int(np.searchsorted(clock, hour, "right"))
        pause = (len(clock) if ongoing else int(np.searchsorted(clock, hours[i + 1]))) - passed
        if ongoing or pause > longest:
            if count < len(found):
                row = found[count]
                row.owner, row.hour, row.passed, row.pause, row.ongoing = owners[i], hour, passed, pause, ongoing
                row.active, row.first, row.longest = i + 1 - began, hours[began], longest
            count += 1
            began, longest = (i + 1, 0) if ongoing else (began, pause)
    return count
