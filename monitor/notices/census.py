"""All agents' profiles and hours together, and what only they can show: look-alikes, silences and successors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis.linking import Linking, look_alikes
from monitor.arrays import Array
from monitor.behavior.intake import agent_names
from monitor.behavior.profiles import Profiler, Profiles
from monitor.events import DAY, iso
from monitor.evidence.comparison import FEWEST_ORDERS
from monitor.notices.presence import Presence, pauses, trading_hours
from monitor.notices.schema import NOTICES
from monitor.notices.silences import silences
from monitor.notices.successors import successors
from monitor.notices.writer import Notice
from monitor.settings.config import Config
from monitor.state import State

_LATE = 7 * DAY  # How long before the last survey a silence may have ended, and still be news.


class Census(NamedTuple):
    agents: pl.Series
    presence: pl.DataFrame  # as `Presence.read` gives it, with an index into `agents` as the owner
    linked: pl.Series  # the agents with enough orders to compare
    profiles: Profiles  # theirs
    last_times: Array  # of each slot's last fill

    @classmethod
    def joined(cls, parts: Sequence[Census]) -> Census:
        """Of several engines: what one engine with all of their agents would give.

        An agent that has changed partitions is in two. It has the hours of both, and the profile with more orders.
        """
        if len(parts) == 1:
            return parts[0]
        names, presences, linked, profiles, times = zip(*parts, strict=True)
        agents, compared = pl.concat(names).unique().sort(), pl.concat(linked)
        presence = pl.concat(
            hours.with_columns(owner=agents.search_sorted(own).cast(pl.Int32).gather(hours["owner"]))
            for own, hours in zip(names, presences, strict=True)
        ).sort("owner", maintain_order=True)
        if len(agents) < sum(map(len, names)):
            presence = presence.unique().sort("owner", "hour")
        joined = Profiles(*map(np.concatenate, zip(*profiles, strict=True)))
        rows = pl.DataFrame({"agent": compared, "orders": joined.orders}).with_row_index()
        rows = rows.sort("agent", "orders").unique("agent", keep="last", maintain_order=True)
        return cls(agents, presence, rows["agent"], joined.of(rows["index"].to_numpy()), np.concatenate(times))

    @property
    def now(self) -> int:
        """The time of the latest fill, but for one whose clock is far ahead of all others."""
        times = np.sort(np.append(self.last_times, [0, 0]))
        return int(times[-2] if times[-1] - DAY > times[-2] > 0 else times[-1])


class Records:
    """The tables of an engine's state that a census is taken from."""

    def __init__(self, state: State, of_model: bool = True) -> None:
        self._state, self.profiler, self.presence = state, Profiler(state, of_model), Presence(state)

    def census(self, last_times: Array, per_instrument: bool) -> Census:
        slots = self.presence.slots()
        names = agent_names(self._state, slots, per_instrument)
        agents, owners = names.unique().sort(), names.rank("dense").to_numpy().astype(np.int64) - 1
        profiles = self.profiler.read(slots, owners)
        enough: Array = (profiles.orders >= FEWEST_ORDERS) | profiles.sums[:, 0].any(axis=1)
        return Census(agents, self.presence.read(slots, owners), agents.filter(enough), profiles.of(enough), last_times)


@dataclass(frozen=True)
class Told:
    """What is known before a survey."""

    ids: Collection[str] = ()  # of notices
    until: int = 0  # the market's time at the last survey
    escalated: Mapping[str, int] = field(default_factory=dict)  # when each of these agents' cases began

    def news(self, notices: Iterable[Notice]) -> list[Notice]:
        """As old hours are forgotten, an old pause may come to look long, so what is long past is no news."""
        known, since = set(self.ids), iso(max(self.until - _LATE, 0))
        return [notice for notice in notices if notice["id"] not in known and notice["time"] > since]


class Survey(NamedTuple):
    look_alikes: pl.DataFrame
    notices: pl.DataFrame
    """New silences and successors."""


def survey(census: Census, linking: Linking, config: Config, told: Told, before: int | None = None) -> Survey:
    """Hours from `before` on are left out, as some agents' fills of those are still unread."""
    links, settings = look_alikes(census.linked, census.profiles, linking), config.notices
    clock = trading_hours(census.presence["hour"], before)
    paused = pauses(census.presence, clock)
    notices = list(silences(census.agents, paused, clock, config)) if settings.silence.enabled else []
    if settings.successor.enabled:
        lives = paused.filter("ongoing").with_columns(agent=census.agents)
        notices += successors(lives, links, told.escalated, census.now, config)
    return Survey(links.sort("agent", "rank"), pl.DataFrame(told.news(notices), NOTICES).sort("time", "agent"))
