"""Kinds of agent, and how each agent behaves at each moment."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.errors import MonitorError
from offline.simulator.scenario import Scenario, on_step


class Traits(NamedTuple):
    """A way of trading: numbers for a kind, or arrays for many flows of orders."""

    rate: Any  # Orders a day, over the scenario's average.
    size: Any  # Median intended size.
    burst: Any  # Mean orders in a burst, which share a side and an instrument.
    burst_gap: Any  # Mean seconds between them.
    passive: Any  # Weight as the counterparty of others' orders.
    # The rest lie between 0 and 1.
    size_spread: Any  # Standard deviation of the log of the size.
    round_lots: Any  # Share of sizes in fives.
    clockwork: Any  # Share of bursts that start on a timer.
    conviction: Any  # Share that follows the agent's current view.
    impatience: Any  # Share that crosses the spread rather than join the longer queue.
    immediate: Any  # Share that takes only the best level, and cancels the rest.
    modified: Any  # Share that was a resting order.
    focus: Any  # Share that goes to the first instrument whatever the others' popularity.


KINDS = {
    "market_maker": Traits(1.5, 4, 1.3, 0.5, 20, 0.4, 0.1, 0, 0, 0.9, 0.2, 0.7, 0.5),
    "sniper": Traits(1.2, 45, 2.5, 0.002, 0.1, 0.5, 0, 0, 0.1, 0.5, 1, 0, 0.2),
    "twap": Traits(1.0, 10, 1, 1, 0.5, 0.08, 0.3, 1, 0.95, 0, 0, 0.05, 0.9),
    "directional": Traits(0.6, 60, 3, 8, 1, 0.7, 0.7, 0, 0.85, 0, 0.1, 0.25, 0.6),
    "arbitrageur": Traits(1.1, 15, 1.8, 0.05, 2, 0.9, 0, 0.1, 0, 0.1, 0.7, 0.05, 0),
    "retail_broker": Traits(0.6, 5, 1.05, 3, 3, 1, 0.5, 0, 0.15, 0, 0, 0.15, 0.1),
}
_NAMES = list(KINDS)
_SCALES = 5  # The traits that are held as logs, so that they blend and vary by ratios.
_TABLE = np.array(list(KINDS.values()), dtype=float)
_TABLE[:, :_SCALES] = np.log(_TABLE[:, :_SCALES])
_MEMBER_SPREAD = np.where(np.arange(_TABLE.shape[1]) < _SCALES, 0.06, 0.015)
_VARIETY = 10  # times that, among small accounts
_LIFE, _LIFE_SPREAD = 170, 0.9  # The median of a small account's aggressive orders, and the spread of their log.
_DAILY_SPREAD = 0.08  # Of the log of an agent's rate, from one day to the next.


class Population:
    """Agents as flows of orders: one each, and a second for each partial change."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        count = scenario.agents
        self.kinds = [_NAMES[agent % len(_NAMES)] for agent in range(count)]
        self._digits = max(2, len(str(count - 1)))
        self.names = [f"A{agent:0{self._digits}}" for agent in range(count)]
        self.owners = list(range(count))
        """The agent behind each name."""
        self.changes = [
            replace(c, day=on_step(c.day), duration=on_step(c.duration), to=c.to or self._another_kind(c.agent, rng))
            for c in scenario.planned_changes(rng)
        ]
        self.routines = {a: self._another_kind(a, rng) for a in scenario.planned_routines(self.changes, rng)}
        quirks = (
            rng.normal(size=(count, _TABLE.shape[1])) * _MEMBER_SPREAD * (_VARIETY if scenario.small_accounts else 1)
        )
        self._usual = _TABLE[np.arange(count) % len(_NAMES)] + quirks
        self._other = self._usual.copy()
        targets = [(c.agent, c.to, c.strength) for c in self.changes] + [(*r, 1.0) for r in self.routines.items()]
        for agent, kind, strength in targets:
            if kind not in KINDS:
                raise MonitorError(f"{kind!r} is not a kind of agent: use one of {', '.join(KINDS)}")
            self._other[agent] += strength * (_TABLE[_NAMES.index(kind)] + quirks[agent] - self._usual[agent])
        self._orders_per_day = np.full(count, float(scenario.orders_per_day))
        for agent, orders in scenario.activity.items():
            self._orders_per_day[agent] = orders / np.exp(self._usual[agent, 0])
        self._mood, self._lives = np.ones(count), np.array([[-np.inf], [np.inf]]).repeat(count, axis=1)
        self.homes = np.zeros(count, int)
        """Each agent's most used instrument."""
        if scenario.small_accounts:
            days = _LIFE * rng.lognormal(0, _LIFE_SPREAD, count) / (self._orders_per_day * np.exp(self._usual[:, 0]))
            born = rng.uniform(0, np.maximum(scenario.days - days, 0))
            self._lives, self.homes = np.array([born, born + days]), rng.integers(scenario.instruments, size=count)
        self._changing = np.array([c.agent for c in self.changes], dtype=int)
        self._change_kinds = np.array([c.kind for c in self.changes], dtype=str)
        self._onsets = np.array([c.day for c in self.changes])
        self._durations = np.array([c.duration for c in self.changes])
        self.agent_of_flow = np.concatenate([np.arange(count), self._changing[self._change_kinds == "partial"]])

    @property
    def most_orders_a_day(self) -> float:
        return float(self._orders_per_day @ np.exp(np.maximum(self._usual[:, 0], self._other[:, 0])))

    def open_account(self, owner: int) -> int:
        """The number of a new name, under which some of that agent's trades can go."""
        self.names.append(f"A{len(self.names):0{self._digits}}")
        self.kinds.append(self.kinds[owner])
        self.owners.append(owner)
        return len(self.names) - 1

    def start_day(self, rng: np.random.Generator) -> None:
        self._mood = rng.lognormal(0, _DAILY_SPREAD, len(self._usual))

    def traits(self, day: float) -> Traits:
        """Each flow's traits at that moment, with `rate` in orders a day."""
        count, partial = len(self._usual), self._change_kinds == "partial"
        since = day - self._onsets
        started = since >= 0
        moved, share = np.zeros(len(self.agent_of_flow)), np.ones(len(self.agent_of_flow))
        moved[self._changing] = np.select(
            [partial, self._change_kinds == "gradual", self._change_kinds == "returning"],
            [0, np.clip(since / np.maximum(self._durations, 1e-9), 0, 1), started & (since < self._durations)],
            started,
        )
        moved[list(self.routines)] = day % 1 >= 0.5
        asleep = (self._change_kinds == "dormant") & ~started & (since >= -self._durations)
        share[self._changing] = np.select([asleep, partial & started], [0, 0.5], 1)
        share[count:] = 0.5 * started[partial]

        values = self._usual[self.agent_of_flow]
        rows = np.flatnonzero(moved)
        values[rows] += moved[rows, None] * (self._other[rows] - self._usual[rows])
        values[count:, 1:] = self._other[self.agent_of_flow[count:], 1:]  # At its usual rate, so half of the orders.
        traits = Traits(*np.exp(values[:, :_SCALES]).T, *np.clip(values[:, _SCALES:], 0, 1).T)
        alive = (self._lives[0] <= day) & (day < self._lives[1])
        scale: Array = share * (self._orders_per_day * self._mood * alive)[self.agent_of_flow]
        return traits._replace(rate=traits.rate * scale, burst=np.maximum(traits.burst, 1))

    def _another_kind(self, agent: int, rng: np.random.Generator) -> str:
        return _NAMES[(agent + int(rng.integers(1, len(_NAMES)))) % len(_NAMES)]
