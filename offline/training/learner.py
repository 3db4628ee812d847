"""One training run, a round of steps at a time, each round checked on the validation windows."""

import copy
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from monitor.behavior.networks import Network
from monitor.errors import MonitorError
from offline.evaluation.failure_rate import failure_rates
from offline.training.checkpoints import Checkpoint
from offline.training.recipes import Recipe, triplet_loss
from offline.training.samples import Sample

PATIENCE = 8  # rounds without a better validation score
_AVERAGING = 0.01  # the share of the averaged weights that each step replaces
_COLLAPSED = 1e-8  # total variance of the embeddings
_VALIDATION_TRIPLETS = 20_000


@dataclass(frozen=True)
class Point:
    """The end of a round. Validation figures are None if the validation windows hold no triplet."""

    step: int
    train_loss: float
    validation_loss: float | None
    validation_failure: float | None


class Learner:
    def __init__(self, recipe: Recipe, validation: Sample, horizon: int, seed: int, steps: int, averaged: bool) -> None:
        self._recipe, self._train, self._validation = recipe, recipe.sample, validation
        self._horizon, self._seed, self._steps, self._averaged = horizon, seed, steps, averaged
        self._agents = torch.from_numpy(self._train.agents).to(self._train.values.device)
        self.latest: Network = copy.deepcopy(recipe.network).eval()  # averaged over recent steps
        self.best: Network = copy.deepcopy(self.latest)
        self.curve: list[Point] = []
        self._twins = list(zip(self.latest.state_dict().values(), recipe.network.state_dict().values(), strict=True))

    @property
    def step(self) -> int:
        return self.curve[-1].step if self.curve else 0

    @property
    def best_round(self) -> int:
        """The last one whose validation failure rate is the lowest, within the recipe's tolerance."""
        scores = [point.validation_failure or 0 for point in self.curve]
        return max(at for at, score in enumerate(scores) if score <= min(scores) * (1 + self._recipe.tolerance))

    @property
    def stalled(self) -> bool:
        return bool(self.curve) and len(self.curve) - 1 - self.best_round >= PATIENCE

    def train_round(self, steps: int) -> None:
        """Its random numbers depend only on the seed and the step, so a resumed run equals an unbroken one."""
        recipe, first, device = self._recipe, self.step, self._train.values.device
        rng = np.random.default_rng([self._seed, first])
        torch.manual_seed(rng.integers(2**63))
        numbers = range(first, first + steps)
        batches = torch.from_numpy(recipe.batches(rng, steps)).to(device)
        rates = torch.tensor([recipe.learning_rate(step, self._steps) for step in numbers], device=device)
        # Early steps count for more in the average, so that the initial weights fade quickly.
        shares = [max(_AVERAGING, 4 / (step + 4)) if self._averaged else 1.0 for step in numbers]
        # All that a step reads is on the device and nothing is read back, so a GPU never waits for the host.
        total = torch.zeros((), device=device)
        for inputs in zip(batches, rates, torch.tensor(shares, device=device), strict=True):
            total += self._learn(*inputs)
        self._stop_if_not_finite(total, first + steps)
        recipe.finish(self.latest, rng)
        self._stop_if_collapsed(first + steps)
        self.curve.append(Point(first + steps, float(total) / steps, *self._validate()))
        if self.best_round == len(self.curve) - 1:
            self.best.load_state_dict(self.latest.state_dict())

    def save(self, checkpoint: Checkpoint) -> None:
        moments = {str(number): state for number, state in enumerate(self._recipe.optimiser.state)}
        networks = {name: network.state_dict() for name, network in self._networks().items()}
        checkpoint.save(networks | moments, [asdict(point) for point in self.curve])

    def resume(self, checkpoint: Checkpoint) -> None:
        if saved := checkpoint.load():
            parts, curve = saved
            for name, network in self._networks().items():
                network.load_state_dict(parts.pop(name))
            for number, state in enumerate(self._recipe.optimiser.state):
                for name, tensor in state.items():
                    tensor.copy_(parts[str(number)][name])
            self.curve = [Point(**point) for point in curve]

    def _networks(self) -> dict[str, Network]:
        return {"network": self._recipe.network, "latest": self.latest, "best": self.best}

    def _learn(self, batch: Tensor, learning_rate: Tensor, share: Tensor) -> Tensor:
        """One step, whose weights replace `share` of the average. Returns its loss."""
        windows, agents = self._train.values.index_select(0, batch), self._agents[batch]
        loss = self._recipe.step(windows, agents, learning_rate)
        for old, new in self._twins:
            old.lerp_(new, share)
        return loss

    def _embed(self, windows: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([self.latest(chunk.float()) for chunk in torch.split(windows, 256)]).cpu()

    def _stop_if_not_finite(self, loss: Tensor, step: int) -> None:
        if not all(tensor.isfinite().all() for tensor in (loss, *self.latest.parameters())):
            raise MonitorError(f"training stopped at step {step}: the loss is not a number; try another training.seed")

    def _stop_if_collapsed(self, step: int) -> None:
        windows = self._train.values
        if self._embed(windows[:: 1 + len(windows) // 256]).var(0).sum() < _COLLAPSED:
            raise MonitorError(
                f"training stopped at step {step}: the encoder collapsed, and gives every window the same embedding; "
                "check with `monitor check` that the agents' orders differ, or try another training.seed"
            )

    def _validate(self) -> tuple[float | None, float | None]:
        """The paper's loss on fixed triplets, and the failure rate as a mean over agents."""
        sample = self._validation
        triplets = sample.triplets(self._horizon)
        if not triplets.usable.any():
            return None, None
        embeddings = self._embed(sample.values)
        drawn = triplets.draw(np.random.default_rng(0), _VALIDATION_TRIPLETS, np.ones(len(embeddings)))
        rates = failure_rates(embeddings.numpy(), sample.agents, sample.times, self._horizon, max_anchors=50)
        return float(
            triplet_loss(embeddings[drawn[0]], embeddings[drawn[1]], embeddings[drawn[2]])
        ), rates.mean_over_agents
