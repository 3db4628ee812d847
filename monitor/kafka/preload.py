"""Loading compiled loops before a worker takes partitions, so that its first batches are not slow."""

import polars as pl

from monitor.engine import Engine
from monitor.events import BUY, SECOND, TOP_OF_BOOK
from monitor.formats import Decoder, encode
from monitor.kafka.job import Job

START = 1_700_000_000 * SECOND
WINDOWS = 40


def preload(job: Job) -> None:
    """Run made-up fills through an engine that is then thrown away."""
    number = pl.int_range(WINDOWS * job.config.windows.length)
    fills = pl.select(
        (START + number * SECOND).alias("time"),
        (number % 3 > 0).alias("aggressor"),
        pl.lit(BUY, pl.Int8).alias("side"),
        *(pl.lit("rehearsal").alias(name) for name in ("agent", "instrument")),
        *((1.0 + number % 7).alias(name) for name in ("quantity", "price", "order_quantity", *TOP_OF_BOOK)),
        *(number.cast(pl.String).alias(name) for name in ("order_id", "trade_id")),
    )
    values = encode(fills, "fills").cast(pl.Binary).to_list()
    engine = Engine(job.model, job.config)
    engine.process(Decoder("fills", job.config).decode(values, str).events)
    engine.flush()
    engine.changes()
