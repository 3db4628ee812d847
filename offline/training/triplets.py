"""Triplets of windows: an anchor, a positive of the same agent that does not overlap it, and another agent's."""

from datetime import timedelta

import numpy as np

from monitor.arrays import Array
from monitor.settings.base import nanoseconds

ANY_TIME = 2**61
HORIZONS = [nanoseconds(timedelta(hours=hours)) for hours in (2, 6, 24, 72, 168, 720, 8760, 87_600)]
_REGULAR_AGENT = 5  # windows


class Triplets:
    """Draws triplets whose windows start less than `horizon` ns from the anchor.

    Windows come sorted by agent, then by time. `starts` are positions in the orders, and tell which ones overlap.
    """

    def __init__(self, agents: Array, times: Array, starts: Array, length: int, horizon: int) -> None:
        count = len(times)
        self._by_time = np.argsort(times, kind="stable")
        ordered, rank = times[self._by_time], np.argsort(self._by_time)
        # Adding this to a number up to `count` lets one search serve every agent.
        self._block = agents.astype(np.int64) * (count + 1)
        self._own_first = np.searchsorted(agents, agents)
        # The horizon, as a range of all windows by time, and as a range of the agent's own.
        near = np.searchsorted(ordered, times - horizon, "right"), np.searchsorted(ordered, times + horizon)
        self._first, end = (np.searchsorted(self._block + rank, self._block + edge) for edge in near)
        self._overlap = np.maximum(np.searchsorted(starts, starts - length, "right"), self._first)
        self._overlapping = np.minimum(np.searchsorted(starts, starts + length), end) - self._overlap
        self._positives = end - self._first - self._overlapping
        self._negatives = near[1] - near[0] - (end - self._first)
        self._others_before = self._block + rank - (np.arange(count) - self._own_first)
        self._first_negative = near[0] - (self._first - self._own_first)
        self.usable: Array = (self._positives > 0) & (self._negatives > 0)

    def draw(self, rng: np.random.Generator, count: int, weights: Array) -> Array:
        """(3, count) window numbers. Anchors follow `weights`; positives and negatives are uniform."""
        chances = weights * self.usable
        anchors = rng.choice(len(chances), count, p=chances / chances.sum())
        positives = self._first[anchors] + rng.integers(self._positives[anchors])
        positives += (positives >= self._overlap[anchors]) * self._overlapping[anchors]
        # Number the other agents' windows by time, pick one, and step over the anchor's own that come before it.
        other = self._first_negative[anchors] + rng.integers(self._negatives[anchors])
        own = np.searchsorted(self._others_before, self._block[anchors] + other, "right") - self._own_first[anchors]
        return np.stack([anchors, positives, self._by_time[other + own]])


def pick_horizon(agents: Array, times: Array, starts: Array | None = None, length: int = 1) -> int:
    """The shortest horizon, in ns, at which the median regular agent has a triplet for half of its windows.

    Without `starts`, the windows do not overlap. A regular agent has five or more.
    """
    order = np.lexsort((times, agents))
    agents, times = np.unique(agents[order], return_inverse=True)[1], times[order]
    starts, windows = np.arange(len(times)) if starts is None else starts[order], np.bincount(agents, minlength=1)
    regular = windows >= np.clip(windows.max(), 1, _REGULAR_AGENT)
    for horizon in HORIZONS if len(times) else ():
        usable = Triplets(agents, times, starts, length, horizon).usable
        if np.median((np.bincount(agents, usable) / windows)[regular]) >= 0.5:
            return horizon
    return HORIZONS[-1]
