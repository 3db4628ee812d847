"""How often the detector alerts on recorded data, and how many planted changes it catches, beside two from river."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior.fills import market_days
from monitor.behavior.flow import TAKING
from monitor.evidence import Activity
from monitor.model import Model
from monitor.settings.config import Config
from offline import planting
from offline.evaluation.rivals import RIVALS, Rival, Stream, matched, stream_of
from offline.history import History
from offline.planting import Case, Plant
from offline.tape import Tape
from offline.watching import Alarms, activity_of, alarms, budget_windows, weigh

CASES, AT_ONCE = 200, 100
DEADLINES = (100, 300)  # changed orders


class Trial(NamedTuple):
    plant: Plant
    history: tuple[int, int] = (200, 3000)  # the fewest and the most orders before the change
    aggressive: bool = True  # the role whose orders are counted
    needs_passive: bool = False


TRIALS = {
    "swap": Trial(planting.swap),
    "newcomer": Trial(planting.swap, (100, 100)),
    "size": Trial(planting.size),
    "intruder": Trial(planting.intruder),
    "maker": Trial(planting.maker, aggressive=False, needs_passive=True),
    "pace": Trial(planting.pace),
    "role": Trial(planting.role, needs_passive=True),
    "instruments": Trial(planting.instruments),
    "loop": Trial(planting.loop),
    "nothing": Trial(planting.nothing),
}


def evaluate_detection(
    model: Model,
    history: History,
    days: Collection[int] | None,
    config: Config,
    beside: Mapping[str, Rival] = RIVALS,
    trials: Mapping[str, Trial] = TRIALS,
) -> dict[str, Any]:
    """Scores `days`, or all. Earlier ones still serve as the agents' history.

    `detectors` has a row each for the monitor, at the budget, and for river's two, tuned on these very days to alert no
    more often than it does. A share caught is None where no agent has enough orders for that change.
    """
    assert model.behavior
    behavior, length, rng = model.behavior, config.windows.length, np.random.default_rng(0)
    calibration, threshold = behavior.calibration, behavior.calibration.threshold(config.alerts.budget)

    def scored(times: Array) -> Array:
        return np.ones(len(times), bool) if days is None else np.isin(market_days(times, config.time_zone), list(days))

    def monitor(activity: Activity, agents: int) -> Alarms:
        return alarms(weigh(activity, agents, calibration, config, threshold), agents, calibration.rules)

    tape = replace(history.tape, is_open=scored)
    recorded = activity_of(tape, calibration.encoders)
    untouched = {"monitor": monitor(recorded, tape.agents)}
    rivals: dict[str, Callable[[Stream], Alarms]] = {}
    if beside:
        stream = stream_of(recorded.completed[TAKING], behavior, length)
        for name, rival in beside.items():
            rivals[name] = matched(rival, stream, scored, int(scored(untouched["monitor"].times).sum()))
            untouched[name] = rivals[name](stream)

    delays: dict[str, dict[str, list[Array]]] = {name: {} for name in untouched}
    for change, trial in trials.items():
        if trial.needs_passive and tape.fills["aggressor"].all():
            continue
        planted = planting.cases(tape, trial.plant, trial.aggressive, lambda: trial.history, DEADLINES[0], CASES, rng)  # noqa: B023
        while cases := list(islice(planted, AT_ONCE)):
            activity = activity_of(Tape.of([case.fills for case in cases]), calibration.encoders)
            raised = {"monitor": monitor(activity, len(cases))}
            if rivals:
                changed = stream_of(activity.completed[TAKING], behavior, length)
                raised |= {name: rival(changed) for name, rival in rivals.items()}
            for name, each in raised.items():
                delays[name].setdefault(change, []).append(_delays(each, cases))

    windows = budget_windows(recorded, length, scored)
    all_days = np.unique(history.orders["day"]) if days is None else list(days)
    # The tape may be a sample of the input.
    whole = np.isin(history.orders["day"], all_days).sum() / max(
        scored(recorded.completed[TAKING].rows["time"]).sum(), 1
    )

    def row(name: str) -> dict[str, Any]:
        count = int(scored(untouched[name].times).sum())
        rate = count / max(windows, 1)
        return {
            "name": name,
            "alerts": count,
            "alerts_per_1000": 1000 * rate,
            "alerts_a_day": count * whole / max(len(all_days), 1),
            "changes": [{"change": change, **_caught(np.hstack(parts))} for change, parts in delays[name].items()],
        }

    return {
        "budget": config.alerts.budget,
        "threshold": threshold,
        "windows": windows,
        "evidence": list(calibration.judges),
        "detectors": list(map(row, untouched)),
    }


def _delays(raised: Alarms, cases: list[Case]) -> Array:
    """(2, cases): the changed orders up to each one's first alert, or infinity; and how many it has in all."""
    delays = np.array([np.full(len(cases), np.inf), [len(case.changed) for case in cases]])
    for agent, time in zip(*raised, strict=True):
        case = cases[agent]
        if case.moment <= time <= case.changed.max(initial=0):
            delays[0, agent] = min(delays[0, agent], np.searchsorted(case.changed, time) + 1)
    return delays


def _caught(delays: Array) -> dict[str, Any]:
    """Each share is of the cases that have so many changed orders."""
    delay, orders = delays
    shares = {
        f"within_{deadline}_pct": 100 * float((delay[long] <= deadline).mean()) if long.any() else None
        for deadline in DEADLINES
        for long in [orders >= deadline]
    }
    return {"cases": len(delay), **shares}
