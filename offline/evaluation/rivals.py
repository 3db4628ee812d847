"""Two of river's drift detectors on an agent's windows, as a user might run them instead."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from river.drift import ADWIN, PageHinkley

from monitor.arrays import Array, ranges, runs
from monitor.behavior.flow import Completed
from monitor.model import Behavior
from offline.watching import Alarms


class Stream(NamedTuple):
    """A value a window, with each agent's together and in order."""

    agents: Array
    times: Array  # of the last order
    embeddings: Array
    clusters: Array


Rival = Callable[[Stream, float], Alarms]
"""Its alerts at some strictness."""


def stream_of(orders: Completed, behavior: Behavior, length: int) -> Stream:
    agents, sizes = runs(orders.slots)
    counts = sizes // length
    starts = np.repeat(np.cumsum(sizes) - sizes, counts) + length * ranges(np.zeros_like(counts), counts)
    embeddings = behavior.encoder.embed(orders.rows, starts, length)
    times = orders.rows["time"][starts + length - 1]
    return Stream(np.repeat(agents, counts), times, embeddings, behavior.clusters.assign(embeddings)[0])


def matched(rival: Rival, stream: Stream, scored: Callable[[Array], Array], allowed: int) -> Callable[[Stream], Alarms]:
    """The rival at the least strictness, found by bisection, that raises no more than the allowed alerts."""
    low, high = 1e-3, 1e3
    for _ in range(9):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if scored(rival(stream, middle).times).sum() <= allowed else (middle, high)
    return lambda other: rival(other, high)


def _adwin(stream: Stream, strictness: float) -> Alarms:
    return _alarms(partial(ADWIN, max(float(np.exp(-strictness)), 1e-300), clock=1), stream.clusters, stream)


def _page_hinkley(stream: Stream, strictness: float) -> Alarms:
    sizes, points = runs(stream.agents)[1], stream.embeddings.astype(np.float64)
    first, sums = np.repeat(np.cumsum(sizes) - sizes, sizes), np.cumsum(points, axis=0) - points
    seen = np.arange(len(points)) - first
    distances = np.linalg.norm(points - (sums - sums[first]) / np.maximum(seen, 1)[:, None], axis=1) * (seen > 0)
    test = partial(PageHinkley, min_instances=5, delta=0.1 * strictness, threshold=strictness, mode="up")
    return _alarms(test, distances, stream)


def _alarms(new_test: Callable[[], Any], values: Array, stream: Stream) -> Alarms:
    raised, step = [], 0
    for size in runs(stream.agents)[1]:
        test = new_test()
        for value in values[step : step + size].tolist():
            test.update(value)
            if test.drift_detected:
                raised.append(step)
            step += 1
    return Alarms(stream.agents[raised], stream.times[raised])


RIVALS: dict[str, Rival] = {"Page-Hinkley": _page_hinkley, "ADWIN": _adwin}
"""On a window's distance from the agent's mean embedding, and on its cluster."""
