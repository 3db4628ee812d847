"""Made-up flows of messages, and an alert's figures worked out plainly from its input."""

import numpy as np
import polars as pl
import pytest

from monitor.engine import Engine
from monitor.events import FILLS, OPTIONAL_FILL_COLUMNS, SECOND
from monitor.settings.config import Config

EVENT = pl.col("order_event")


def ns(text):
    return int(np.datetime64(text.removesuffix("Z"), "ns").astype(np.int64))


def sent(event, seconds, agent="a", ids=None):
    """Events at some seconds after Monday's midnight."""
    times = ns("2025-01-06") + (np.asarray(seconds) * SECOND).astype(np.int64)
    rows = pl.DataFrame({"time": times, "order_id": times if ids is None else ids, "order_event": event})
    usual = {"agent": agent, "instrument": "X", "side": 1, "quantity": 1, "price": 10}
    rows = rows.with_columns(**{name: pl.lit(value) for name, value in usual.items()})
    return rows.cast({name: dtype for name, dtype in (FILLS | OPTIONAL_FILL_COLUMNS).items() if name in rows})


def cancelled(seconds, lives, agent="a"):
    placed = sent("new", seconds, agent)
    return merged(placed, sent("cancel", seconds + lives, agent, placed["order_id"]))


def usual(hour, count=600, agent="a"):
    """An order every five seconds or so. Each is amended, and cancelled after about half a minute."""
    rng = np.random.default_rng(int(hour))
    seconds, lives = 3600 * hour + rng.exponential(5, count).cumsum(), rng.lognormal(3.4, 0.5, count)
    amends = sent("amend", seconds + lives / 2, agent, sent("new", seconds)["order_id"])
    return merged(cancelled(seconds, lives, agent), amends)


def loop(hour, count=500, agent="a"):
    return cancelled(3600 * hour + 0.02 * np.arange(count), 0.007, agent)


def merged(*parts):
    return pl.concat(parts, how="diagonal").sort("time", maintain_order=True)


def message_alerts(model, *parts, config=None):
    return Engine(model, config or Config()).process(merged(*parts)).alerts.filter(evidence="messages")


def with_lives(events):
    placed = pl.col("time").filter(EVENT == "new").first().over("agent", "order_id")
    return events.with_columns(life=pl.when(EVENT == "cancel").then((pl.col("time") - placed) / SECOND))


def assert_true_of_its_periods(alert, events):
    own = with_lives(events.filter(agent=alert["agent"]))
    assert alert["indicators"]
    for when, names in (("before", ("before_start", "before_end")), ("after", ("onset", "time"))):
        start, end = (ns(alert[name]) for name in names)
        period = own.filter(pl.col("time").is_between(start, end))
        count = {name: len(period.filter(name == EVENT)) for name in ("fill", "new", "amend", "cancel", "reject")}
        messages = len(period) - count["fill"]
        figures = {
            "message_rate": messages / (end - start) * 60 * SECOND,
            "amend_share": count["amend"] / messages,
            "cancel_share": count["new"] and min(count["cancel"] / count["new"], 1),
            "reject_share": count["reject"] / messages,
            "life": period["life"].median(),
            "messages_per_fill": count["fill"] and messages / count["fill"],
        }
        for shown in alert["indicators"]:
            assert shown[when] == pytest.approx(figures[shown["name"]], rel=1e-3), (when, shown)
