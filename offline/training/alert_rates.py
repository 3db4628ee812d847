"""The alert rate to expect at each threshold, estimated from few held-out windows."""

import numpy as np

from monitor.arrays import Array
from monitor.evidence.rules import Rules
from offline.watching import Timeline, watch

THRESHOLDS = np.geomspace(0.5, 50, 95)  # steps of 5%
ENOUGH_ALERTS = 20  # with fewer, a count is too noisy to use, and the tail is extended by a power law
HIGHEST_RATE = 40  # alerts per 1,000 windows; lower thresholds are not tried
FULL_WEIGHT = 10  # windows on each side
ENOUGH_AGENTS = 5
USUAL_OPTIMISM, USUAL_DAYS = 1.25, 2  # the mean over folds of real data, and how many held-out days it counts as


def alert_rates(line: Timeline, points: Array, held: Array, rules: Rules) -> tuple[Array, Array]:
    """Alerts per 1,000 windows at each of THRESHOLDS: those to expect, and those counted on the `held` windows.

    A budget of 5 in 1,000 is a handful of alerts on most validation sets. So the held-out windows set the level,
    and the encoder's own training windows, with their scores raised to that level, add their evidence on the tail.
    """
    scores = 1e6 * watch(line, points, rules, threshold=1e6)[0].drift
    on_held, on_fitted = np.zeros((2, len(THRESHOLDS)))
    for k in np.flatnonzero(scores.max(initial=0) >= THRESHOLDS)[::-1]:
        alerts = watch(line, points, rules, THRESHOLDS[k])[1]
        on_held[: k + 1], on_fitted[: k + 1] = held[alerts].sum(), (~held[alerts]).sum()
        if len(alerts) > max(HIGHEST_RATE * len(held) / 1000, 2 * ENOUGH_ALERTS):
            break
    optimism = _optimism(line, scores, held)
    counts = _with_smooth_tail(on_held + np.interp(THRESHOLDS / optimism, THRESHOLDS, on_fitted))
    return 1000 * counts / len(held), 1000 * on_held / max(held.sum(), 1)


def margin(line: Timeline) -> float:
    """The factor on all thresholds. A few days do not show how far agents move between days, weeks and months.

    Calibrated on one to three days of real data, thresholds were 1.15 to 1.4 times too low for the later ones.
    """
    return float(np.interp(len(np.unique(line.hours // 24)), [2, 6], [1.4, 1.0]))


def _optimism(line: Timeline, scores: Array, held: Array) -> float:
    """How much higher an agent scores on windows that the encoder has not seen.

    Agent by agent, since who is busy differs by day. One day says little, so few are drawn towards the usual figure.
    """
    logs, counts = np.zeros((2, 2, line.owners.max() + 1))
    cells = held[scores > 0].astype(int), line.owners[scores > 0]
    np.add.at(logs, cells, np.log(scores[scores > 0]))
    np.add.at(counts, cells, 1)
    weights = np.minimum(counts.min(axis=0) / FULL_WEIGHT, 1)
    fitted, unseen = logs / np.maximum(counts, 1)
    seen = weights @ (unseen - fitted) / max(weights.sum(), 1e-9)
    days = len(np.unique(line.hours[held] // 24)) * min(weights.sum() / ENOUGH_AGENTS, 1)
    mean = (days * seen + USUAL_DAYS * np.log(USUAL_OPTIMISM)) / (days + USUAL_DAYS)
    return float(np.clip(np.exp(mean), 1, 2))


def _with_smooth_tail(counts: Array) -> Array:
    """Strictly falling counts, a standard error above those seen, since a budget is a limit to stay under."""
    counts = np.maximum.accumulate(counts[::-1])[::-1]
    last = np.flatnonzero(counts >= min(ENOUGH_ALERTS, counts[0]))[-1] if counts[0] else 0
    step = np.log(THRESHOLDS[1] / THRESHOLDS[0])
    # Hill's estimate of the tail's exponent, with one imaginary alert so that it exists without any.
    exponent = (counts[last] + 1) / (step * (counts[last:].sum() - counts[last] / 2) + 0.2)
    upper = counts + np.sqrt(counts) + 1
    upper[last:] = upper[last] * (THRESHOLDS[last:] / THRESHOLDS[last]) ** -min(exponent, 20)
    falling: Array = upper * np.linspace(1.001, 1, len(upper))
    return falling
