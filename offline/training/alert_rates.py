"""Sharing the alert budget among the kinds of evidence, and the alert rate to expect at each threshold.

Agents score far lower on days that were learned from than on new ones. So alerts are counted by cross-validation: a
judge is trained on half of the days and run on the others, and then the other way round.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior.flow import ROLES, TAKING
from monitor.evidence import Activity
from monitor.evidence.calibration import USUAL_BUDGET, Calibration
from monitor.evidence.judge import Judge
from monitor.evidence.taking import Taking
from monitor.settings.config import Config
from offline.tape import Tape
from offline.watching import PASSIVE_WINDOW, alarms, budget_windows, kinds_of_evidence, message_alarms, weigh

THRESHOLDS = np.geomspace(1.5, 30, 44)  # nats, in steps of 7%
ENOUGH_ALERTS = 20  # with fewer, a count is too noisy to use, and the tail is extended by a power law
# Real agents drift and change roles all the time. Those must not use up the budget, and so hide all other changes.
MINOR_SHARE = 0.08
MESSAGE_STEPS = np.geomspace(1, 1.5, 7)  # times the default threshold. Higher, real loops would go unseen.
_NEVER = 1e9


class Fold(NamedTuple):
    """Judges that have learned from the tape's open times."""

    tape: Tape
    judges: dict[str, Judge]


def with_budget(
    whole: Calibration, plain: dict[str, float], recorded: Activity, folds: Sequence[Fold], config: Config
) -> Calibration:
    """It gains its rates, and drift and the minor kinds are held to their share of the budget.

    Where changes stand far above all noise, the budget would buy only false alerts. So the threshold is at least the
    `plain` evidence of taking, and a minor kind needs its own. `recorded` is the whole tape.
    """
    rules, tape = whole.rules, folds[0].tape
    windows = max(budget_windows(recorded, config.windows.length, lambda times: np.ones(len(times), bool)), 1)
    minor_alerts = int(MINOR_SHARE * USUAL_BUDGET * windows / 1000)
    undrifting = replace(whole, rules=rules._replace(drift_distance=_NEVER))

    def held_out(kinds: Collection[str], threshold: float) -> Array:
        """The alerts at each of THRESHOLDS. `threshold` is about the one to be found, and decides regimes."""
        counts = np.zeros(len(THRESHOLDS))
        for part, judges in folds:
            detector = replace(undrifting, judges={kind: judges[kind] for kind in kinds if kind in judges})
            scores = weigh(recorded, tape.agents, detector, config, threshold)
            for place, other in enumerate(THRESHOLDS):
                times = alarms(scores, tape.agents, rules, threshold / other).times
                if not len(times):
                    break
                counts[place] += np.count_nonzero(~part.is_open(times))
        # At very low thresholds agents are hardly ever calm, and so alert less. That must not look like a low rate.
        return np.maximum.accumulate(counts[::-1])[::-1]

    counts = held_out(ROLES, rules.least_threshold)
    # A few days do not show how far agents move from week to week.
    margin = float(np.interp(len(np.unique(tape.fills["day"])), [2, 5], [1.25, 1.03]))
    rated = replace(
        whole,
        thresholds=(THRESHOLDS * margin).tolist(),
        rates=(1000 * (1 + MINOR_SHARE) * with_smooth_tail(counts) / windows).tolist(),
        held_out_rates=(1000 * np.interp(THRESHOLDS * margin, THRESHOLDS, counts) / windows).tolist(),
        held_out_windows=windows,
    )
    furthest = np.sort(
        np.append(_furthest_drifts(undrifting, recorded, tape.agents, config), np.zeros(minor_alerts + 1))
    )
    drift_distance = margin**2 * max(rules.drift_distance, 1.4 * float(furthest[-1 - minor_alerts]))
    rated = replace(
        rated,
        rules=rules._replace(least_threshold=max(rules.least_threshold, plain[TAKING]), drift_distance=drift_distance),
    )
    threshold, judges = rated.threshold(USUAL_BUDGET), dict(rated.judges)
    for kind in judges.keys() - ROLES:
        needed = THRESHOLDS[np.count_nonzero(held_out([kind], threshold)[:-1] > minor_alerts)]
        judges[kind] = judges[kind].scaled(less=max(needed, plain[kind], threshold) - threshold)
    return replace(rated, judges=judges)


def with_message_threshold(calibration: Calibration, messages: Array, config: Config) -> Calibration:
    """Raised until these messages alert no more than a minor kind may, and once: a real fault may be among them."""
    windows = max(calibration.held_out_windows, len(messages) // PASSIVE_WINDOW)
    allowed = 1 + int(MINOR_SHARE * USUAL_BUDGET * windows / 1000)
    usual = config.model_copy(update={"alerts": config.alerts.model_copy(update={"budget": USUAL_BUDGET})})
    for step in MESSAGE_STEPS:
        raised = replace(calibration, message_threshold=float(step * calibration.message_threshold))
        if len(message_alarms(messages, raised, usual).times) <= allowed:
            break
    return raised


def _furthest_drifts(calibration: Calibration, recorded: Activity, agents: int, config: Config) -> Array:
    """Each agent's greatest distance from an anchor, if no change ever began a new regime."""
    furthest = np.zeros(agents)
    for kind in kinds_of_evidence(agents, calibration, config, _NEVER):
        if isinstance(kind, Taking) and kind.name in calibration.judges:
            blocks = kind.blocks(recorded)
            np.maximum.at(furthest, blocks["slot"], kind.verdicts(blocks)["drifted"])
    return furthest


def with_smooth_tail(counts: Array) -> Array:
    """Strictly falling counts, a standard error above those seen, since a budget is a limit to stay under."""
    last = np.flatnonzero(counts >= min(ENOUGH_ALERTS, counts[0]))[-1] if counts[0] else 0
    step = np.log(THRESHOLDS[1] / THRESHOLDS[0])
    # Hill's estimate of the tail's exponent, with one imaginary alert so that it exists without any.
    exponent = (counts[last] + 1) / (step * (counts[last:].sum() - counts[last] / 2) + 0.2)
    upper = counts + np.sqrt(counts) + 1
    upper[last:] = upper[last] * (THRESHOLDS[last:] / THRESHOLDS[last]) ** -min(exponent, 20)
    falling: Array = upper * np.linspace(1.001, 1, len(upper))
    return falling
