"""The tables that formats produce and the engine consumes. Times are int64 nanoseconds, UTC."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import polars as pl

Kind = Literal["fills", "quotes", "books"]

SECOND = 1_000_000_000
DAY = 86_400 * SECOND
# 1980 to 2100. The range is narrow enough that an epoch time's size shows its unit.
EARLIEST, LATEST = 315_532_800 * SECOND, 4_102_444_800 * SECOND
BUY, SELL = 1, -1
TIME = pl.Datetime("ns", "UTC")  # How results show a time.
UNNAMED_INSTRUMENT = ""
TOP_OF_BOOK = ("bid", "ask", "bid_size", "ask_size")

ORDER_EVENTS = ("fill", "new", "amend", "cancel", "reject")  # All but a fill are messages.
FILL, NEW, AMEND, CANCEL, REJECT = range(len(ORDER_EVENTS))
DISORDER = ("unknown_order", "fill_before_order", "changed_id", "never_closed", "day_closed")

# Always present. Only a message may have a null side, quantity or price.
FILLS = pl.Schema(
    {
        "time": pl.Int64,
        "agent": pl.String,
        "instrument": pl.String,
        "side": pl.Int8,
        "quantity": pl.Float64,
        "price": pl.Float64,
    }
)
# Present only where the input has them; a null is a missing value (a null `aggressor` is true).
OPTIONAL_FILL_COLUMNS = pl.Schema(
    {
        "aggressor": pl.Boolean(),
        "order_id": pl.String(),
        "trade_id": pl.String(),
        "notional": pl.Float64(),
        "order_quantity": pl.Float64(),
        "modified": pl.Boolean(),
        "counterparty": pl.String(),
        "liquidation": pl.Boolean(),  # A forced fill, which is no decision of the agent's.
        "realized_pnl": pl.Float64(),
        "order_event": pl.Enum(ORDER_EVENTS),  # A null is a fill.
        "original_order_id": pl.String(),  # The id that an order had before this message.
        **dict.fromkeys(TOP_OF_BOOK, pl.Float64()),
    }
)
QUOTES = pl.Schema({"time": pl.Int64, "instrument": pl.String, **dict.fromkeys(TOP_OF_BOOK, pl.Float64)})
_LEVELS = [(name, pl.List(pl.Float64)) for name in ("bid_prices", "bid_sizes", "ask_prices", "ask_sizes")]
BOOKS = pl.Schema([("time", pl.Int64), ("instrument", pl.String), *_LEVELS])
SCHEMAS: dict[Kind, pl.Schema] = {"fills": FILLS, "quotes": QUOTES, "books": BOOKS}

# `reason` is one of a few fixed words, fit for a metric label; `why` is the sentence for this row.
REJECTED = pl.Schema({"where": pl.String, "reason": pl.String, "why": pl.String, "input": pl.String})


@dataclass
class Batch:
    """Some input, fully accounted for: each row read is an event, skipped by a rule, or rejected."""

    events: pl.DataFrame
    rejected: pl.DataFrame = field(default_factory=REJECTED.to_frame)
    skipped: Counter[str] = field(default_factory=Counter)
    lost: pl.DataFrame | None = None
    """What could be read of the rejected rows. Only a batch that comes straight from a format has it."""

    @property
    def rows(self) -> int:
        return len(self.events) + len(self.rejected) + self.skipped.total()


def as_datetime(nanoseconds: pl.Expr) -> pl.Expr:
    return nanoseconds.cast(TIME)


def as_iso(time: pl.Expr) -> pl.Expr:
    """ISO 8601 text in UTC, with every digit, from nanoseconds or a datetime."""
    return as_datetime(time).dt.replace_time_zone(None).dt.to_string("%Y-%m-%dT%H:%M:%S%.9fZ")


def iso(time: int) -> str:
    """The same of one time."""
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{time % SECOND:09d}Z"


def side_as_word() -> pl.Expr:
    side = pl.col("side")
    return pl.when(side == BUY).then(pl.lit("buy")).when(side == SELL).then(pl.lit("sell")).alias("side")


def only_fills(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(pl.col("order_event").fill_null("fill") == "fill") if "order_event" in events else events


def local_day(time: pl.Expr, time_zone: str) -> pl.Expr:
    """The market's calendar day of nanoseconds or a datetime."""
    return as_datetime(time).dt.convert_time_zone(time_zone).dt.date()
