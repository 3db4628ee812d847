"""What Hyperliquid's order statuses mean."""

import polars as pl

from monitor.formats.rows import Rows
from monitor.settings.input import FillMapping, Mapping

_AS_OF_A_FILL = {"coin": "order.coin", "side": "order.side", "px": "order.limitPx", "oid": "order.oid"}
PATHS = ("status", "statusTimestamp", "order.sz", "order.origSz", *_AS_OF_A_FILL.values())


def as_messages(entries: pl.DataFrame, rows: Rows, mapping: Mapping) -> pl.DataFrame:
    """Statuses get their `order_event`, and their cells under a fill's names. Fills stay as they are."""
    assert isinstance(mapping, FillMapping)
    status = pl.col("status").str.to_lowercase()
    event = (
        pl.when(status == "open")
        .then(pl.lit("new"))
        .when(status.str.ends_with("rejected"))
        .then(pl.lit("reject"))
        .when(status.str.ends_with("canceled") | (status == "scheduledcancel"))
        .then(pl.lit("cancel"))
    )
    # A fill has its block's time in whole milliseconds. With more digits, an order would follow its own fills.
    time = pl.coalesce("statusTimestamp", pl.col("time").str.replace(r"(\.\d{3})\d+", "$1"))
    size = pl.coalesce(pl.when(status == "open").then("order.origSz"), "order.sz")
    own = {name: pl.col(path) for name, path in _AS_OF_A_FILL.items()} | {
        "time": time,
        "sz": size,
        "counterparty": None,
    }
    cells = {name: pl.when(status.is_null()).then(name).otherwise(value) for name, value in own.items()}
    entries = entries.with_columns(order_event=event, **cells)
    is_status = entries["status"].is_not_null()
    rows.skip(is_status & entries["order_event"].is_null(), "other_status")
    # The websocket's statuses name no user.
    rows.skip(
        is_status & entries["user"].is_null() & (not mapping.agent and "agent" not in mapping.derive), "unattributed"
    )
    return entries
