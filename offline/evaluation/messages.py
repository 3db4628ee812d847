"""How often the evidence from messages alerts on recorded ones, and how many changes planted in them it catches."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np

from monitor.arrays import Array, runs
from monitor.behavior.fills import market_days
from monitor.events import CANCEL, NEW, REJECT, SECOND
from monitor.evidence.activity import MESSAGE
from monitor.evidence.calibration import Calibration
from monitor.evidence.messages.windows import LENGTH
from monitor.settings.config import Config
from offline.watching import message_alarms

CASES = 200
HISTORY = (500, 3000)  # the fewest and the most order events before a change
DEADLINE = 200  # order events of the agent, from the change on

Random = np.random.Generator
Plant = Callable[[Array, Array, Random], Array]
"""From what an agent would have sent and what another did, to what the agent sends instead."""


def loop(own: Array, other: Array, rng: Random) -> Array:
    """Beside its own flow it places an order every 10 ms to 1 s, and cancels each after 1 to 10 ms."""
    placed, life = _repeated(own, NEW, rng), 10 ** rng.uniform(-3, -2)
    cancelled = placed.copy()
    cancelled["time"], cancelled["event"], cancelled["life"] = placed["time"] + round(life * SECOND), CANCEL, life
    return _together(own, placed, cancelled)


def rejects(own: Array, other: Array, rng: Random) -> Array:
    """Beside its own flow it has an order rejected as often."""
    return _together(own, _repeated(own, REJECT, rng))


PLANTS: dict[str, Plant] = {
    "swap": lambda own, other, rng: other,
    "loop": loop,
    "rejects": rejects,
    "nothing": lambda own, other, rng: own,
}


def evaluate_messages(
    messages: Array, calibration: Calibration, days: Collection[int], config: Config
) -> dict[str, Any] | None:
    """Scores `days`, and earlier ones serve as history. None if they have no message."""

    def scored(times: Array) -> Array:
        return np.isin(market_days(times, config.time_zone), list(days))

    is_scored, rng = scored(messages["time"]), np.random.default_rng(0)
    if not is_scored.any():
        return None
    raised, changes = message_alarms(messages, calibration, config), []
    for name, plant in PLANTS.items():
        if cases := list(islice(_cases(messages, is_scored, plant, rng), CASES)):
            hosts, moments, parts = zip(*cases, strict=True)
            planted = np.concatenate(parts)
            planted["slot"] = np.arange(len(parts)).repeat(list(map(len, parts)))
            planted["sequence"] = np.arange(len(planted))
            agents, times = message_alarms(planted, calibration, config)
            caught = 100 * len(set(agents[times >= np.array(moments)[agents]])) / len(cases)
            changes.append({"change": name, "cases": len(cases), "agents": len(set(hosts)), "caught_pct": caught})
    return {
        "events": int(is_scored.sum()),
        "alerts": int(scored(raised.times).sum()),
        "alerted_agents": len(set(raised.agents[scored(raised.times)])),
        "deadline": DEADLINE,
        "changes": changes,
    }


def _cases(messages: Array, is_scored: Array, plant: Plant, rng: Random) -> Iterator[tuple[int, int, Array]]:
    """An agent, a moment, and its events up to the deadline. Each agent is as likely as any other."""
    _, sizes = runs(messages["slot"])
    flows, flags = (np.split(column, np.cumsum(sizes)[:-1]) for column in (messages, is_scored))
    places = [HISTORY[0] + np.flatnonzero(flag[HISTORY[0] : -DEADLINE]) for flag in flags]
    hosts = [agent for agent, own in enumerate(places) if len(own)]
    for _ in range(30 * CASES if len(hosts) > 1 else 0):
        host, donor = rng.choice(hosts, 2, replace=False)
        at = rng.choice(places[host])
        own, moment = flows[host][at:][:DEADLINE], flows[host]["time"][at]
        other = flows[donor][flows[donor]["time"].searchsorted(moment) :][:DEADLINE]
        if len(other) == DEADLINE and other["time"][0] <= own["time"][-1] and flows[host]["time"][at - 1] < moment:
            before = flows[host][max(at - HISTORY[1] + rng.integers(LENGTH), 0) : at]
            yield int(host), int(moment), np.concatenate([before, plant(own, other, rng)[:DEADLINE]], dtype=MESSAGE)


def _repeated(own: Array, event: int, rng: Random) -> Array:
    copies = own[:1].repeat(DEADLINE)
    copies["time"] += (np.arange(DEADLINE) * SECOND * 10 ** rng.uniform(-2, 0)).astype(np.int64)
    copies["event"], copies["life"] = event, np.nan
    return copies


def _together(*parts: Array) -> Array:
    events = np.concatenate(parts)
    return events[np.argsort(events["time"], kind="stable")]
