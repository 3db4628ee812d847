"""The paper's failure rate: how often another agent's window is as near to a window as the same agent's is."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array

MIN_ANCHORS = 10
"""An agent with fewer anchors is too noisy to count in the mean over agents."""
MAX_NEIGHBOURS = 4000
"""Beyond this many windows within the horizon, an even sample of them stands for the negatives."""


@dataclass(frozen=True)
class FailureRates:
    """A row for each agent that anchors at least one triplet. Rates are fractions, and ties are failures."""

    agents: Array
    anchors: Array
    triplets: Array
    failures: Array
    rates: Array
    """The mean over the agent's anchors of the share of each one's triplets that fail."""

    @property
    def overall(self) -> float:
        """The share of all triplets that fail, in which busy agents weigh most. NaN without a triplet."""
        return float(self.failures.sum() / self.triplets.sum()) if len(self.agents) else np.nan

    @property
    def mean_over_agents(self) -> float:
        return float(self._counted().mean()) if len(self.agents) else np.nan

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A bootstrap interval for the mean over agents. It resamples agents: one's windows are not independent."""
        rates = self._counted()
        if not len(rates):
            return np.nan, np.nan
        means = np.random.default_rng(0).choice(rates, (1000, len(rates))).mean(axis=1)
        low, high = np.quantile(means, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def _counted(self) -> Array:
        enough = self.anchors >= MIN_ANCHORS
        return self.rates[enough] if enough.any() else self.rates


def failure_rates(embeddings: Array, agents: Array, times: Array, horizon: int, max_anchors: int = 500) -> FailureRates:
    """Score the triplets of windows that do not overlap and that start within `horizon` ns of their anchor.

    `embeddings` is (windows, dimensions); `agents` and start `times` are (windows,). An agent with more than
    `max_anchors` windows is scored on an even sample of them, and its counts are scaled up to all.
    """
    by_time = np.argsort(times, kind="stable")
    embeddings, times = embeddings[by_time], times[by_time]
    names, agents = np.unique(agents[by_time], return_inverse=True)
    first, last = np.searchsorted(times, times - horizon, "right"), np.searchsorted(times, times + horizon, "left")
    totals = np.zeros((len(names), 4))
    by_agent = np.split(np.argsort(agents, kind="stable"), np.cumsum(np.bincount(agents))[:-1])
    for total, own in zip(totals, by_agent, strict=False):
        anchors = _even_sample(own, max_anchors)
        for anchor in anchors:
            near = own[slice(*np.searchsorted(own, [first[anchor], last[anchor]]))]
            triplets = (len(near) - 1) * (last[anchor] - first[anchor] - len(near))
            others = np.arange(first[anchor], last[anchor])
            others = _even_sample(others[agents[first[anchor] : last[anchor]] != agents[anchor]], MAX_NEIGHBOURS)
            if triplets:
                same = _even_sample(near[near != anchor], MAX_NEIGHBOURS)
                rate = _share_failed(embeddings[anchor], embeddings[same], embeddings[others])
                total += 1, triplets, rate * triplets, rate
        total *= len(own) / len(anchors)
    scored = totals[:, 0] > 0
    anchors, triplets, failures, rate_sums = totals[scored].T
    counts = np.rint([anchors, triplets, failures]).astype(np.int64)
    return FailureRates(names[scored], counts[0], counts[1], counts[2], rate_sums / anchors)


def _even_sample(rows: Array, limit: int) -> Array:
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]


def _share_failed(anchor: Array, positives: Array, negatives: Array) -> float:
    to_positives, to_negatives = (np.square(rows - anchor).sum(axis=1) for rows in (positives, negatives))
    return float(np.searchsorted(np.sort(to_negatives), to_positives, "right").mean() / len(negatives))
