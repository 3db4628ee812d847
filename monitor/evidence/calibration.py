"""What training tells the detector: where to measure change, how much is too much, and what it has seen."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array
from monitor.behavior.indicators import MEASURES
from monitor.evidence.levels import levels, measures_of
from monitor.evidence.rules import Rules

LEARNED, POINT_SIZE = 12, 15  # A point's coordinates: those from the embedding, and all.
_FREQUENCY, _SIZE, _BUYS = (list(MEASURES).index(name) for name in ("frequency", "trade_size", "buy_share"))


def as_points(windows: Array, centre: Array, projection: Array, rules: Rules) -> Array:
    """float32 (windows, POINT_SIZE). Computed in double precision, so that a batch's size cannot affect it."""
    learned, level = (windows["embedding"].astype(np.float64) - centre) @ projection, levels(measures_of(windows))
    # One-sidedness and not the share of buys, since turning from buying to selling is no change of behaviour.
    one_sidedness = rules.one_sidedness_weight * np.abs(level[:, _BUYS] - 0.5)
    plain = rules.frequency_weight * level[:, _FREQUENCY], rules.size_weight * level[:, _SIZE], one_sidedness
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
    floor: float
    """The lowest threshold at the usual budget. Among steady agents, a lower one would only alert on noise."""
    rules: Rules

    def points(self, windows: Array) -> Array:
        return as_points(windows, self.centre, self.projection, self.rules)

    def threshold(self, budget: float) -> float:
        """The threshold at which `budget` alerts per 1,000 windows are expected, at most."""
        measured = np.exp(np.interp(-np.log(budget), -np.log(self.rates), np.log(self.thresholds)))
        return float(max(measured, self.floor * (self.rules.usual_budget / budget) ** self.rules.budget_power))

    def unfamiliar(self, windows: Array) -> Array:
        """Whether each is far from every cluster, or has a measure far outside its range in training."""
        level, (lowest, highest) = levels(measures_of(windows)), self.level_range
        outside = (level < lowest) | (level > highest)
        outside[:, _FREQUENCY] = level[:, _FREQUENCY] > highest[_FREQUENCY]  # A low frequency is only a long pause.
        unfamiliar: Array = (windows["distance"] > self.radii[windows["cluster"]]) | outside.any(axis=1)
        return unfamiliar

    def resembles(self, agent: str, old: Array, new: Array) -> str | None:
        """The training agent for whom `new` would be a usual window, if it is another and much nearer than `old`."""
        apart = ((self.agent_points - new) ** 2).sum(axis=1)
        if not len(apart) or apart.min() > min(1.0, self.rules.resemblance * ((new - old) ** 2).sum()):
            return None
        nearest = self.agents[apart.argmin()]
        return None if nearest == agent else nearest
