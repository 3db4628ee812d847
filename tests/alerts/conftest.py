import pytest

from monitor.model import Model
from offline.simulator import simulate
from tests.support import monitor


@pytest.fixture(scope="session")
def model(made_once):
    """Trained in full, on a calm simulated market."""

    def train(folder):
        simulate(folder, agents=18, days=5, seed=100, changes=[], routines=[], levels=1)
        monitor("train", folder / "orders.parquet", "--model", folder / "model", "--no-report")

    return Model.load(made_once("calm", train) / "model")
