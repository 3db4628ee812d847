"""Exact counts of each agent's order events in each instrument and day, and their order-to-trade ratios (RTS 9)."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, copy_into, inlined, ranges, runs
from monitor.behavior.fills import Fills
from monitor.behavior.intake import Taken
from monitor.behavior.open_orders import Followed
from monitor.behavior.unmarked import Held
from monitor.events import AMEND, CANCEL, FILL, NEW, REJECT
from monitor.settings.notices import RatioSettings
from monitor.state import State
from monitor.state.journal import LINKS, compact, enter, find, is_full, key_of, latest

OPEN_DAYS = 7  # An agent's latest days, to which a late event can still be added.
_COUNTS = {"new": NEW, "amends": AMEND, "cancels": CANCEL, "rejects": REJECT, "fills": FILL}
_KEY = ("day", "agent", "instrument")
ACTIVITY = pl.Schema(
    {
        "agent": pl.String(),
        "instrument": pl.String(),
        "day": pl.Date(),  # in the market's time zone
        **dict.fromkeys(_COUNTS, pl.Int64()),
        "order_to_trade": pl.Float64(),  # null without a fill, as is the one by volume
        "order_volume": pl.Float64(),
        "fill_volume": pl.Float64(),
        "order_to_trade_by_volume": pl.Float64(),
        "without_volume": pl.Int64(),  # messages whose quantity is not known, which `order_volume` lacks
    }
)
NO_ACTIVITY = ACTIVITY.to_frame()
ORDERS = pl.col("new") + 2 * pl.col("amends") + pl.col("cancels")

_SESSION = np.dtype(
    [
        *LINKS,
        ("instrument", "u8"),
        ("began", "i8"),
        ("counts", "i8", len(_COUNTS)),  # by event
        *((name, "f8") for name in ("order_volume", "fill_volume")),
        ("without_volume", "i8"),
        ("day", "i4"),
        ("report", "i4"),  # the number of the agent's report that its last change belongs in
        ("passed", "?"),  # the limit
    ]
)
_AGENT = np.dtype(
    [
        ("heads", "u4", 64),
        ("limit", "i4"),
        ("days", "i4", OPEN_DAYS),  # in the order in which they began
        ("closed_until", "i4"),
        ("report", "i4"),  # the number of its next one
        ("changed", "?"),
    ]
)


class Counted(NamedTuple):
    uncounted: int
    """Events of a day that is no longer open."""
    rows: Array
    """Those of the batch that took a session past its limit."""
    sessions: Array
    """As each stood then."""


class Sessions:
    def __init__(self, state: State, settings: RatioSettings, names: Callable[[Array], pl.Series]) -> None:
        self._state, self._names = state, names
        self._sessions = state.log("sessions", _SESSION, of_model=False)
        self._agents = state.log("session_index", _AGENT, of_model=False)
        fewest = settings.fewest_orders if settings.enabled else np.inf
        self._limits = float(fewest), settings.limit or np.inf, settings.volume_limit or np.inf

    def add(self, taken: Taken) -> Counted:
        assert taken.followed
        log, agents, fills, rows = self._sessions, self._agents, taken.fills, taken.followed.rows
        slots, sizes = runs(fills.slot[rows])
        agents.only_row(slots)
        if len((held := taken.followed.held).slots):
            log.reserve(held.slots, held.sizes)
            _take_over(held, agents.rows, agents.start, log.rows, log.start, log.end)
        # Many events change few sessions, so room for all that they could begin would mostly be wasted.
        log.reserve(slots, np.minimum(sizes, len(self._state.instruments) * (1 + int(np.ptp(fills.day)))))
        at, found = np.empty(len(rows), np.int64), np.empty(len(rows), _SESSION)
        journal = log.rows, log.start, log.end, log.saved_end
        uncounted, passed = _count(fills, taken.followed, self._limits, at, found, agents.rows, agents.start, *journal)
        return Counted(uncounted, at[:passed], found[:passed])

    def report(self) -> pl.DataFrame:
        """The totals of the sessions that have changed since the last report."""
        log, agents = self._sessions, self._agents
        slots = np.flatnonzero(agents.end > agents.start)
        slots = slots[agents.rows["changed"][agents.start[slots]]]
        if not len(slots):
            return NO_ACTIVITY
        at, sizes = agents.only_row(slots), (log.end - log.start)[slots]
        positions = ranges(log.start[slots], sizes)
        changed = log.rows["report"][positions] == agents.rows["report"][at].repeat(sizes)
        agents.rows["report"][at] += 1
        agents.rows["changed"][at] = False
        return last_totals([self.table(slots.repeat(sizes)[changed], log.rows.take(positions[changed]))])

    def table(self, slots: Array, sessions: Array) -> pl.DataFrame:
        """As ACTIVITY."""
        columns = {
            "agent": self._names(slots),
            "instrument": self._state.instrument_names(sessions["instrument"]),
            **{name: sessions["counts"][:, event] for name, event in _COUNTS.items()},
            **{name: sessions[name] for name in ("day", "order_volume", "fill_volume", "without_volume")},
        }
        traded = pl.when(pl.col("fills") > 0)
        ratios = {
            "order_to_trade": traded.then(ORDERS / pl.col("fills") - 1),
            "order_to_trade_by_volume": traded.then(pl.col("order_volume") / pl.col("fill_volume") - 1),
        }
        return pl.DataFrame(columns).with_columns(pl.col("day").cast(pl.Date), **ratios).select(ACTIVITY.names())


def last_totals(reports: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A row a session, from reports in the order in which they were made."""
    return pl.concat(reports).unique(_KEY, keep="last").sort(_KEY)


