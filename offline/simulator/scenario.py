"""What a simulation holds, and its calendar. Moments are in trading days: 7.5 is noon of the eighth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from monitor.errors import MonitorError
from monitor.events import DAY, SECOND

ChangeKind = Literal["abrupt", "partial", "returning", "gradual", "dormant"]
IncidentKind = Literal[
    "counterparty", "self", "instrument", "silence", "successor", "second_account", "liquidation", "loss", "crash"
]
FaultKind = Literal["loop", "rejects", "stale"]
GATHERINGS = ("counterparty", "self", "instrument")

FIRST_OPEN = 1_736_150_400 * SECOND  # Monday 2025-01-06, 08:00 UTC.
SESSION = 8 * 3600 * SECOND
STEPS_A_DAY = 16  # Behaviour changes on the half hour.


@dataclass(frozen=True)
class Change:
    """From `day` on, agent number `agent` behaves like the kind `to`.

    abrupt: at once. partial: half of its orders do. returning: for `duration` days, then as before.
    gradual: its traits slide there over `duration` days. dormant: after a silence of `duration` days.
    """

    agent: int
    kind: ChangeKind
    day: float
    duration: float = 1.0
    to: str | None = None
    """Without it, a kind other than its own, picked by the seed."""
    strength: float = 1.0
    """How far its traits move towards that kind's, from 0 to 1."""


@dataclass(frozen=True)
class Incident:
    """What befalls agent number `agent` from `day` on. A crash needs no agent.

    counterparty, self, instrument: its orders grow, and gather on the agent `other`, on itself, or on one instrument.
    silence: it stops. successor: it goes on under a new name. second_account: half of its orders do.
    liquidation: it is sold out. crash: most agents are. loss: it loses on every fill until that day's close.
    """

    kind: IncidentKind
    day: float
    agent: int | None = None
    other: int | None = None

    @property
    def opens_an_account(self) -> bool:
        return self.kind in ("successor", "second_account")


@dataclass(frozen=True)
class Fault:
    """At `day`, the messages of agent number `agent` go wrong. Without one, those of the account that never trades.

    loop: it places and cancels orders in a burst. rejects: a burst is rejected. stale: it stops refreshing its quotes.
    """

    kind: FaultKind
    day: float
    agent: int | None = None


