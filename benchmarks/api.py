"""The Python API on frames that are already in memory, within one process."""

import time

import polars as pl

import monitor
from benchmarks import inputs
from benchmarks.measure import table


def rate(fills, work):
    work(fills.head(20_000))  # Loads the compiled loops.
    began = time.process_time()
    work(fills)
    return f"{len(fills) / (time.process_time() - began):,.0f}"


def rows():
    model, markets = monitor.load(inputs.model()), [pl.read_parquet(inputs.fills(name)) for name in ("usual", "large")]

    def streamed(size):
        return lambda fills: list(map(model.stream().update, fills.iter_slices(size)))

    yield "`replay`, polars", *(rate(fills, model.replay) for fills in markets)
    yield "`replay`, pandas", *(rate(fills.to_pandas(), model.replay) for fills in markets)
    yield "`replay`, `with_orders`", *(rate(f, lambda fills: model.replay(fills, with_orders=True)) for f in markets)
    yield "`update`, 10,000 fills a batch", *(rate(fills, streamed(10_000)) for fills in markets)
    yield "`update`, 100 fills a batch", *(rate(fills.head(50_000), streamed(100)) for fills in markets)


def main():
    sizes = (f"{inputs.count(name, 'fills'):,} fills" for name in ("usual", "large"))
    table("The Python API: fills a CPU-second", ["", *sizes], rows())
