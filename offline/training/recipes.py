"""How each encoder learns: its network, batches, loss and optimiser."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitor.arrays import Array
from monitor.behavior import pooled
from monitor.behavior.networks import Lstm, Network, Pooled
from offline.training.adam import Adam
from offline.training.samples import Sample
from offline.training.triplets import ANY_TIME

BATCH = 64
_LARGEST_SHARE = 0.2  # roughly, of the anchors, for one agent


def triplet_loss(anchors: Tensor, positives: Tensor, negatives: Tensor, margin: float = 0.5) -> Tensor:
    """The paper's loss, as a mean over the triplets."""
    return ((anchors - positives).square().sum(1) - (anchors - negatives).square().sum(1) + margin).relu().mean()


def ranking_loss(embeddings: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """A smooth triplet loss on unit embeddings, whose first half and second half are each other's positives.

    `negatives` (rows, rows) marks, for each row, the rows that it should be further from.
    """
    to_positive = (embeddings * embeddings.roll(len(embeddings) // 2, 0)).sum(1, keepdim=True)
    losses = functional.softplus((embeddings @ embeddings.T - to_positive) / temperature)
    return (losses * negatives).sum() / negatives.sum().clamp(min=1)


class Recipe(ABC):
    network: Network
    optimiser: Adam
    batch = BATCH
    tolerance: float
    """How much worse than the best, as a fraction of it, a later validation score may be and still count as best."""

    def __init__(self, sample: Sample, horizon: int) -> None:
        self.sample, self._triplets = sample, sample.triplets(horizon)
        windows = np.bincount(sample.agents)[sample.agents]
        self._weights = np.minimum(1, _LARGEST_SHARE * len(windows) / windows)

    @abstractmethod
    def default_steps(self, windows: int) -> int:
        """For this many training windows that do not overlap."""

    @abstractmethod
    def learning_rate(self, step: int, steps: int) -> float: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(roles, count) numbers of training windows: anchors, positives, and negatives if it needs them."""

    @abstractmethod
    def loss(self, windows: Tensor, agents: Tensor) -> Tensor:
        """Of a batch: its anchors, then its positives, then any negatives."""

    def batches(self, rng: np.random.Generator, steps: int) -> Array:
        """A row of window numbers for each step."""
        return self.draw(rng, steps * self.batch).reshape(-1, steps, self.batch).swapaxes(0, 1).reshape(steps, -1)

    def step(self, windows: Tensor, agents: Tensor, learning_rate: float | Tensor) -> Tensor:
        """Learn from one batch, and return its loss."""
        loss = self.loss(windows, agents)
        self.optimiser.step(torch.autograd.grad(loss, self.optimiser.parameters), learning_rate)
        return loss.detach()

    def finish(self, network: Network, rng: np.random.Generator) -> None:  # noqa: B027
        """Fit whatever is not learned by gradient."""


class PaperRecipe(Recipe):
    """As published: Adam at 0.002 on batches of 64 triplets, with a margin of 0.5."""

    tolerance = 0.0

    def __init__(self, sample: Sample, horizon: int) -> None:
        super().__init__(sample, horizon)
        self.network = Lstm(sample.values.shape[2]).to(sample.values.device)
        self.optimiser = Adam(self.network.parameters())

    def default_steps(self, windows: int) -> int:
        return min(max(8 * windows, 500), 25_000)

    def learning_rate(self, step: int, steps: int) -> float:
        return 0.002

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self._triplets.draw(rng, count, self._weights)

    def loss(self, windows: Tensor, agents: Tensor) -> Tensor:
        return triplet_loss(*self.network(windows.float()).chunk(3))


class PooledRecipe(Recipe):
    """Most of it guards against overfitting the training agents. The numbers were chosen on validation days."""

    network: Pooled
    tolerance = 0.1  # the score is noisy, and most is gained late, as the learning rate falls
    shown = 0.5  # of each window's orders
    far_share = 0.3  # of the positives come from any day, so that an agent's embedding holds still from day to day
    shift = 0.15  # deviations by which each window's features are moved at random
    temperature = 0.05
    general_weight = 0.7  # beside 1 for the learned view
    ridge = 0.05  # keeps the whitening from magnifying directions in which nothing varies

    def __init__(self, sample: Sample, horizon: int) -> None:
        super().__init__(sample, horizon)
        self.network = self.new_network(sample.values.shape[2]).to(sample.values.device)
        self.optimiser = Adam(self.network.parameters(), decay=0.3)
        self._far = sample.triplets(ANY_TIME)

    def new_network(self, features: int) -> Pooled:
        return Pooled(features)

    def default_steps(self, windows: int) -> int:
        return min(max(windows, 500), 10_000)

    def learning_rate(self, step: int, steps: int) -> float:
        return 0.004 * min((step + 1) / 30, 1, 2 * (1 - step / steps) + 0.02)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        near, far = (triplets.draw(rng, count, self._weights)[:2] for triplets in (self._triplets, self._far))
        return np.where(rng.random(count) < self.far_share, far, near)

    def loss(self, windows: Tensor, agents: Tensor) -> Tensor:
        """Every other agent in the batch is a negative."""
        (count, length, features), device, weights = windows.shape, windows.device, self.network.weights
        shown = windows.index_select(1, torch.randperm(length, device=device)[: int(length * self.shown)]).float()
        shown += self.shift * torch.randn(count, 1, features, device=device)
        profiles = functional.batch_norm(
            pooled.pool(weights, shown), weights["mean"], weights["variance"], training=True
        )
        # Mixup: blending each pair with up to half of the next one makes agents between the real ones.
        pairs = profiles.view(2, self.batch, -1)
        blends = pairs.lerp(pairs.roll(1, 1), torch.rand(self.batch, 1, device=device) / 2).flatten(0, 1)
        return ranking_loss(pooled.learned(weights, blends), agents[:, None] != agents, self.temperature)

    def finish(self, network: Network, rng: np.random.Generator) -> None:
        """Whiten by the differences within pairs, and join the two views along their main axes."""
        weights = network.state_dict()
        drawn, pairs = map(torch.from_numpy, np.unique(self.draw(rng, 2048).ravel(), return_inverse=True))
        pools = [pooled.pool(weights, self.sample.values[rows].float()) for rows in torch.split(drawn, 64)]
        profiles = pooled.profile(weights, torch.cat(pools)[pairs])
        differences = torch.sub(*profiles.chunk(2))
        variances, axes = torch.linalg.eigh(differences.T.cov() / 2)
        weights["whitening"].copy_(axes / (variances + self.ridge).sqrt())
        views = pooled.learned(weights, profiles), self.general_weight * pooled.general(weights, profiles)
        both, dimensions = torch.cat(views, 1), views[0].shape[1]
        main = torch.linalg.eigh(both.T @ both).eigenvectors[:, -dimensions:].flip(1)
        weights["from_learned"].copy_(main[:dimensions])
        weights["from_general"].copy_(self.general_weight * main[dimensions:])
