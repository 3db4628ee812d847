"""What training tells the detector: where to measure change, how much is too much, and what it has seen."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array
from monitor.evidence.taking.facts import MEASURES

_FREQUENCY, _SIZE, _BUYS = (list(MEASURES).index(name) for name in ("frequency", "trade_size", "buy_share"))
USUAL_BUDGET = 5.0


def as_points(embeddings: Array, levels: Array, centre: Array, projection: Array) -> Array:
    """Shape (windows, 15), float32. In double precision on the way, so that a batch's size leaves no trace."""
    learned = (embeddings.astype(np.float64) - centre) @ projection
    # One-sidedness, since turning from buying to selling is no change of behaviour. The factors keep each one small.
    plain = 0.28 * levels[:, _FREQUENCY], 0.3 * levels[:, _SIZE], 0.9 * np.abs(levels[:, _BUYS] - 0.5)
    return np.column_stack([learned, *plain]).astype(np.float32)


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
    """(agents, 15): where the training agents were."""
    floor: float = 1.0
    """The lowest threshold at the usual budget. Among steady agents, lower ones would only spend it on noise."""

    def points(self, embeddings: Array, levels: Array) -> Array:
        return as_points(embeddings, levels, self.centre, self.projection)

    def threshold(self, budget: float) -> float:
        """The threshold at which `budget` alerts per 1,000 windows are expected, at most."""
        measured = np.exp(np.interp(-np.log(budget), -np.log(self.rates), np.log(self.thresholds)))
        return float(max(measured, self.floor * (USUAL_BUDGET / budget) ** 0.1))

    def unfamiliar(self, cluster: Array, distance: Array, levels: Array) -> Array:
        """Far from every cluster, or with a measure far outside its range in training."""
        outside = (levels < self.level_range[0]) | (levels > self.level_range[1])
        outside[:, _FREQUENCY] = levels[:, _FREQUENCY] > self.level_range[1, _FREQUENCY]  # A long pause is nothing new.
        unfamiliar: Array = (distance > self.radii[cluster]) | outside.any(axis=1)
        return unfamiliar

    def resembles(self, agent: str, old: Array, new: Array) -> str | None:
        """The training agent for whom `new` would be a usual window, if it is another and much nearer than `old`."""
        apart = ((self.agent_points - new) ** 2).sum(axis=1)
        if not len(apart) or apart.min() > min(1.0, ((new - old) ** 2).sum() / 4):
            return None
        nearest = self.agents[apart.argmin()]
        return None if nearest == agent else nearest
