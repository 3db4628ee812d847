"""Running the detector over recorded windows, as calibration and evaluation both do."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, ranges, runs
from monitor.evidence.rules import Rules
from monitor.evidence.taking.regimes import Regimes, local_hours
from monitor.evidence.taking.scores import Steps, Trace
from monitor.settings.windows import WindowSettings
from monitor.state import State
from offline.history import History

MOST_WINDOWS = 50_000
SHORTEST_SAMPLE = 300  # windows of one agent


class Timeline(NamedTuple):
    """A value a window, with each owner's windows together and in order."""

    owners: Array
    times: Array  # of the last order
    hours: Array


def timeline(owners: Array, times: Array, time_zone: str) -> Timeline:
    return Timeline(owners, times, local_hours(times, time_zone))


def watch(line: Timeline, points: Array, rules: Rules, threshold: float) -> tuple[Trace, Array, list[str]]:
    """Each window's scores, and the window and kind of each alert."""
    sizes, state = runs(line.owners)[1], State()
    regimes = Regimes(state, rules, threshold)
    slots = state.slots(pl.Series(np.arange(len(sizes))).cast(pl.String)).astype(np.int64)
    steps = Steps(points, line.times, line.hours, np.zeros(len(points), bool))
    trace, moves = regimes.follow(steps, slots, sizes)
    return trace, np.array([move.step for move in moves], np.int64), [move.kind for move in moves]


def judged_windows(history: History, settings: WindowSettings) -> Array:
    """Starts of the windows that the detector would judge. Of very many, the latest of some or all agents."""
    stride = settings.stride or settings.length
    starts = history.window_starts(settings.length, -(-settings.length // stride) * stride, settings.end_with_day)
    if len(starts) <= MOST_WINDOWS:
        return starts
    sizes = runs(history.agent_of(starts))[1]
    ends, most = np.cumsum(sizes), MOST_WINDOWS
    while most > SHORTEST_SAMPLE and np.minimum(sizes, most).sum() > MOST_WINDOWS:
        most = most * 9 // 10
    sizes, shuffled = np.minimum(sizes, most), np.random.default_rng(0).permutation(len(sizes))
    kept = np.sort(shuffled[np.cumsum(sizes[shuffled]) <= MOST_WINDOWS])
    sample: Array = starts[ranges(ends[kept] - sizes[kept], sizes[kept])]
    return sample
