"""What training tells the detector: where to measure change, how much is too much, and what it has seen."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array


@dataclass(frozen=True)
class Calibration:
    centre: Array
    projection: Array
    """(embedding dimensions, 12): to the space where agents differ most from each other, least from themselves."""
    thresholds: list[float]
    """Rising."""
    rates: list[float]
    """The alerts per 1,000 windows to expect at each threshold. Falling, and above zero."""
    held_out_rates: list[float]
    """Those counted on the `held_out_windows` alone."""
    held_out_windows: int
    radii: Array
    """For each cluster, the distance from its centre beyond which a window is unfamiliar."""
    level_range: Array
    """(2, measures): the levels below and above which a window is unfamiliar."""
    level_scatter: Array
    """(measures,): how much each level varies within a typical agent."""
    agents: list[str]
    agent_points: Array
    """(agents, 12): where the training agents were."""

    def points(self, embeddings: Array) -> Array:
        """Shape (windows, 12), float32. In double precision on the way, so that a batch's size leaves no trace."""
        points: Array = ((embeddings.astype(np.float64) - self.centre) @ self.projection).astype(np.float32)
        return points

    def threshold(self, budget: float) -> float:
        """The threshold at which `budget` alerts per 1,000 windows are expected."""
        return float(np.exp(np.interp(-np.log(budget), -np.log(self.rates), np.log(self.thresholds))))

    def unfamiliar(self, cluster: Array, distance: Array, levels: Array) -> Array:
        """Far from every cluster, or with a measure far outside its range in training."""
        outside = (levels < self.level_range[0]) | (levels > self.level_range[1])
        unfamiliar: Array = (distance > self.radii[cluster]) | outside.any(axis=1)
        return unfamiliar

    def resembles(self, agent: str, old: Array, new: Array) -> str | None:
        """The training agent for whom `new` would be a usual window, if it is another and much nearer than `old`."""
        apart = ((self.agent_points - new) ** 2).sum(axis=1)
        if not len(apart) or apart.min() > min(1.0, ((new - old) ** 2).sum() / 4):
            return None
        nearest = self.agents[apart.argmin()]
        return None if nearest == agent else nearest
