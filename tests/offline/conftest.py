"""The commands are called in this process: starting torch anew for each would take most of the suite's time."""

import json
from datetime import datetime

import polars as pl
import pytest

from monitor.cli.train import train
from offline.evaluation import detection
from offline.simulator import simulate
from offline.training import calibration

QUICK = {"training": {"steps": 60}, "clusters": {"tsne_windows": 60, "elbow_limit": 10}, "books": {"columns": 3}}
FIRST_UNSEEN = datetime(2025, 1, 13)


@pytest.fixture(scope="session")
def study(made_once):
    """A market of seven days, quick settings, and a model of the first five."""

    def make(folder):
        simulate(folder, agents=12, days=7, seed=3, instruments=1, orders_per_day=500)
        (folder / "quick.yaml").write_text(json.dumps(QUICK))
        pl.read_parquet(folder / "orders.parquet").filter(unseen()).write_parquet(folder / "unseen.parquet")
        train_on(folder, folder / "model", books=[folder / "books.parquet"], report=True)

    return made_once("study", make)


@pytest.fixture
def few_planted_cases(monkeypatch):
    """For tests that evaluate a model, and read nothing of what it catches."""
    monkeypatch.setattr(detection, "CASES", 5)


@pytest.fixture
def brief_detector(monkeypatch):
    """For tests that train a model, and read nothing of its detector."""
    monkeypatch.setattr(calibration, "ENCODER_STEPS", 30)
    monkeypatch.setattr(calibration, "CASES", 400)


def unseen():
    return pl.col("time").dt.date() >= FIRST_UNSEEN.date()


def train_on(study, model, **options):
    usual = {"orders": [study / "orders.parquet"], "before": FIRST_UNSEEN, "config_file": study / "quick.yaml"}
    train(model_folder=model, **{**usual, "report": False, **options})
