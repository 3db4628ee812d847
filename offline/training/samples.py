"""The windows that training holds on its device, as features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from monitor.arrays import Array
from monitor.behavior.encoders import Inputs
from monitor.behavior.features import BY_COLUMNS, FEATURES, features
from monitor.errors import MonitorError
from monitor.settings.training import TrainingSettings
from offline.history import History
from offline.training.triplets import Triplets

PAPER_INPUTS = ("gap", "size", "side", "modified", "bid_path", "ask_path", "bid_size", "ask_size")
_LSTM_ONLY = {"price_path", "bid_path", "ask_path", "bid_size", "ask_size"}
_QUEUES = BY_COLUMNS["bid_size", "ask_size"]
_LEFT_OUT = {"basic": {"modified", *_QUEUES}, "basic+m": {*_QUEUES}, "basic+m+qs": set()}
_CHUNK = 50_000  # orders


@dataclass(frozen=True)
class Sample:
    """Windows, each agent's together and in order."""

    starts: Array
    agents: Array
    times: Array
    length: int
    values: Tensor  # float16 (windows, length, features)

    def triplets(self, horizon: int) -> Triplets:
        return Triplets(self.agents, self.times, self.starts, self.length, horizon)


def fit_inputs(history: History, starts: Array, length: int, settings: TrainingSettings) -> Inputs:
    """The features that the settings allow and that vary over these windows, with their scaling."""

    def choose(varying: set[str]) -> set[str]:
        varying -= _LEFT_OUT[settings.inputs]
        if settings.encoder == "pooled":
            return varying - _LSTM_ONLY
        # Without quotes, the price paid stands for the bid and the ask.
        return varying & {*PAPER_INPUTS, "bid_path" if "bid_path" in varying else "price_path"}

    return scaled_inputs(history, starts, length, choose)


def scaled_inputs(history: History, starts: Array, length: int, choose: Callable[[set[str]], set[str]]) -> Inputs:
    """`choose` is given the features that vary."""
    spread_out = starts[:: 1 + len(starts) * length // (4 * _CHUNK)]
    values = features(history.orders, spread_out, length, FEATURES).reshape(-1, len(FEATURES))
    known = [column[np.isfinite(column)] for column in values.T]
    moments = [(each.mean(dtype=float), each.std(dtype=float)) if len(each) else (0, 0) for each in known]
    mean, deviation = np.array(moments, np.float32).T
    wanted = choose({name for name, size in zip(FEATURES, deviation, strict=True) if size > 1e-6})
    if not wanted:
        raise MonitorError("every order in the input is alike, so there is no behaviour to learn")
    kept = [place for place, name in enumerate(FEATURES) if name in wanted]
    return Inputs([FEATURES[place] for place in kept], mean[kept], deviation[kept])


def thinned(starts: Array, agents: Array, limit: int, run: int, rng: np.random.Generator) -> Array:
    """At most `limit` windows, dropping from the busiest agents first. Runs of `run` stay whole, for near positives."""
    place = np.arange(len(starts)) - np.searchsorted(agents, agents)
    lots = rng.random(len(starts))[np.arange(len(starts)) - place % run] * np.bincount(agents)[agents]
    return starts[np.sort(np.argsort(lots, kind="stable")[:limit])]


def load(
    history: History, starts: Array, length: int, inputs: Inputs, device: str, shocks: np.random.Generator | None = None
) -> Sample:
    """With `shocks`, windows are set in markets of other depths and spreads, which teaches that neither matters."""
    values = torch.empty((len(starts), length, len(inputs.names)), dtype=torch.float16, device=device)
    for at in range(0, len(starts), _CHUNK // length):
        orders, chunk = history.orders, starts[at : at + _CHUNK // length]
        if shocks:
            orders, chunk = _shocked(orders, chunk, length, shocks), np.arange(len(chunk)) * (length + 1) + 1
        values[at : at + len(chunk)] = torch.from_numpy(inputs.read(orders, chunk, length))
    return Sample(starts, history.agent_of(starts), history.orders["time"][starts], length, values)


def _shocked(orders: Array, starts: Array, length: int, rng: np.random.Generator) -> Array:
    """Copies of the windows, each after the order before it. In half, spreads and queues are scaled by 1/3 to 3."""
    copies = orders.take(starts[:, None] + np.arange(-1, length))
    spread, depth = 3 ** (rng.uniform(-1, 1, (2, len(starts), 1)) * rng.integers(2, size=(len(starts), 1)))
    widening = np.nan_to_num((copies["ask"] - copies["bid"]) * (spread - 1) / 2)
    copies["bid"] -= widening
    copies["ask"] += widening
    copies["price"] += widening * copies["side"]
    copies["bid_size"] *= depth
    copies["ask_size"] *= depth
    return copies.ravel()
