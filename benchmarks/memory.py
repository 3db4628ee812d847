"""A worker's memory over 14 million orders of 100,000 agents, most of them rarely active."""

import time
from collections import Counter

import polars as pl
import safetensors.numpy

from benchmarks import inputs
from benchmarks.measure import table
from benchmarks.stream import worker
from monitor.engine import Engine
from monitor.formats import read_files
from monitor.model import Model
from monitor.settings.config import Config


def rows(servers):
    running, samples = worker(servers, "endurance", "--stop-at-end", name="endurance"), []
    while megabytes := running.megabytes():
        samples.append(megabytes)
        time.sleep(0.5)
    usage, fifth = running.finish(), len(samples) // 5
    yield "Peak MB in each fifth of the run", ", ".join(f"{max(samples[i * fifth :][:fifth]):,.0f}" for i in range(5))
    yield "Peak MB", f"{usage.megabytes:,.0f}"
    yield "Orders a CPU-second", f"{inputs.count('endurance') / usage.cpu:,.0f}"
    restart = worker(servers, "endurance", "--stop-at-end", name="endurance").finish()
    yield "A restart, restoring all state", f"{restart.wall:.1f} s, {restart.megabytes:,.0f} MB"


def state_row(title, agents, commit):
    """`agents` is a slice of the market's, from the busiest down. A commit follows so many fills."""
    market = pl.scan_parquet(inputs.fills("endurance"))
    names = market.group_by("agent").len().sort("len", "agent", descending=True).collect()["agent"][agents].to_list()
    own = market.filter(pl.col("agent").is_in(names)).collect()
    with inputs.scratch() as folder:
        own.write_parquet(path := folder / "own.parquet")
        fills = pl.concat(batch.events for batch in read_files([path], "fills", Config()))
    engine, changed, orders = Engine(Model.load(inputs.model()), Config()), 0, 0
    for batch in fills.iter_slices(commit):
        orders += engine.process(batch).counts["orders"]
        changed += sum(map(len, engine.changes()))
    tables = Counter()
    for piece in engine.snapshot():
        for name, column in safetensors.numpy.load(piece).items():
            tables[name.partition("/")[0]] += column.nbytes / len(names)
    largest = ", ".join(f"{name} {size:,.0f}" for name, size in tables.most_common(8))
    return title, f"{tables.total():,.0f}", largest, f"{changed / orders:,.0f}"


def main():
    markets = (
        ("Busy, 250 fills each a commit", slice(0, 800, 8), 25_000),
        ("Quiet, 2 fills each", slice(800, None, 40), 5000),
    )
    header = "Agents", "bytes of state each", "the largest tables", "bytes of changes an order"
    table("State", header, [inputs.apart(state_row, *market) for market in markets])
    with inputs.kafka("endurance") as servers:
        table(f"Memory: {inputs.count('endurance'):,} orders of 100,000 agents", ["", "measured"], rows(servers))
