"""What a message costs against a fill, and what a flood of them does to the state."""

import time

import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import inputs
from benchmarks.measure import table
from monitor.engine import Engine
from monitor.events import OPTIONAL_FILL_COLUMNS, SECOND, only_fills
from monitor.formats import Decoder, encode, read_files
from monitor.model import Model
from monitor.settings.config import Config

ROWS, FLOOD, MOST_BATCHES = 300_000, 1_000_000, 100
SIZES = 500, 20_000  # rows in a batch: live, and catching up


def as_worker(model, events, size):
    """Microseconds a row to decode it, and to process and save it; and the state's bytes."""
    events = events[: size * MOST_BATCHES]
    batches = [encode(part, "fills").cast(pl.Binary).to_list() for part in events.iter_slices(size)]
    engine, decoder, began = Engine(model, Config()), Decoder("fills", Config()), time.process_time()
    decoded = [decoder.decode(values, str).events for values in batches]
    between = time.process_time()
    for batch in decoded:
        engine.process(batch)
        engine.changes()
    seconds = between - began, time.process_time() - between
    return [1e6 * each / len(events) for each in seconds], sum(map(len, engine.snapshot()))


def flood(event, start):
    """One agent's, within a minute."""
    number = pl.int_range(FLOOD)
    return pl.select(
        time=start + number * (60 * SECOND // FLOOD),
        **{
            name: pl.lit(value)
            for name, value in {"agent": "a", "instrument": "X", "quantity": 1.0, "price": 1.0}.items()
        },
        side=pl.lit(1, pl.Int8),
        order_id=number.cast(pl.String),
        order_event=pl.lit(event, OPTIONAL_FILL_COLUMNS["order_event"]),
    )


def read(market):
    return pl.concat(batch.events for batch in read_files([inputs.fills(market)], "fills", Config()))


def rows(model):
    events = read("events")
    as_worker(model, events[:40_000], SIZES[1])  # Loads the compiled loops.
    streams = {
        "30 agents' fills alone": only_fills(events).drop("order_event")[:ROWS],
        "Their fills and messages": events[:ROWS],
        "Their messages alone": events.filter(pl.col("order_event") != "fill")[:ROWS],
        "300 agents' fills and messages": read("events_large")[: 5 * ROWS],
    }
    for name, stream in streams.items():
        costs, sizes = zip(*(as_worker(model, stream, size) for size in SIZES), strict=True)
        yield name, *(f"{decoding:.2f} + {engine:.2f}" for decoding, engine in costs), f"{sizes[1] / 1000:,.0f}"
    for name, event in (("open orders", "new"), ("rejects", "reject")):
        (decoding, engine), size = as_worker(model, flood(event, events["time"][0]), SIZES[1])
        yield f"One agent, a million {name}", "", f"{decoding:.2f} + {engine:.2f}", f"{size / 1000:,.0f}"


def main():
    with threadpool_limits(1, "blas"):
        header = "", *(f"batches of {size:,}" for size in SIZES), "state, kB"
        table("CPU µs a row: decoding + engine and state", header, rows(Model.load(inputs.model())))
