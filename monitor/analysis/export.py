"""The orders on either side of an alert's onset, as evidence."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from monitor.behavior.flow import MAKING
from monitor.errors import MonitorError
from monitor.events import FILLS, as_iso, only_fills, side_as_word
from monitor.evidence.messages import Messages
from monitor.evidence.roles import Roles


def orders_around(alert: dict[str, Any], batches: Iterable[pl.DataFrame], count: int) -> pl.DataFrame:
    """The agent's `count` orders before the onset, and those from it up to the alert, or `count` if that is more.

    `batches` are fills in time order. A row is a fill of the role that the alert is about, with its `period`.
    For an alert about messages it is any order event, and `count` is of those.
    """
    onset, raised = pl.Series([alert["onset"], alert["time"]]).str.to_datetime(time_unit="ns").dt.epoch("ns")
    before = after = FILLS.to_frame()
    for fills in batches:
        own = fills.filter(pl.col("agent") == alert["agent"])
        own = own if alert.get("evidence") == Messages.name else only_fills(own)
        if "aggressor" in own.columns and alert["evidence"] == MAKING:
            own = own.filter(~pl.col("aggressor"))
        elif "aggressor" in own.columns and alert["evidence"] not in (Roles.name, Messages.name):
            own = own.filter(pl.col("aggressor").fill_null(True)).drop("aggressor")
        before = pl.concat([before, own.filter(pl.col("time") < onset)], how="diagonal")
        before = before.filter(_order_number(before) > _order_number(before).max() - count)
        after = pl.concat([after, own.filter(pl.col("time") >= onset)], how="diagonal")
        after = after.filter((_order_number(after) <= count) | (pl.col("time") <= raised))
    if not (after["time"] <= raised).any():
        raise MonitorError(
            f"these files hold no order of agent {alert['agent']} from {alert['onset']} to {alert['time']}: "
            "give the files that the alert came from"
        )
    periods = {"before": before, "after": after}
    table = pl.concat([part.select(pl.lit(name).alias("period"), pl.all()) for name, part in periods.items()])
    return table.with_columns(time=as_iso(pl.col("time")), side=side_as_word())


def write_evidence(table: pl.DataFrame, path: Path, inputs: Iterable[Path]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if path.resolve() in {source.resolve() for source in inputs}:
        raise MonitorError(f"{path} is one of the input files: choose another --out")
    table.with_columns(pl.col(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0")).write_csv(path)


def account_of(table: pl.DataFrame, alert: dict[str, Any], path: Path) -> Iterator[str]:
    """What was written, and what the files lacked."""
    before, first, last = int((table["period"] == "before").sum()), table["time"][0], table["time"][-1]
    rows = "order events" if alert["evidence"] == Messages.name else "fills"
    yield f"Wrote {before:,} {rows} from before the onset and {len(table) - before:,} from after it to {path}"
    if not before:
        yield f"In these files the agent begins at {first}, and the onset is {alert['onset']}: add the earlier files"
    if last < alert["time"]:
        yield f"In these files the agent ends at {last}, and the alert is of {alert['time']}: add the later files"


def _order_number(fills: pl.DataFrame) -> pl.Expr:
    """Counts from 1. An order's later fills get the number of the order that began last."""
    if "order_id" not in fills.columns or len(only_fills(fills)) < len(fills):
        return pl.int_range(1, pl.len() + 1)
    begins = pl.struct("time", "instrument", "side", "order_id").is_first_distinct() | pl.col("order_id").is_null()
    return begins.cum_sum().cast(pl.Int64)
