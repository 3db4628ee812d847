"""Made-up input that reaches the compiled loops, so that they are ready before real input comes.

`tests/test_compiling.py` fails if `monitor compile` leaves a loop out.
"""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from monitor.books.market import Market
from monitor.engine import Engine
from monitor.events import BUY, OPTIONAL_FILL_COLUMNS, SECOND, TOP_OF_BOOK, Kind, as_iso, side_as_word
from monitor.formats import Decoder, encode, read_files
from monitor.model import Model
from monitor.settings.config import Config

START = 1_700_000_000 * SECOND
WINDOWS = 40


def made_up_fills(count: int, agents: int = 1) -> pl.DataFrame:
    """With every optional column, some messages and a liquidation. The last quarter is a change that will alert."""
    row = pl.int_range(count)
    number, late = row // agents, row >= count * 3 // 4
    size = (1.0 + number % 7 + row % agents) * pl.when(late).then(1000).otherwise(1)
    event = pl.when(number % 5 == 0).then(pl.lit("new")).otherwise(pl.lit("fill"))
    return pl.select(
        *(size.alias(name) for name in ("quantity", "order_quantity", "notional")),
        *((1.0 + number % 11).alias(name) for name in ("price", "realized_pnl", *TOP_OF_BOOK)),
        *(row.cast(pl.String).alias(name) for name in ("order_id", "trade_id")),
        time=START + row * SECOND,
        agent=pl.format("agent {}", row % agents),
        instrument=pl.when(late).then(pl.lit("B")).otherwise(pl.lit("A")),
        counterparty=pl.lit("another"),
        side=pl.lit(BUY, pl.Int8),
        aggressor=number % 3 > 0,
        modified=number % 4 == 0,
        liquidation=number == 1,
        order_event=event.cast(OPTIONAL_FILL_COLUMNS["order_event"]),
    )


def made_up_books(count: int, instrument: str = "A") -> pl.DataFrame:
    row = pl.int_range(count)
    return pl.select(
        time=START + row * SECOND,
        instrument=pl.lit(instrument),
        bid_prices=pl.concat_list(9.0 - row % 2, 7.0),
        bid_sizes=pl.concat_list(1.0 + row % 3, 5.0),
        ask_prices=pl.concat_list(11.0 + row % 2, 13.0),
        ask_sizes=pl.concat_list(1.0 + row % 5, 5.0),
    )


def rehearse(model: Model, config: Config, kinds: Collection[Kind]) -> None:
    """What a worker on topics of these kinds does, with an engine and a market that are then thrown away."""
    fills = _as_read(made_up_fills(WINDOWS * config.windows.length), "fills", config)
    if {"quotes", "books"} & set(kinds):
        market = Market(model.maps, config.books)
        market.add_books(_as_read(made_up_books(2, next(iter(model.maps), "A")), "books", config))
        fills = market.join(fills)
    if "fills" in kinds:
        engine = Engine(model, config)
        engine.process(fills)
        engine.flush()
        engine.changes()
        Engine(model, config, warm=engine).process(fills.tail(1))


def rehearse_formats(folder: Path) -> None:
    """Those that need other loops than our own JSON does. It writes a few files into `folder`."""
    fills = as_exported(made_up_fills(2))
    fills.write_csv(folder / "fills.csv")
    fills.write_avro(folder / "fills.avro", name="fill")
    for name in ("fills.csv", "fills.avro"):
        list(read_files([folder / name], "fills", Config()))
    fix = b"8=FIX.4.4|35=8|1=a|150=F|55=A|54=1|32=1|31=1|60=20250314-09:30:00|10=000|"
    # A message that names no schema is read without a call to the registry.
    for settings, message in ({"format": "fix"}, fix), ({"registry": {"url": "http://unused.invalid"}}, b"{}"):
        Decoder("fills", Config.model_validate({"input": settings})).decode([message], str)


def as_exported(fills: pl.DataFrame) -> pl.DataFrame:
    """As a user's table has them."""
    return fills.with_columns(side_as_word(), as_iso(pl.col("time")), pl.col("order_event").cast(pl.String))


def _as_read(events: pl.DataFrame, kind: Kind, config: Config) -> pl.DataFrame:
    return Decoder(kind, config).decode(encode(events, kind).cast(pl.Binary).to_list(), str).events