@dataclass(frozen=True)
class Scenario:
    agents: int = 30
    days: int = 10
    seed: int = 0
    instruments: int = 3
    orders_per_day: float = 1000
    """Of an average agent. Kinds range from 0.6 to 1.5 times that."""
    activity: Mapping[int, float] = field(default_factory=dict)
    """Orders a day of particular agents, by number."""
    changes: Sequence[Change] | None = None
    """Without it, one agent in five changes in the last 40% of the days. Empty for no change at all."""
    routines: Sequence[int] | None = None
    """Agents that act as another kind every afternoon. Without it, one in fifteen."""
    incidents: Sequence[Incident] | Literal["all"] = ()
    """With "all", one of each kind, among the agents that have no change or routine."""
    order_events: bool = False
    """Agents also send new orders, amendments and cancellations, and get rejects. The fills stay the same."""
    faults: Sequence[Fault] | None = None
    """With order events. Without it, one of each kind, and a loop of the account that never trades."""
    shock_day: float | None = None
    """From then on every spread and queue is doubled, and the agents carry on."""
    levels: int = 10
    small_accounts: bool = False
    """Agents live for a few hundred orders, in a few instruments each, and differ more within a kind. Instruments'
    prices span eight powers of ten. No change or routine is planted unless it is listed."""

    def __post_init__(self) -> None:
        if min(self.agents, self.days, self.instruments, self.levels) < 1 or not self.orders_per_day > 0:
            raise MonitorError("a simulation needs at least one agent, day, instrument, level and order a day")
        changing = [change.agent for change in self.changes or ()] + list(self.routines or ())
        if len(set(changing)) < len(changing):
            raise MonitorError("an agent can have one change or one routine, not more")
        incidents = () if self.incidents == "all" else self.incidents
        involved = [agent for each in incidents for agent in (each.agent, each.other) if agent is not None]
        involved += [fault.agent for fault in self.faults or () if fault.agent is not None]
        if any(not 0 <= agent < self.agents for agent in [*changing, *self.activity, *involved]):
            raise MonitorError(f"agents are numbered from 0 to {self.agents - 1}")
        for change in self.changes or ():
            if change.kind not in get_args(ChangeKind) or not 0 <= change.day < self.days:
                kinds = ", ".join(get_args(ChangeKind))
                raise MonitorError(f"{change}: a change is one of {kinds}, on a day from 0 to under {self.days}")
        for incident in incidents:
            if incident.kind not in get_args(IncidentKind) or not 0 <= on_step(incident.day) < self.days:
                kinds = ", ".join(get_args(IncidentKind))
                raise MonitorError(f"{incident}: an incident is one of {kinds}, on a day from 0 to under {self.days}")
            needed = incident.kind != "crash", incident.kind == "counterparty"
            if (incident.agent is not None, incident.other is not None) != needed:
                raise MonitorError(f"{incident}: all but a crash have an agent, and only a counterparty has another")
        for fault in self.faults or ():
            if not (self.order_events and fault.kind in get_args(FaultKind) and 0 <= on_step(fault.day) < self.days):
                kinds = f"needs order events, and is one of {', '.join(get_args(FaultKind))}"
                raise MonitorError(f"{fault}: a fault {kinds}, on a day from 0 to under {self.days}")

    @property
    def calm_days(self) -> float:
        """The days before any default change: whole days, unless there is only one."""
        return min(math.ceil(0.6 * self.days), max(self.days - 1, 0.5))

    def planned_changes(self, rng: np.random.Generator) -> Sequence[Change]:
        if self.changes is not None or self.small_accounts:
            return self.changes or ()
        free = np.setdiff1d(np.arange(self.agents), np.array(self.routines or (), dtype=int))
        kinds, span = get_args(ChangeKind), self.days - self.calm_days
        return [
            Change(int(agent), kinds[i % len(kinds)], self.calm_days + span * rng.uniform(0.25, 0.4), span / 4)
            for i, agent in enumerate(rng.permutation(free)[: math.ceil(self.agents / 5)])
        ]

    def planned_routines(self, changes: Sequence[Change], rng: np.random.Generator) -> Sequence[int]:
        if self.routines is not None or self.small_accounts:
            return self.routines or ()
        free = np.setdiff1d(np.arange(self.agents), [change.agent for change in changes])
        return sorted(rng.permutation(free)[: self.agents // 15].tolist())

    def planned_incidents(self, busy: Sequence[int], rng: np.random.Generator) -> Sequence[Incident]:
        if self.incidents != "all":
            return self.incidents
        free = rng.permutation(np.setdiff1d(np.arange(self.agents), np.array(busy, dtype=int))).tolist()
        kinds, span = get_args(IncidentKind), self.days - self.calm_days
        if len(free) <= len(kinds) + 1 or self.instruments < 2:
            raise MonitorError(f"incidents need two instruments, and {len(kinds) + 2} agents without a planted change")
        starts = {"crash": 0.6}  # Later, or the lone liquidation would be taken for a part of it.
        return [
            Incident(
                kind,
                day=0
                if kind == "second_account"
                else self.calm_days + span * (starts.get(kind, 0.1) + rng.random() / 10),
                agent=None if kind == "crash" else free.pop(),
                other=free.pop() if kind == "counterparty" else None,
            )
            for kind in kinds
        ]

    def planned_faults(self, busy: Sequence[int], kinds: Sequence[str], rng: np.random.Generator) -> Sequence[Fault]:
        """A small market may lack the agents for some."""
        if self.faults is not None or self.small_accounts:
            return self.faults or ()
        free = rng.permutation(np.setdiff1d(np.arange(self.agents), np.array(busy, dtype=int))).tolist()
        makers, others = ([a for a in free if (kinds[a] == "market_maker") == wanted] for wanted in (True, False))
        victims: list[tuple[FaultKind, list[int | None]]]
        victims = [("loop", [None, *others[:1]]), ("rejects", others[1:2]), ("stale", makers[:1])]
        return [
            Fault(kind, self.calm_days + (self.days - self.calm_days) * rng.uniform(0.1, 0.8), agent)
            for kind, agents in victims
            for agent in agents
        ]


def on_step(day: float) -> float:
    """The nearest half hour."""
    return round(day * STEPS_A_DAY) / STEPS_A_DAY


def time_of(day: float) -> int:
    """Nanoseconds, UTC. Sessions last from 08:00 to 16:00, Monday to Friday."""
    whole = math.floor(day)
    return FIRST_OPEN + (whole // 5 * 7 + whole % 5) * DAY + round((day - whole) * SESSION)
