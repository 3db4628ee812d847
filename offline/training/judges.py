"""Training a judge to tell planted changes from the recorded flow."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.arrays import Array
from monitor.evidence.comparison import GENERAL
from monitor.evidence.judge import Judge, log_odds
from offline.training.examples import Examples

_CHANGED, _UNCHANGED = 256, 512  # examples in a batch
_ROUND = 250  # steps between two searches for hard examples
_RARITY = 8  # Changes weigh this much less than the rest, since only the few worst false alarms matter.
_BALANCE = 0.55  # How far the changes are reweighted towards the lengths of history of the rest, from 0 to 1.
_SURE = 3.5  # log odds
_PATIENCE = 0.7  # A change weighs by its span to this power, as lasting ones matter more than bursts.
_DECAY = 0.25
_NOISE = 0.1  # deviations, added to each feature


def train_judge(examples: Examples, steps: int) -> Judge:
    """Its random numbers are torch's."""
    mean, deviation = examples.unchanged.mean(0), examples.unchanged.std(0) + examples.changed.std(0) / 2 + 0.05
    changed, unchanged = (torch.from_numpy((part - mean) / deviation) for part in examples)
    picks = torch.multinomial(_balanced(examples), steps * _CHANGED, replacement=True).view(steps, _CHANGED)
    width = 16 * round(len(mean) / 12)
    layers = nn.Linear(len(mean), width), nn.Linear(width, 16), nn.Linear(16, 1)
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    for step in range(steps):
        if step % _ROUND == 0:
            # Most examples soon teach nothing. The hard ones are drawn more often, and weigh as much less.
            with torch.no_grad():
                hardness = network(unchanged)[:, 0].sigmoid() + 1e-9
            chances = 0.7 * hardness / hardness.mean() + 0.3
            draws = torch.multinomial(chances, _ROUND * _UNCHANGED, replacement=True).view(_ROUND, _UNCHANGED)
        drawn = draws[step % _ROUND]
        batch = torch.cat([changed[picks[step]], unchanged[drawn]])
        hits, false = network(batch + _NOISE * torch.randn_like(batch))[:, 0].split([_CHANGED, _UNCHANGED])
        # The recorded flow has real changes too, so an example that is surely one costs no more than a likely one.
        wrong = functional.softplus(false) - functional.softplus(false - _SURE)
        loss = functional.softplus(-hits).mean() + _RARITY * (wrong / chances[drawn]).mean()
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, 2 * (1 - step / steps) + 0.01)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    first, first_bias, *middle, last_bias = (p.detach().numpy().T.copy() for p in network.parameters())
    first /= deviation[:, None]
    second, second_bias, third = middle
    return Judge(first, first_bias - mean @ first, second, second_bias, third, last_bias + math.log(_RARITY))


def evidence_in(judge: Judge, features: Array) -> Array:
    """The log odds of each example."""
    layers = [np.empty((len(features), weights.shape[1]), np.float32) for weights in judge[::2]]
    log_odds(judge, features, *layers)
    return layers[-1][:, 0]


def _balanced(examples: Examples) -> Tensor:
    """The weight of each change. Without them, a short history would by itself suggest one."""
    changed, unchanged = (part[:, GENERAL.index("reference")].astype(int) for part in examples)
    spans = 2 ** examples.changed[:, GENERAL.index("span")] - 1
    counts = [np.bincount(lengths, minlength=16) + len(lengths) / 100 for lengths in (changed, unchanged)]
    return torch.from_numpy((counts[1] / counts[0])[changed] ** _BALANCE * spans**_PATIENCE / np.mean(spans**_PATIENCE))
