"""Training the small encoder that describes blocks of one role."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS, pooled
from monitor.behavior.encoders import Encoder
from monitor.behavior.features import BY_COLUMNS
from monitor.behavior.flow import Completed
from monitor.behavior.networks import Pooled
from offline.history import History
from offline.training import samples
from offline.training.recipes import PooledRecipe
from offline.training.samples import Sample
from offline.training.triplets import ANY_TIME

# What a split, a turn from buying to selling, or a wilder or thinner market would change, with the agent the same.
_NOT_BEHAVIOUR = {
    *("size", "lot", "side", "move", "move_size", "price_path", "return_move", "return_jump"),
    *BY_COLUMNS["bid", "ask"],
    *BY_COLUMNS["bid_size", "ask_size"],
}
_MOST_BLOCKS = 60_000


class BlockRecipe(PooledRecipe):
    """Blocks are compared as sums, so it learns from sums: a span must find its agent's reference in the batch."""

    batch = 48
    of_span, of_reference = 4, 8  # blocks drawn to stand for each
    shift = 0.1
    temperature = 0.1
    general_weight = 1.0

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample, ANY_TIME)
        # Every agent is to be watched, so a quiet one is drawn nearly as often as a busy one.
        self._weights = (np.bincount(sample.agents)[sample.agents] + 30.0) ** -0.9

    def learning_rate(self, step: int, steps: int) -> float:
        return 1.5 * super().learning_rate(step, steps)

    def new_network(self, features: int) -> Pooled:
        return Pooled(features, hidden=64, dimensions=32)

    def batches(self, rng: np.random.Generator, steps: int) -> Array:
        """(steps, batch, blocks). An agent's blocks form a ring, and the reference is near the span or far from it."""
        agents, count = self.sample.agents, steps * self.batch
        onset = self.draw(rng, count)[0][:, None]
        first = np.searchsorted(agents, agents[onset])
        ring = np.searchsorted(agents, agents[onset], "right") - first
        span = np.minimum(rng.uniform(8, 30, (count, 1)), ring / 3)
        reach = np.minimum(np.exp(rng.uniform(3, 9, (count, 1))), np.maximum(ring - span - 2, 0))
        away = rng.random((count, self.of_reference)) * reach
        outside = np.where(rng.random((count, 1)) < 0.5, span + 1 + away, -1 - away)
        offsets = np.floor(np.hstack([rng.random((count, self.of_span)) * span, outside])).astype(int)
        blocks: Array = first + (onset - first + offsets) % ring
        return blocks.reshape(steps, self.batch, -1)

    def loss(self, windows: Tensor, agents: Tensor) -> Tensor:
        weights, parts = self.network.weights, [self.of_span, self.of_reference]
        shifts = torch.randn(self.batch, 2, 1, windows.shape[-1]).repeat_interleave(torch.tensor(parts), 1)
        pools = pooled.pool(weights, (windows + self.shift * shifts).flatten(0, 1))
        profiles = functional.batch_norm(pools, weights["mean"], weights["variance"], training=True)
        # Mixup: blending each agent with up to half of the next one makes agents between the real ones.
        profiles = profiles.view(self.batch, sum(parts), -1)
        blends = profiles.lerp(profiles.roll(1, 0), torch.rand(self.batch, 1, 1) / 2)
        embeddings = pooled.learned(weights, blends.flatten(0, 1)).view(self.batch, sum(parts), -1)
        spans, references = (pooled.unit(part.sum(1)) for part in embeddings.split(parts, 1))
        likeness, same = spans @ references.T, agents[:, :1] == agents[:, 0]
        excess = (torch.stack([likeness, likeness.T]) - likeness.diag()[:, None]) / self.temperature
        return functional.softplus(excess.masked_fill(same, -1e4).logsumexp(2)).mean()


def train_block_encoder(
    history: History, orders: Completed, most_steps: int, rng: np.random.Generator
) -> Encoder | None:
    """None unless two agents have blocks, and one of them two."""
    bounds = np.searchsorted(orders.slots, np.arange(orders.slots.max(initial=0) + 2))
    history = replace(history, orders=orders.rows, bounds=bounds)
    starts = history.window_starts(BLOCK_ORDERS, BLOCK_ORDERS // 2)
    counts = np.bincount(history.agent_of(starts), minlength=1)
    if np.count_nonzero(counts) < 2 or counts.max() < 4:
        return None
    starts = samples.thinned(starts, history.agent_of(starts), _MOST_BLOCKS, 8, rng)
    inputs = samples.scaled_inputs(history, starts, BLOCK_ORDERS, lambda varying: varying - _NOT_BEHAVIOUR)
    sample = samples.load(history, starts, BLOCK_ORDERS, inputs, "cpu")
    recipe = BlockRecipe(sample)
    steps, agents = min(most_steps, 150 + len(starts) // 80), torch.from_numpy(sample.agents)
    for step, batch in enumerate(torch.from_numpy(recipe.batches(rng, steps))):
        recipe.step(sample.values[batch], agents[batch], recipe.learning_rate(step, steps))
    recipe.finish(recipe.network, rng)
    return Encoder("pooled", inputs, recipe.network.export())
