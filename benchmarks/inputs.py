"""Simulated inputs, kept in .cache between runs, and models trained afresh on another seed."""

import json
import multiprocessing
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import monitor
from offline.simulator import simulate
from tests.kafka.broker import Broker

FOLDER = Path(__file__).parents[1] / ".cache" / "bench"
# Ten days each, at 1,000 orders an agent a day unless stated.
MARKETS = {
    "training": {"seed": 100},
    "tiny": {"days": 1, "orders_per_day": 100},
    "usual": {},
    "large": {"agents": 300},
    "huge": {"agents": 1000},
    "crowd": {"agents": 100_000, "orders_per_day": 3},
    "skewed": {"activity": {0: 270_000}},
    "instruments": {"agents": 300, "instruments": 3000},
    "endurance": {"agents": 100_000, "days": 50, "orders_per_day": 2, "activity": dict.fromkeys(range(800), 1000)},
}


def apart(function, *arguments, **options):
    """In another process: a child's peak memory is never reported as less than its parent's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments, options)


def market(name):
    if not (FOLDER / name / "truth.json").exists():
        apart(simulate, FOLDER / name, **{"seed": 8} | MARKETS[name])
    return FOLDER / name


def fills(name):
    return market(name) / "orders.parquet"


def count(name, what="orders"):
    return json.loads((market(name) / "truth.json").read_text())[what]


def model(encoder="pooled"):
    folder = FOLDER / "models" / encoder
    arguments = fills("training"), "--books", market("training") / "books.parquet", "--encoder", encoder
    if not (folder / "model.json").exists():
        monitor("train", *arguments, "--model", folder, "--no-report", training__steps=600)
    return folder


@contextmanager
def scratch():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        yield Path(folder)


@contextmanager
def kafka(*markets):
    """A broker's address. Each market is in the four-partition topic of its name."""
    with scratch() as folder, Broker(folder) as broker:
        for name in markets:
            monitor("publish", fills(name), "--topic", name, "--bootstrap-servers", broker.servers)
        yield broker.servers
