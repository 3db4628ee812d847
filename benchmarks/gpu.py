"""Training steps on a GPU, beside an ordinary data-loader loop with the same network, loss, batches and features."""

import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks import inputs
from benchmarks.measure import table
from monitor.settings.config import Config
from monitor.settings.training import TrainingSettings
from offline.history import read_history
from offline.training import samples
from offline.training.learner import Learner
from offline.training.recipes import BATCH, PaperRecipe, PooledRecipe
from offline.training.triplets import HORIZONS

STEPS, ROUND = 2000, 500


class Drawn(Dataset):
    """An item is a triplet or a pair of windows, drawn beforehand, with their agents."""

    def __init__(self, recipe, steps):
        self.values, self.agents = recipe.sample.values.cpu(), torch.from_numpy(recipe.sample.agents)
        self.rows = torch.from_numpy(recipe.draw(np.random.default_rng(0), steps * BATCH).T.copy())

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, item):
        return self.values[self.rows[item]], self.agents[self.rows[item]]


def loader_seconds(recipe, workers):
    loader = DataLoader(Drawn(recipe, ROUND + STEPS), BATCH, num_workers=workers, pin_memory=True)
    for step, batch in enumerate(loader):
        if step == ROUND:
            torch.cuda.synchronize()
            began = time.perf_counter()
        recipe.step(*(part.cuda(non_blocking=True).transpose(0, 1).flatten(0, 1) for part in batch), 0.002)
    torch.cuda.synchronize()
    return time.perf_counter() - began


def our_seconds(recipe, validation):
    """With the drawing of batches, the averaging of weights and each round's checks, which the loop leaves out."""
    learner = Learner(recipe, validation, HORIZONS[0], 0, ROUND + STEPS, averaged=True)
    learner.train_round(ROUND)
    began = time.perf_counter()
    for _ in range(STEPS // ROUND):
        learner.train_round(ROUND)
    return time.perf_counter() - began


def row(history, encoder, kind, windows_a_step):
    starts = history.window_starts(50)
    chosen = samples.fit_inputs(history, starts, 50, TrainingSettings(encoder=encoder))
    train, validation = (samples.load(history, part, 50, chosen, "cuda") for part in (starts, starts[::20]))
    loop = min(loader_seconds(kind(train, HORIZONS[0]), workers) for workers in (0, 4))
    ours = our_seconds(kind(train, HORIZONS[0]), validation)
    return encoder, *(f"{STEPS * windows_a_step / seconds:,.0f}" for seconds in (ours, loop)), f"{loop / ours:.1f}x"


def main():
    if not torch.cuda.is_available():
        return print("\nTraining on a GPU: torch finds none here")
    history = read_history([inputs.fills("usual")], Config())
    rows = row(history, "lstm", PaperRecipe, 3 * BATCH), row(history, "pooled", PooledRecipe, 2 * BATCH)
    title = f"Training on {torch.cuda.get_device_name()}: windows a second"
    return table(title, ["encoder", "ours", "data-loader loop", "ratio"], rows)
