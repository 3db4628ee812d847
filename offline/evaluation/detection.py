"""How often the detector alerts on recorded data and how many planted swaps it catches, beside two from river."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from river.drift import ADWIN, PageHinkley

from monitor.arrays import Array, ranges, runs
from monitor.behavior.window_table import describe
from monitor.model import Behavior, Model
from monitor.settings.config import Config
from offline.evaluation.swaps import WINDOWS_AFTER, Swaps, plant_swaps
from offline.history import History
from offline.watching import Timeline, judged_windows, timeline, watch


class Stream(NamedTuple):
    line: Timeline
    embeddings: Array
    points: Array
    clusters: Array


Alarms = Callable[[Stream, float], Array]
"""The windows at which a detector alerts, given a strictness."""


def evaluate_detection(model: Model, history: History, days: Collection[int] | None, config: Config) -> dict[str, Any]:
    """Scores the windows that end on `days`, or all. Earlier ones still serve as the agents' history.

    `detectors` has a row each for the monitor, at the budget, and for river's two, tuned on these very windows to
    alert no more often than it does. Catch rates and delays are None where no agent has enough orders for a swap.
    """
    assert model.behavior
    behavior, length = model.behavior, config.windows.length
    starts = judged_windows(history, config.windows)
    last = history.orders[starts + length - 1]
    scored = np.ones(len(starts), bool) if days is None else np.isin(last["day"], list(days))
    line = timeline(history.agent_of(starts), last["time"], config.time_zone)
    untouched = Stream(line, *_encoded(history.orders, starts, length, behavior))
    swaps = plant_swaps(history, starts, scored, length, seed=0)
    swapped = _swapped(untouched, swaps, behavior, config)

    rules, threshold = behavior.calibration.rules, behavior.calibration.threshold(config.alerts.budget)
    trace, alerts, kinds = watch(line, untouched.points, rules, threshold)
    windows, count = int(scored.sum()), int(scored[alerts].sum())
    all_windows = len(history.orders) // length if len(starts) else 0
    windows_a_day = windows / max(len(np.unique(last["day"][scored])), 1) * max(all_windows / max(len(starts), 1), 1)

    def row(name: str, alarms: Alarms, strictness: float) -> dict[str, Any]:
        raised = int(scored[alarms(untouched, strictness)].sum())
        rate = raised / max(windows, 1)
        rates = {"alerts": raised, "alerts_per_1000": 1000 * rate, "alerts_a_day": rate * windows_a_day}
        return {"name": name, **rates, **_caught(alarms(swapped, strictness), swaps, length)}

    def monitor(stream: Stream, strictness: float) -> Array:
        return watch(stream.line, stream.points, rules, strictness)[1]

    rivals = {"ADWIN on the cluster": _adwin, "Page-Hinkley on the distance to the agent's mean": _page_hinkley}
    return {
        "budget": config.alerts.budget,
        "threshold": threshold,
        "windows": windows,
        "watched_pct": 100 * float(trace.watched[scored].sum()) / max(windows, 1),
        "kinds": dict(Counter(kind for kind, step in zip(kinds, alerts, strict=True) if scored[step])),
        "swaps": len(swaps.own),
        "within_orders": WINDOWS_AFTER * length,
        "detectors": [
            row("monitor", monitor, threshold),
            *(row(name, alarms, _matched(alarms, untouched, scored, count)) for name, alarms in rivals.items()),
        ],
    }


def _encoded(orders: Array, starts: Array, length: int, behavior: Behavior) -> tuple[Array, Array, Array]:
    embeddings = behavior.encoder.embed(orders, starts, length)
    points = behavior.calibration.points(describe(orders, starts, length, embeddings))
    return embeddings, points, behavior.clusters.assign(embeddings)[0]


def _swapped(untouched: Stream, swaps: Swaps, behavior: Behavior, config: Config) -> Stream:
    """One made-up agent for each swap: the host's history, then the windows after the swap."""
    starts, sizes = swaps.starts.ravel(), swaps.own + WINDOWS_AFTER
    new = ranges(np.cumsum(sizes) - WINDOWS_AFTER, np.full(len(sizes), WINDOWS_AFTER))
    source, length = ranges(swaps.first_own, sizes), config.windows.length
    source[new] = len(untouched.points) + np.arange(len(new))
    recorded = untouched.line.times, untouched.embeddings, untouched.points, untouched.clusters
    planted = swaps.orders["time"][starts + length - 1], *_encoded(swaps.orders, starts, length, behavior)
    times, *columns = (np.concatenate(pair)[source] for pair in zip(recorded, planted, strict=True))
    return Stream(timeline(np.repeat(np.arange(len(sizes)), sizes), times, config.time_zone), *columns)


def _caught(alerts: Array, swaps: Swaps, length: int) -> dict[str, float | None]:
    ends = np.cumsum(swaps.own + WINDOWS_AFTER)
    first_new = ends - WINDOWS_AFTER
    found = np.append(alerts, np.iinfo(np.int64).max)[np.searchsorted(alerts, first_new)]
    caught = found < ends
    delays = swaps.donated[caught] + length * (found - first_new)[caught]
    return {
        "caught_pct": 100 * float(caught.mean()) if len(caught) else None,
        "median_delay_orders": float(np.median(delays)) if len(delays) else None,
    }


def _matched(alarms: Alarms, stream: Stream, scored: Array, allowed: int) -> float:
    """The least strictness, by bisection, that raises no more than the allowed alerts."""
    low, high = 1e-3, 1e3
    for _ in range(9):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if scored[alarms(stream, middle)].sum() <= allowed else (middle, high)
    return high


def _adwin(stream: Stream, strictness: float) -> Array:
    delta = max(float(np.exp(-strictness)), 1e-300)
    return _river_alarms(lambda: ADWIN(delta, clock=1), stream.clusters, stream.line.owners)


def _page_hinkley(stream: Stream, strictness: float) -> Array:
    sizes, points = runs(stream.line.owners)[1], stream.embeddings.astype(np.float64)
    first, sums = np.repeat(np.cumsum(sizes) - sizes, sizes), np.cumsum(points, axis=0) - points
    seen = np.arange(len(points)) - first
    distances = np.linalg.norm(points - (sums - sums[first]) / np.maximum(seen, 1)[:, None], axis=1) * (seen > 0)

    def test() -> PageHinkley:
        return PageHinkley(min_instances=5, delta=0.1 * strictness, threshold=strictness, mode="up")

    return _river_alarms(test, distances, stream.line.owners)


def _river_alarms(new_test: Callable[[], Any], values: Array, owners: Array) -> Array:
    alarms, step = [], 0
    for size in runs(owners)[1]:
        test = new_test()
        for value in values[step : step + size].tolist():
            test.update(value)
            if test.drift_detected:
                alarms.append(step)
            step += 1
    return np.array(alarms, np.int64)
