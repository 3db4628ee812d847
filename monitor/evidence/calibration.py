"""What training tells the detector: how to judge a change, how much is too much, and what it has seen."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array
from monitor.behavior.encoders import Encoder
from monitor.behavior.indicators import MEASURES
from monitor.evidence.judge import Judge
from monitor.evidence.levels import levels, measures_of
from monitor.evidence.rules import Rules

USUAL_BUDGET = 5.0  # that `Rules.least_threshold` is for
MESSAGE_THRESHOLD = 2.0  # It was chosen on the training part of the ASX data.
_FREQUENCY = list(MEASURES).index("frequency")


@dataclass(frozen=True)
class Calibration:
    encoders: dict[str, Encoder]
    """Of blocks, for each role that the training days had enough of."""
    judges: dict[str, Judge]
    """By kind of evidence."""
    learned: bool
    """False for a model of format 1, whose one judge is a fixed rule on its window encoder."""
    rules: Rules
    thresholds: list[float]
    """In nats. Rising."""
    rates: list[float]
    """The alerts per 1,000 windows to expect at each threshold. Falling, and above zero."""
    held_out_rates: list[float]
    """Those counted on the `held_out_windows` alone."""
    held_out_windows: int
    radii: Array
    """For each cluster, the distance from its centre beyond which a window is unfamiliar."""
    level_range: Array
    """(2, measures): the levels below and above which a window is unfamiliar."""
    longest_pause: float
    """In seconds: between two orders of an agent, in all but one block in a thousand."""
    typical_notional: float
    """The median value of an order, or 0 if it is not known."""
    agents: list[str]
    agent_embeddings: Array
    """(agents, dimensions): the mean of each one's windows."""
    agent_radii: Array
    """The median distance of its windows from that."""
    message_threshold: float = MESSAGE_THRESHOLD
    """The novelty of an agent's messages that alerts at the usual budget. Training on messages may raise it."""

    def threshold(self, budget: float) -> float:
        """The threshold at which `budget` alerts per 1,000 windows are expected, at most."""
        measured = np.interp(-np.log(budget), -np.log(self.rates), self.thresholds)
        # If scores are logs of true odds, each nat more leaves 1/e of the false alerts.
        return float(max(measured, self.rules.least_threshold + np.log(USUAL_BUDGET / budget)))

    def unfamiliar(self, windows: Array) -> Array:
        """Whether each is far from every cluster, or has a measure far outside its range in training."""
        level, (lowest, highest) = levels(measures_of(windows)), self.level_range
        outside = (level < lowest) | (level > highest)
        outside[:, _FREQUENCY] = level[:, _FREQUENCY] > highest[_FREQUENCY]  # A low frequency is only a long pause.
        unfamiliar: Array = (windows["distance"] > self.radii[windows["cluster"]]) | outside.any(axis=1)
        return unfamiliar

    def resembles(self, agent: str, embedding: Array | None) -> str | None:
        """The nearest training agent, if it is another, and this would be a usual window for it."""
        if embedding is None or not self.agents:
            return None
        apart = np.linalg.norm(self.agent_embeddings - embedding, axis=1)
        nearest = int(apart.argmin())
        usual = apart[nearest] <= self.agent_radii[nearest]
        return self.agents[nearest] if usual and self.agents[nearest] != agent else None
