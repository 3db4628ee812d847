"""How each encoder learns: its network, batches, loss and optimiser."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitor.arrays import Array
from monitor.behavior.networks import Lstm, Network, Pooled
from offline.samples import Sample
from offline.triplets import ANY_TIME

BATCH = 64


class Recipe(Protocol):
    network: Network
    optimiser: torch.optim.Optimizer
    averaging: float
    """The share of the served weights that each step leaves as it was."""

    def default_steps(self, windows: int) -> int:
        """For this many training windows that do not overlap."""

    def learning_rate(self, step: int, steps: int) -> float: ...

    def draw(self, rng: np.random.Generator, steps: int) -> Array:
        """(steps, windows in a batch) numbers of training windows."""

    def vary(self, windows: Tensor) -> Tensor:
        """A batch as the network is to see it in training."""

    def loss(self, embeddings: Tensor, agents: Tensor) -> Tensor: ...


def triplet_loss(anchors: Tensor, positives: Tensor, negatives: Tensor, margin: float = 0.5) -> Tensor:
    """The paper's loss, as a mean over the triplets."""
    return ((anchors - positives).square().sum(1) - (anchors - negatives).square().sum(1) + margin).relu().mean()


def ranking_loss(embeddings: Tensor, agents: Tensor, temperature: float) -> Tensor:
    """A smooth triplet loss on unit embeddings, in which every other agent's window in the batch is a negative.

    The first half of the rows and the second are each other's positives.
    """
    to_positive = (embeddings * embeddings.roll(len(embeddings) // 2, 0)).sum(1, keepdim=True)
    losses = functional.softplus((embeddings @ embeddings.T - to_positive) / temperature)
    negatives = agents[:, None] != agents
    return (losses * negatives).sum() / negatives.sum().clamp(min=1)


class PaperRecipe:
    """As published: Adam at 0.002 on batches of 64 triplets, with a margin of 0.5."""

    averaging = 0.0

    def __init__(self, sample: Sample, horizon: int) -> None:
        self.network: Network = Lstm(sample.values.shape[2]).to(sample.values.device)
        self.optimiser: torch.optim.Optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self._triplets, self._weights = sample.triplets(horizon), _anchor_weights(sample)

    def default_steps(self, windows: int) -> int:
        return min(max(4 * windows, 300), 25_000)

    def learning_rate(self, step: int, steps: int) -> float:
        return 0.002

    def draw(self, rng: np.random.Generator, steps: int) -> Array:
        return _batches(self._triplets.draw(rng, steps * BATCH, self._weights), steps)

    def vary(self, windows: Tensor) -> Tensor:
        return windows.float()

    def loss(self, embeddings: Tensor, agents: Tensor) -> Tensor:
        return triplet_loss(*embeddings.view(3, BATCH, -1).unbind(), margin=0.5)


class PooledRecipe:
    """Most of it is against learning the few windows of a quiet agent by heart."""

    averaging = 0.99
    temperature = 0.05
    far_share = 0.3  # of positives come from any day, so that an agent's embedding holds still from day to day
    kept_share = 0.5  # of a window's orders are shown
    shift = 0.15  # deviations by which a window's features are moved at random
    peak_rate = 0.004
    decay = 0.3

    def __init__(self, sample: Sample, horizon: int) -> None:
        self.network: Network = Pooled(sample.values.shape[2]).to(sample.values.device)
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.decay, fused=True
        )
        self._near, self._far = sample.triplets(horizon), sample.triplets(ANY_TIME)
        self._weights = _anchor_weights(sample)

    def default_steps(self, windows: int) -> int:
        return min(max(windows // 2, 300), 10_000)

    def learning_rate(self, step: int, steps: int) -> float:
        return self.peak_rate * min((step + 1) / 30, 1, 2 * (1 - step / steps) + 0.02)

    def draw(self, rng: np.random.Generator, steps: int) -> Array:
        near, far = (triplets.draw(rng, steps * BATCH, self._weights)[:2] for triplets in (self._near, self._far))
        return _batches(np.where(rng.random(steps * BATCH) < self.far_share, far, near), steps)

    def vary(self, windows: Tensor) -> Tensor:
        count, length, features = windows.shape
        kept = torch.randperm(length, device=windows.device)[: round(length * self.kept_share)]
        shifts = self.shift * torch.randn(count, 1, features, device=windows.device)
        return windows.index_select(1, kept).float().add_(shifts)

    def loss(self, embeddings: Tensor, agents: Tensor) -> Tensor:
        return ranking_loss(embeddings, agents, self.temperature)


def _anchor_weights(sample: Sample) -> Array:
    """Quiet agents are drawn somewhat more than their share: the busiest would otherwise be all that is learned."""
    weights: Array = np.maximum(np.bincount(sample.agents)[sample.agents], 100) ** -0.25
    return weights


def _batches(roles: Array, steps: int) -> Array:
    """(roles, steps * BATCH) to (steps, roles * BATCH): a batch holds its anchors, then its positives, and so on."""
    return roles.reshape(len(roles), steps, BATCH).transpose(1, 0, 2).reshape(steps, -1)
