import fcntl
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from tests.support import monitor

pytest_plugins = ["tests.kafka.fixtures", "tests.cases.fixtures"]

# The test processes share two cores, and more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SLOWEST = (
    "alerts/test_real_markets.py",
    "offline/training/test_train.py",
    "offline/training/test_calibration.py",
    "web/test_demo.py",
    "alerts/test_dealings.py",
    "alerts/test_scenarios.py",
    "kafka/test_crashes.py",
    "kafka/test_cluster.py",
    "kafka/test_real_data.py",
    "web/test_topics.py",
    "ops/test_stack.py",
    "test_compiling.py",
)


def pytest_collection_modifyitems(items):
    """The slowest files first, and then those with most tests, so that the processes end together."""
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(SLOWEST)}
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (ranks.get(item.path, len(ranks)), -sizes[item.path], item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TESTS_ALLOW_SKIPS") == "no":
        report.outcome, report.longrepr = "failed", f"no test may be skipped here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """made_once(name, make) is a folder that `make` fills, once for all test processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def once(name, make):
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (root / f"{name}.done").exists():
                make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return once


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
    return folder if folder.is_dir() else pytest.skip("needs real market data: set MARKET_DATA to its folder")


@pytest.fixture(scope="session")
def b3_model_folder(made_once, real_data):
    return made_once("b3", lambda out: monitor("train", real_data / "b3" / "train.parquet", "--model", out))


@pytest.fixture(scope="session")
def market(made_once):
    scenario = "--agents", 12, "--days", 6, "--seed", 1
    return made_once("market", lambda out: monitor("simulate", "--out", out, *scenario, fresh=True))


@pytest.fixture(scope="session")
def model_folder(made_once, market):
    def train(out):
        arguments = market / "orders.parquet", "--books", market / "books.parquet", "--model", out
        calm_until = json.loads((market / "truth.json").read_text())["calm_until"][:10]
        quickly = {"MONITOR_TRAINING__STEPS": "300", "MONITOR_CLUSTERS__TSNE_WINDOWS": "300"}
        monitor("train", *arguments, "--before", calm_until, env=os.environ | quickly, fresh=True)

    return made_once("model", train)


@pytest.fixture(scope="session")
def replayed(made_once, market, model_folder):
    arguments = market / "orders.parquet", "--books", market / "books.parquet", "--model", model_folder
    return made_once("replayed", lambda out: monitor("replay", *arguments, "--out", out, fresh=True))
