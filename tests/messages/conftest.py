import json

import polars as pl
import pytest

import monitor
from offline.simulator import simulate
from tests.kafka.rig import read_events


class Faulty:
    """A simulated market with order events and faults, replayed by a model that was trained on fills alone."""

    def __init__(self, folder):
        self.path, self.out = folder / "orders.parquet", folder / "out"
        self.truth, self.results = json.loads((folder / "truth.json").read_text()), monitor.load_results(self.out)
        self.events, self.alerts = read_events(self.path), self.results.alerts.filter(evidence="messages")

    def alert_of(self, agent):
        (alert,) = self.alerts.filter(pl.col("agent") == agent).to_dicts()
        return alert


@pytest.fixture(scope="session")
def faulty(made_once, model_folder):
    def make(folder):
        simulate(folder, 8, 3, seed=7, orders_per_day=400, changes=[], routines=[], order_events=True)
        monitor.load(model_folder).replay_to(folder / "out", folder / "orders.parquet")

    return Faulty(made_once("faulty", make))


@pytest.fixture(scope="session")
def model(model_folder):
    return monitor.load(model_folder)
