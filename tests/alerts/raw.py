"""An alert's figures, worked out plainly from the raw fills."""

import polars as pl
import pytest

from monitor.alerts.periods import PASSIVE
from monitor.events import DAY


def orders_of(fills):
    """`fills` have their times in nanoseconds, and their sides as 1 and -1."""
    order = pl.col("order_id").fill_null(pl.format("row {}", pl.int_range(pl.len())))
    return (
        fills.with_columns(order_id=order, value=pl.col("quantity") * pl.col("price").abs())
        .group_by("agent", "time", "instrument", "side", "order_id", "aggressor", maintain_order=True)
        .agg(pl.sum("quantity", "value"))
    )


def nanoseconds(text):
    return pl.Series([text]).str.to_datetime(time_unit="ns", time_zone="UTC").dt.epoch("ns").item()


def figure(name, orders, start, end):
    orders = orders.filter(pl.col("time").is_between(start, end))
    if name == "passive_share":
        return 1 - orders["aggressor"].mean()
    own = orders.filter(pl.col("aggressor") != name.startswith(PASSIVE))
    gaps = own["time"].diff().drop_nulls()
    return {
        "frequency": lambda: len(own) / max((end - start) / 60e9, 1 / 60e3),
        "notional": own["value"].median,
        "direction": lambda: abs((own["value"] * own["side"]).sum()) / own["value"].sum(),
        "buy_share": (own["side"] == 1).mean,
        "bursts": (gaps < 1e9).mean,
        "regularity": ((gaps > 0) & (gaps.diff().abs() <= 0.1 * gaps.shift()))[1:].mean,
        "same_size": (own["quantity"].cast(pl.Float32).diff() == 0).mean,
        "same_instrument": (own["instrument"] == own["instrument"].shift()).mean,
    }[name.removeprefix(PASSIVE)]()


def _dealt(rows, alert, by, first, last):
    """Value and count by name, over the orders or fills that the alert is about."""
    rows = rows.filter(pl.col("time").is_between(nanoseconds(alert[first]), nanoseconds(alert[last])))
    if alert["evidence"] != "roles":
        rows = rows.filter(aggressor=alert["evidence"] == "taking")
    return {name: sums for name, *sums in rows.group_by(by).agg(pl.sum("value"), count=pl.count(by)).rows()}


def assert_dealings_are_true(alerts, fills):
    """The tables by instrument and by counterparty, and what is said to have gathered."""
    for alert in alerts.to_dicts():
        own = fills.filter(agent=alert["agent"])
        valued = own.with_columns(value=pl.col("quantity") * pl.col("price").abs())
        for by, rows in ("instrument", orders_of(own)), ("counterparty", valued):
            if by not in own.columns:
                assert alert[f"by_{by}"] is None
                continue
            told = [each for each in alert["gathered"] if (each["on"] == "instrument") == (by == "instrument")]
            for when, period in ("before", ("before_start", "before_end")), ("after", ("onset", "time")):
                sums = _dealt(rows, alert, by, *period)
                among, rest = sum(count for _, count in sums.values()), dict(sums)
                for row in alert[f"by_{by}"] or ():
                    parts = [rest.pop(row["name"], (0, 0))] if row["name"] else [(0, 0), *rest.values()]
                    value, count = map(sum, zip(*parts, strict=True))
                    if row[when] is not None:
                        total = sum(value for value, _ in sums.values())
                        assert row[when] == pytest.approx(value, rel=1e-3, abs=2e-6 * total), alert
                        assert row[f"count_{when}"] == count, alert
                for each in told:
                    count = sums.get(each["name"], (0, 0))[1]
                    assert each[when] == pytest.approx(count / among, rel=1e-3) or each[when] is None, alert
                    assert when == "before" or f"({count:,} of {among:,} " in alert["summary"]


def assert_true_of_the_fills(alerts, fills):
    """Every figure holds for the period that the alert names."""
    by_agent = orders_of(fills).partition_by("agent", as_dict=True)
    assert_dealings_are_true(alerts, fills)
    for alert in alerts.to_dicts():
        orders = by_agent[(alert["agent"],)]
        times = [nanoseconds(alert[name]) for name in ("before_start", "before_end", "onset", "time")]
        assert times == sorted(times) and alert["indicators"], alert
        for shift in alert["indicators"]:
            for value, period in ((shift["before"], times[:2]), (shift["after"], times[2:])):
                assert value == pytest.approx(figure(shift["name"], orders, *period), rel=1e-3, abs=1e-4), alert
        assert set(alert["instruments"]) <= set(orders.filter(pl.col("time").is_between(*times[2:]))["instrument"])
        if alert["value"] is not None:
            assert alert["value"] == pytest.approx(
                orders.filter(pl.col("time").is_between(*times[2:]))["value"].sum(), rel=1e-3
            )
        if alert["dormant_days"] is not None:
            pause = orders.filter(pl.col("time") <= times[2])["time"].diff().max() / DAY
            assert alert["dormant_days"] <= pause + 0.05, alert