@compiled
def _take_over(held: Held, agents: Array, agent_at: Array, sessions: Array, start: Array, end: Array) -> None:
    """An agent's first sessions are those of its fills that were held."""
    blank, done = np.zeros(1, sessions.dtype), 0
    for k, slot in enumerate(held.slots):
        agent, own = agents[agent_at[slot]], sessions[start[slot] :]
        for total in held.totals[done : done + held.sizes[k]]:
            _open(agent, total.day)
            key = key_of(np.uint64(total.day), total.instrument)
            link = find(own, agent, key)
            if not link:
                end[slot] += 1
                link = end[slot] - start[slot]
                own[link - 1] = blank[0]
                enter(own, agent, link - 1, key, 0)
            session = own[link - 1]
            session.instrument, session.day = total.instrument, total.day
            session.counts[FILL] += total.fills
            session.fill_volume += total.volume
        done += held.sizes[k]


@compiled
def _count(
    fills: Fills,
    followed: Followed,
    limits: tuple[float, float, float],
    passed_at: Array,
    passed: Array,
    agents: Array,
    agent_at: Array,
    sessions: Array,
    start: Array,
    end: Array,
    saved_end: Array,
) -> tuple[int, int]:
    blank, uncounted, found = np.zeros(1, sessions.dtype), 0, 0
    for k, i in enumerate(followed.rows):
        slot, day, event, volume = fills.slot[i], fills.day[i], followed.event[k], followed.volume[k]
        agent, own, size = agents[agent_at[slot]], sessions[start[slot] :], end[slot] - start[slot]
        if day != agent.days[-1] and not _open(agent, day):
            uncounted += 1
            continue
        key = key_of(np.uint64(day), fills.instrument[i])
        link = find(own, agent, key)
        if start[slot] + link <= saved_end[slot] or not link:  # Until it is saved, a row is changed in place.
            if is_full(agent, size):
                size, saved_end[slot] = compact(own, agent, _worth_keeping(own[:size], agent)), start[slot]
                link = find(own, agent, key)
            blank[0].instrument, blank[0].day = fills.instrument[i], day
            own[size] = own[link - 1] if link else blank[0]
            enter(own, agent, size, key, link)
            link, end[slot] = size + 1, start[slot] + size + 1
        session = own[link - 1]
        session.began, session.report, agent.changed = session.began or fills.time[i], agent.report, True
        session.counts[event] += 1
        if event == FILL:
            session.fill_volume += volume
        elif event != REJECT and np.isnan(volume):
            session.without_volume += 1
        elif event != REJECT:
            session.order_volume += volume
        if not session.passed and _is_past(session, limits):
            session.passed = True
            passed_at[found], passed[found] = i, session
            found += 1
    return uncounted, found


@inlined
def _is_past(session: Any, limits: tuple[float, float, float]) -> bool:
    """Without a fill there is no ratio, so the orders are set against one fill by number, and none by volume."""
    (fewest, by_number, by_volume), counts = limits, session.counts
    orders = counts[NEW] + 2 * counts[AMEND] + counts[CANCEL]
    ratios = orders / max(counts[FILL], 1) - 1, session.order_volume / session.fill_volume - 1
    return bool(orders >= fewest and (ratios[0] > by_number or ratios[1] > by_volume))


@compiled
def _open(agent: Any, day: int) -> bool:
    """Begin the day unless it is open or closed. Closing a day that is dated far ahead closes none that is to come."""
    days = agent.days
    if (days == day).any():
        return True
    if day <= agent.closed_until:
        return False
    closing = days[0]  # Or their median, if that is earlier. `np.median` takes seconds to compile.
    for other in days:
        if (days <= other).sum() > OPEN_DAYS // 2:
            closing = min(closing, other)
    agent.closed_until = max(agent.closed_until, closing)
    copy_into(days, days[1:])
    days[-1] = day
    return True


@compiled
def _worth_keeping(sessions: Array, agent: Any) -> Array:
    kept = latest(sessions)
    for at, session in enumerate(sessions):
        kept[at] &= session.report == agent.report or (agent.days == session.day).any()
    return kept
