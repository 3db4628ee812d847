"""Training the small encoder that describes blocks of one role."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.encoders import Encoder
from monitor.behavior.features import BY_COLUMNS
from monitor.behavior.flow import Completed
from monitor.behavior.networks import Pooled
from offline.history import History
from offline.training import samples
from offline.training.recipes import PooledRecipe
from offline.training.samples import Sample
from offline.training.triplets import pick_horizon

# What a split, a turn from buying to selling, or a wilder or thinner market would change, with the agent the same.
_NOT_BEHAVIOUR = {
    *("size", "lot", "side", "move", "move_size", "price_path", "return_move", "return_jump"),
    *BY_COLUMNS["bid", "ask"],
    *BY_COLUMNS["bid_size", "ask_size"],
}
_MOST_BLOCKS = 60_000


class BlockRecipe(PooledRecipe):
    """Ten orders say little, so it sees all of them, and is asked only to find the positive among the batch."""

    batch = 128
    shown = 1.0
    far_share = 0.2
    shift = 0.1
    temperature = 0.12
    general_weight = 1.2

    def __init__(self, sample: Sample, horizon: int) -> None:
        super().__init__(sample, horizon)
        # Every agent is to be watched, so a quiet one is drawn nearly as often as a busy one.
        self._weights = (np.bincount(sample.agents)[sample.agents] + 30.0) ** -0.9

    def learning_rate(self, step: int, steps: int) -> float:
        return 1.5 * super().learning_rate(step, steps)

    def new_network(self, features: int) -> Pooled:
        return Pooled(features, hidden=64, dimensions=32)

    def ranking_loss(self, embeddings: Tensor, negatives: Tensor) -> Tensor:
        to_positive = (embeddings * embeddings.roll(self.batch, 0)).sum(1, keepdim=True)
        excess = ((embeddings @ embeddings.T - to_positive) / self.temperature).masked_fill(~negatives, -1e4)
        return functional.softplus(excess.logsumexp(1)).mean()


def train_block_encoder(
    history: History, orders: Completed, usable: Array, most_steps: int, rng: np.random.Generator
) -> Encoder | None:
    """From the `usable` orders. None unless two agents have blocks, and one of them two."""
    bounds = np.searchsorted(orders.slots, np.arange(orders.slots.max(initial=0) + 2))
    history = replace(history, orders=orders.rows, bounds=bounds)
    starts = history.window_starts(BLOCK_ORDERS, BLOCK_ORDERS // 2)
    starts = starts[usable[starts] & usable[starts + BLOCK_ORDERS - 1]]
    counts = np.bincount(history.agent_of(starts), minlength=1)
    if np.count_nonzero(counts) < 2 or counts.max() < 4:
        return None
    starts = samples.thinned(starts, history.agent_of(starts), _MOST_BLOCKS, 8, rng)
    inputs = samples.scaled_inputs(history, starts, BLOCK_ORDERS, lambda varying: varying - _NOT_BEHAVIOUR)
    sample = samples.load(history, starts, BLOCK_ORDERS, inputs, "cpu")
    recipe = BlockRecipe(sample, pick_horizon(sample.agents, sample.times, sample.starts, BLOCK_ORDERS))
    steps, agents = min(most_steps, 60 + len(starts) // 40), torch.from_numpy(sample.agents)
    for step, batch in enumerate(torch.from_numpy(recipe.batches(rng, steps))):
        recipe.step(sample.values[batch], agents[batch], step, steps)
    recipe.finish(recipe.network, rng)
    return Encoder("pooled", inputs, recipe.network.export())
