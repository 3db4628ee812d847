"""Sharing the alert budget among the kinds of evidence, and the alert rate to expect at each threshold.

Agents score far lower on days that were learned from than on new ones. So alerts are counted by cross-validation: a
detector is trained on half of the days and run on the others, and then the other way round.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior.flow import MAKING, ROLES, TAKING
from monitor.evidence import Activity
from monitor.evidence.calibration import USUAL_BUDGET, Calibration
from monitor.evidence.rules import SHARPNESS
from monitor.settings.config import Config
from offline.tape import Tape
from offline.watching import alarms, weigh

THRESHOLDS = np.geomspace(2, 40, 44)  # nats, in steps of 7%
ENOUGH_ALERTS = 20  # with fewer, a count is too noisy to use, and the tail is extended by a power law
PASSIVE_WINDOW = 150  # In a feed that is nearly all passive, so many passive orders count as a window.
# Real agents drift and change roles all the time. Those must not use up the budget, and so hide all other changes.
MINOR_SHARE = 0.08
# A detector that has learned from half of the days is the more easily surprised. On four folds of real data, it needed
# a threshold 1.42 to 1.47 times as high as one that had learned from them all. A little of that is kept as a margin.
PESSIMISM = 1.35
_NEVER = 1e9

Adjust = Callable[[Calibration], Calibration]


class Fold(NamedTuple):
    """A detector that has learned from the tape's open times, and the whole tape as its encoders see it."""

    calibration: Calibration
    tape: Tape
    recorded: Activity
    plain: float
    """The evidence, in nats, that most of the planted changes have."""


def with_budget(whole: Fold, folds: Sequence[Fold], config: Config) -> Calibration:
    """The whole's calibration with its rates, and with drift and the minor kinds held to their share of the budget."""
    taking, making = (whole.recorded.completed[role].slots for role in (TAKING, MAKING))
    windows = max((np.bincount(taking) // config.windows.length).sum(), len(making) / PASSIVE_WINDOW, 1)
    minor_alerts, rules = int(MINOR_SHARE * USUAL_BUDGET * windows / 1000), whole.calibration.rules

    lowered = {kind: 0.0 for kind in whole.calibration.judges if kind in ROLES}
    counts = _counts(folds, _adjusted(lowered, _NEVER), rules.least_threshold * PESSIMISM, config)
    # A few days do not show how far agents move from week to week. Folds of real data needed up to 1.4.
    margin = float(np.interp(len(np.unique(whole.tape.fills["day"])), [2, 5], [1.4, 1]))
    rated = replace(
        whole.calibration,
        thresholds=(THRESHOLDS * margin / PESSIMISM).tolist(),
        rates=(1000 * (1 + MINOR_SHARE) * with_smooth_tail(counts) / windows).tolist(),
        held_out_rates=(1000 * counts / windows).tolist(),
        held_out_windows=round(windows),
    )
    # Where changes stand far above all noise, the budget would buy only false alerts, so it is left unspent.
    least = margin * max(rules.least_threshold, min(whole.plain, rated.threshold(USUAL_BUDGET / 1000)))
    rated = replace(rated, rules=rules._replace(least_threshold=least))
    threshold = rated.threshold(USUAL_BUDGET)
    for kind in (kind for kind in rated.judges if kind not in ROLES):
        counts = _counts(folds, _adjusted({kind: 0}, _NEVER), threshold, config)
        lowered[kind] = max(THRESHOLDS[np.count_nonzero(counts[:-1] > minor_alerts)] - threshold, 0)
    furthest = np.sort(np.append(_furthest_drifts(whole, config), np.zeros(minor_alerts + 1)))[-1 - minor_alerts]
    return _adjusted(lowered, margin**2 * max(rules.drift_distance, 1.4 * float(furthest)))(rated)


def _adjusted(lowered: dict[str, float], drift_distance: float) -> Adjust:
    """It keeps only these kinds' judges, and takes so many nats off each."""

    def adjust(calibration: Calibration) -> Calibration:
        judges = {
            kind: judge._replace(third_bias=judge.third_bias - np.float32(lowered[kind]))
            for kind, judge in calibration.judges.items()
            if kind in lowered
        }
        return replace(calibration, judges=judges, rules=calibration.rules._replace(drift_distance=drift_distance))

    return adjust


def _counts(folds: Sequence[Fold], adjust: Adjust, threshold: float, config: Config) -> Array:
    """The held-out alerts at each of THRESHOLDS. `threshold` is about the one to be found, and decides regimes."""
    counts = np.zeros(len(THRESHOLDS))
    for calibration, tape, recorded, _ in folds:
        scores = weigh(recorded, tape.agents, adjust(calibration), config, threshold)
        for place, other in enumerate(THRESHOLDS if scores else ()):
            times = alarms(scores, tape.agents, calibration.rules, threshold / other).times
            if not len(times):
                break
            counts[place] += np.count_nonzero(~tape.is_open(times))
    # At very low thresholds agents are hardly ever calm, and so alert less. That must not look like a low rate.
    return np.maximum.accumulate(counts[::-1])[::-1]


def _furthest_drifts(fold: Fold, config: Config) -> Array:
    """Each agent's greatest distance from an anchor, read from its scores under judges that find nothing."""
    (calibration, tape, recorded, _), rules = fold, fold.calibration.rules
    deaf, shares = _adjusted(dict.fromkeys(calibration.judges, _NEVER), rules.drift_distance), np.zeros(tape.agents)
    for kind, scores in weigh(recorded, tape.agents, deaf(calibration), config, _NEVER).items():
        if kind in ROLES:
            np.fmax.at(shares, scores.events["slot"], scores.values * _NEVER / rules.least_threshold)
    distances: Array = rules.drift_distance * np.maximum(shares ** (1 / SHARPNESS), shares**0.5)
    return distances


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
