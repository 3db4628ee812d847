"""Simulated and real inputs, kept in .cache between runs, and models trained afresh on another seed or on real days."""

import json
import multiprocessing
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks.measure import monitor
from offline.simulator import Change, simulate
from tests.kafka.broker import Broker

FOLDER = Path(__file__).parents[1] / ".cache" / "bench"
# Ten days each, at 1,000 orders an agent a day unless stated.
MARKETS = {
    "training": {"seed": 100},
    "tiny": {"days": 1, "orders_per_day": 100},
    "usual": {},
    "large": {"agents": 300},
    "huge": {"agents": 1000},
    "changing": {"agents": 400, "days": 5, "changes": [Change(n, "abrupt", 2.5 + n / 200) for n in range(400)]},
    "events": {"days": 5, "order_events": True},
    "events_large": {"agents": 300, "days": 2, "order_events": True},
    "year": {"days": 260},
    "year_wide": {"days": 260, "agents": 300, "orders_per_day": 20, "instruments": 30, "order_events": True},
    "crowd": {"agents": 100_000, "orders_per_day": 3},
    "skewed": {"activity": {0: 270_000}},
    "instruments": {"agents": 300, "instruments": 3000},
    "endurance": {"agents": 100_000, "days": 50, "orders_per_day": 2, "activity": dict.fromkeys(range(800), 100)},
}
REAL_DATA = Path(os.environ.get("MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
REAL_MARKETS, REAL_FILLS = ("b3", "hyperevm"), 4_000_000


def apart(function, *arguments, **options):
    """In another process: a child's peak memory is never reported as less than its parent's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments, options)


def market(name):
    if (FOLDER / name / "truth.json").exists():
        return FOLDER / name
    if name in REAL_MARKETS:
        apart(_lay_end_to_end, REAL_DATA / name, FOLDER / name)
    else:
        apart(simulate, FOLDER / name, **{"seed": 8} | MARKETS[name])
    return FOLDER / name


def _lay_end_to_end(source, folder):
    """Copies of all of a real market's days. They are moved back, by whole days, so that none lies in the future."""
    days = pl.read_parquet([source / "train.parquet", source / "test.parquet"])
    span = (days["time"].max() - days["time"].min()).days + 1
    copies = reversed(range(-(-REAL_FILLS // len(days))))
    laid = pl.concat(days.with_columns(pl.col("time").dt.offset_by(f"-{copy * span}d")) for copy in copies)
    folder.mkdir(parents=True, exist_ok=True)
    laid.head(REAL_FILLS).write_parquet(folder / "orders.parquet")
    (folder / "truth.json").write_text(json.dumps({"fills": REAL_FILLS}))


def fills(name):
    return market(name) / "orders.parquet"


def count(name, what="orders"):
    return json.loads((market(name) / "truth.json").read_text())[what]


def model(encoder="pooled", market_name=None):
    """A real market has its own, from its training days. All simulated ones share one."""
    is_real = market_name in REAL_MARKETS
    folder = FOLDER / "models" / (f"{market_name}-{encoder}" if is_real else encoder)
    if not (folder / "model.json").exists():
        if is_real:
            days = [REAL_DATA / market_name / "train.parquet"]
        else:
            days = [fills("training"), "--books", market("training") / "books.parquet"]
        monitor("train", *days, "--encoder", encoder, "--model", folder, "--no-report", training__steps=600)
    return folder


def kept(name, make, *arguments):
    """A folder of results that `make(folder, *arguments)` writes once. It is deleted with the models."""
    folder = FOLDER / "models" / "results" / name
    if not folder.exists():
        with scratch() as draft:
            apart(make, draft / name, *arguments)
            folder.parent.mkdir(parents=True, exist_ok=True)
            (draft / name).rename(folder)
    return folder


def replayed():
    """The results of the usual market."""
    return kept("usual", _replay)


def _replay(out):
    books = market("usual") / "books.parquet"
    monitor("replay", fills("usual"), "--books", books, "--model", model(), "--out", out, "--no-report")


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
