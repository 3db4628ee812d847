"""The Python API on frames that are already in memory, within one process."""

import polars as pl

import monitor
from benchmarks import inputs
from benchmarks.measure import table, timed

ROW = pl.int_range(pl.len())
CROWDS, TURNS = (3000, 30_000), 20


def rates(model):
    markets = [pl.read_parquet(inputs.fills(name)) for name in ("usual", "large")]

    def row(title, work, prepare=lambda fills: fills):
        work(prepare(markets[0].head(20_000)))  # Loads the compiled loops.
        return title, *(f"{len(fills) / timed(work, fills):,.0f}" for fills in map(prepare, markets))

    def streamed(size):
        return lambda fills: list(map(model.stream().update, fills.iter_slices(size)))

    def with_notices(fills):
        return fills.with_columns(liquidation=ROW % 5000 == 0, realized_pnl=(ROW % 5000 - 2500) * 1.0).to_pandas()

    yield row("`replay`", model.replay)
    title = "The same from pandas, `with_orders`, and with liquidations and losses"
    yield row(title, lambda fills: model.replay(fills, with_orders=True), with_notices)
    yield row("`update`, 10,000 fills a batch", streamed(10_000), lambda fills: fills.head(len(fills) // 4))
    yield row("`update`, 100 fills a batch", streamed(100), lambda fills: fills.head(10_000))


def among(model, agents):
    """Each agent has had ten fills."""
    fills = pl.read_parquet(inputs.fills("usual")).with_columns(agent=(ROW % agents).cast(pl.String))
    stream, updates, flushes = model.stream(), 0, 0
    stream.update(fills.head(10 * agents))
    stream.flush()
    for batch in fills.slice(10 * agents, 100 * TURNS).iter_slices(100):
        updates, flushes = updates + timed(stream.update, batch), flushes + timed(stream.flush)
    return f"{agents:,}", *(f"{1000 * seconds / TURNS:.0f}" for seconds in (updates, flushes))


def main():
    model = monitor.load(inputs.model())
    table("The Python API: fills a CPU-second", ["", "30 agents", "300 agents"], rates(model))
    table("A stream: CPU ms", ["agents", "`update` of 100 fills", "`flush`"], (among(model, n) for n in CROWDS))
