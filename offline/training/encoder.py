"""Training an encoder on a history of orders."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monitor.arrays import Array
from monitor.behavior.encoders import Encoder, Inputs
from monitor.errors import MonitorError
from monitor.ops.terminal import progress
from monitor.settings.base import format_duration, nanoseconds
from monitor.settings.config import Config
from monitor.settings.training import TrainingSettings
from offline.history import History
from offline.training import samples
from offline.training.checkpoints import Checkpoint
from offline.training.devices import choose_device
from offline.training.learner import Learner
from offline.training.recipes import BATCH, PaperRecipe, PooledRecipe, Recipe
from offline.training.samples import Sample
from offline.training.selection import Days, select_agents
from offline.training.triplets import Triplets, pick_horizon

_ROUNDS, _ROUND_STEPS = 20, (50, 500)
_OFFSETS = 10  # training windows begin this many times within one window's length
_RUN = 4  # window lengths that thinning keeps together
_VALIDATION_WINDOWS = 5000
_USUAL_LENGTH = 50


def train_encoder(
    history: History, days: Days, config: Config, checkpoint_folder: Path | None = None
) -> tuple[Encoder, dict[str, Any]]:
    """The encoder, and a record of the run. A checkpoint of the same run in the folder is resumed, and left there."""
    settings, began = config.training, time.monotonic()
    device, selected = choose_device(settings.device), select_agents(history, config)
    starts = _of_agents(days.train_windows(history, config.windows), history, selected)
    horizon = _horizon(history, starts, config)
    inputs = samples.fit_inputs(history, starts, config.windows.length, settings)
    train, validation = _load(history, days, config, selected, len(starts), inputs, device)
    _require_triplets(train.triplets(horizon), horizon)
    # The pooled encoder's steps are too small to share between threads.
    with seeded(settings.seed, 1 if settings.encoder == "pooled" else None, device):
        recipe: Recipe = (PooledRecipe if settings.encoder == "pooled" else PaperRecipe)(train, horizon)
        steps = settings.steps or math.ceil((settings.epochs or 0) * len(starts) / BATCH)
        steps = steps or recipe.default_steps(len(starts))
        averaged = settings.early_stopping or settings.encoder == "pooled"  # the paper has neither
        learner = Learner(recipe, validation, horizon, settings.seed, steps, averaged)
        run = _digest(settings, steps, train, validation)
        checkpoint = Checkpoint(checkpoint_folder, run) if checkpoint_folder else None
        resumed_from = _fit(learner, steps, settings.early_stopping, checkpoint)
    network = learner.best if settings.early_stopping else learner.latest
    record = {
        "horizon": _as_text(horizon),
        "horizon_ns": horizon,
        "horizon_picked": settings.horizon is None,
        "agents": sorted({history.agents[agent] for agent in np.unique(train.agents)}),
        "windows": len(starts),
        "inputs": inputs.names,
        "steps": learner.step,
        "best_step": learner.curve[learner.best_round].step if settings.early_stopping else learner.step,
        "resumed_from": resumed_from,
        "device": device,
        "seconds": round(time.monotonic() - began, 1),
        "curve": [asdict(point) for point in learner.curve],
    }
    return Encoder(settings.encoder, inputs, network.export()), record


def _fit(learner: Learner, steps: int, early_stopping: bool, checkpoint: Checkpoint | None) -> int:
    """Returns the step that it resumed from."""
    if checkpoint:
        learner.resume(checkpoint)
    resumed_from, each = learner.step, int(np.clip(math.ceil(steps / _ROUNDS), *_ROUND_STEPS))
    with progress() as bars:
        bar = bars.add_task("Training the encoder", total=steps, completed=learner.step)
        while learner.step < steps and not (early_stopping and learner.stalled):
            learner.train_round(min(each, steps - learner.step))
            if checkpoint:
                learner.save(checkpoint)
            bars.update(bar, completed=learner.step)
    return resumed_from


def _of_agents(starts: Array, history: History, selected: Array) -> Array:
    chosen: Array = starts[selected[history.agent_of(starts)]]
    return chosen


def _horizon(history: History, starts: Array, config: Config) -> int:
    agents, times = history.agent_of(starts), history.orders["time"][starts]
    windows = np.bincount(agents, minlength=1)
    if np.count_nonzero(windows) < 2 or windows.max() < 2:
        raise MonitorError(
            f"too little to train on: the training days hold {len(starts)} windows of {config.windows.length} orders "
            f"from {np.count_nonzero(windows)} agents; it takes at least two agents, one of them with two windows"
        )
    return nanoseconds(config.training.horizon) if config.training.horizon else pick_horizon(agents, times)


def _require_triplets(triplets: Triplets, horizon: int) -> None:
    if not triplets.usable.any():
        raise MonitorError(
            f"no agent has two windows and another agent one within {_as_text(horizon)}: "
            "give a longer --horizon, or none to have it picked"
        )


def _load(
    history: History, days: Days, config: Config, selected: Array, windows: int, inputs: Inputs, device: str
) -> tuple[Sample, Sample]:
    """Training windows overlap as far as memory allows, which multiplies what a quiet agent has to show."""
    settings, length = config.training, config.windows.length
    rng = np.random.default_rng(settings.seed)
    most = settings.max_windows * _USUAL_LENGTH // max(length, _USUAL_LENGTH)
    # Thinning needs more windows to choose from than it keeps, but not all that there are.
    stride = int(np.clip(windows * length // (10 * most), math.ceil(length / _OFFSETS), length))

    def sample(starts: Array, limit: int, run: int, shocks: bool) -> Sample:
        starts = _of_agents(starts, history, selected)
        starts = samples.thinned(starts, history.agent_of(starts), limit, run, rng)
        return samples.load(history, starts, length, inputs, device, rng if shocks else None)

    shocks = settings.encoder == "pooled" and not {"spread", "queue"}.isdisjoint(inputs.names)
    overlapping = days.train_windows(history, config.windows, stride)
    train = sample(overlapping, most, _RUN * length // stride, shocks)
    return train, sample(days.validation_windows(history, config.windows), _VALIDATION_WINDOWS, _RUN, False)


@contextmanager
def seeded(seed: int, threads: int | None = None, device: str = "cpu") -> Iterator[None]:
    """Seeds torch, and restores it afterwards."""
    usual = torch.get_num_threads()
    torch.set_num_threads(threads or usual)
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if device == "cuda" else []):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(usual)


def _digest(settings: TrainingSettings, steps: int, *parts: Sample) -> str:
    digest = hashlib.sha256(f"{steps} {settings.model_dump_json(exclude={'device'})}".encode())
    for sample in parts:
        for array in (sample.agents, sample.times, sample.values.cpu().numpy()):
            digest.update(array.data)
    return digest.hexdigest()


def _as_text(horizon: int) -> str:
    return format_duration(timedelta(microseconds=horizon // 1000))
