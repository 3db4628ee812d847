"""Training a judge to tell planted changes from the recorded flow."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.arrays import Array
from monitor.evidence.comparison import GENERAL, OF_A_DIMENSION
from monitor.evidence.judge import Judge, log_odds
from offline.training.adam import Adam
from offline.training.examples import Examples

_CHANGED, _UNCHANGED = 256, 512  # examples in a batch
_ROUND = 250  # steps between two searches for hard examples
# Only the few worst false alarms matter, so changes weigh far less than the rest, and must be plain by a margin.
_RARITY, _MARGIN = 50, 2
_BALANCE = 0.4  # How far the changes are reweighted towards the lengths of history of the rest, from 0 to 1.
_PATIENCE = 0.7  # A change weighs by its span to this power, as lasting ones matter more than bursts.
_LEARNING_RATE, _DECAY = 0.004, 0.6
_NOISE = 0.15  # deviations, added to each feature
# Places are easily learned by heart, so they get more: this over the root of the number of recorded blocks.
_PLACE_NOISE = 50
_OVERCONFIDENCE = 2  # Its log odds are divided by this, which makes them about true on other days.


def train_judge(examples: Examples, effort: float) -> Judge:
    """Its random numbers are torch's. It takes fewer steps on fewer blocks, and so is less sure of itself."""
    steps = round(effort * min(max(examples.blocks / 10, 700), 2000))
    mean, deviation = examples.unchanged.mean(0), examples.unchanged.std(0) + examples.changed.std(0) / 2 + 0.05
    changed, unchanged = (torch.from_numpy((part - mean) / deviation) for part in examples[:2])
    noise = torch.full((len(mean),), _NOISE)
    noise[-len(OF_A_DIMENSION) * examples.dimensions :] = max(_PLACE_NOISE / math.sqrt(examples.blocks), _NOISE)
    picks = torch.multinomial(_balanced(examples), steps * _CHANGED, replacement=True).view(steps, _CHANGED)
    width = 64 if len(mean) > 64 else 32
    sizes = pairwise((len(mean), width, width // 2, 1))
    weights = [each.data for size in sizes for each in nn.Linear(*size).parameters()]
    # It starts by doubting every change. Else its units would all learn to find the usual, and its odds have a ceiling.
    weights[-1].fill_(-math.log(_RARITY) - _MARGIN)
    optimiser, batch = Adam(weights, _DECAY), torch.empty(_CHANGED + _UNCHANGED, len(mean))
    for step in range(steps):
        if step % _ROUND == 0:
            # Most examples soon teach nothing. The hard ones are drawn more often, and weigh as much less.
            hardness = layers(weights, unchanged)[-1][:, 0].sigmoid() + 1e-9
            chances = 0.7 * hardness / hardness.mean() + 0.3
            draws = torch.multinomial(chances, _ROUND * _UNCHANGED, replacement=True).view(-1, _UNCHANGED)
            costs = torch.div(_RARITY / _UNCHANGED, chances[draws, None])
        torch.index_select(changed, 0, picks[step], out=batch[:_CHANGED])
        torch.index_select(unchanged, 0, draws[step % _ROUND], out=batch[_CHANGED:])
        batch += torch.randn_like(batch).mul_(noise)
        rate = _LEARNING_RATE * min(1, 2 * (1 - step / steps) + 0.01)
        optimiser.step(gradients(weights, batch, costs[step % _ROUND]), rate)
    first, first_bias, second, second_bias, third, bias = (each.numpy().T.copy() for each in weights)
    first /= deviation[:, None]
    judge = Judge(first, first_bias - mean @ first, second, second_bias, third, bias + math.log(_RARITY))
    return judge.scaled(1 / _OVERCONFIDENCE)


def layers(weights: list[Tensor], batch: Tensor) -> list[Tensor]:
    """The batch, both hidden layers, and the odds. `weights` are each layer's matrix and then its bias."""
    first = functional.linear(batch, *weights[:2]).relu_()
    second = functional.linear(first, *weights[2:4]).relu_()
    return [batch, first, second, functional.linear(second, *weights[4:])]


def gradients(weights: list[Tensor], batch: Tensor, costs: Tensor) -> list[Tensor]:
    """Of the mean softplus(margin - odds) of the changes, plus `costs` times softplus(odds) of each later row.

    Written out, since autograd takes longer than the arithmetic of so small a network.
    """
    *inputs, odds = layers(weights, batch)
    slope = partial(torch.ops.aten.softplus_backward, beta=1, threshold=20)  # A sigmoid, rounded as autograd does.
    hits, false = odds[:_CHANGED], odds[_CHANGED:]
    slopes = torch.cat([slope(torch.full_like(hits, -1 / _CHANGED), _MARGIN - hits), slope(costs, false)])
    found: list[Tensor] = []
    for layer in 2, 1, 0:
        found[:0] = slopes.T @ inputs[layer], slopes.sum(0)
        if layer:
            slopes = (slopes @ weights[2 * layer]).mul_(inputs[layer].sign_())
    return found


def typical_evidence(judge: Judge, features: Array) -> float:
    """The median log odds of these examples."""
    layers = [np.empty((len(features), weights.shape[1]), np.float32) for weights in judge[::2]]
    log_odds(judge, features, *layers)
    return float(np.median(layers[-1]))


def _balanced(examples: Examples) -> Tensor:
    """The weight of each change. Without them, a short history or a pause would by itself suggest one."""
    span, reference, pause = (GENERAL.index(name) for name in ("span", "reference", "pause"))
    changed, unchanged = (2 * part[:, reference].astype(int) + (part[:, pause] > 0) for part in examples[:2])
    counts = [np.bincount(cells, minlength=32) + len(cells) / 200 for cells in (changed, unchanged)]
    spans = 2 ** examples.changed[:, span] - 1
    return torch.from_numpy((counts[1] / counts[0])[changed] ** _BALANCE * spans**_PATIENCE)
