"""What was planted in the demo's market, against what the monitor found."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import polars as pl

from monitor.notices.census import Survey

_PLANTED = {
    "counterparty": "{agent} gathers on the counterparty {other}",
    "self": "{agent} trades with itself",
    "instrument": "{agent} gathers on one instrument",
    "silence": "{agent} falls silent",
    "successor": "{agent} goes on as {other}",
    "second_account": "{agent} has the second account {other}",
    "liquidation": "{agent} is liquidated",
    "crash": "A crash liquidates many agents",
    "loss": "{agent} loses all day",
}
_TIME = pl.col("time").str.to_datetime(time_zone="UTC")


def verdict(truth: dict[str, Any], alerts: pl.DataFrame, found: Survey) -> Iterator[str]:
    """`found` has the notices of every kind."""
    alerts, notices = alerts.with_columns(_TIME), found.notices.with_columns(_TIME)
    changes, incidents = truth["changes"], truth["incidents"]
    hits = 0
    for change in changes:
        own = _since(alerts, change).filter(pl.col("kind") != "return", agent=change["agent"])["time"]
        waited = len(own) and (own[0] - datetime.fromisoformat(change["time"])).total_seconds() / 60
        outcome = f"found after {waited:,.0f} minutes" if len(own) else "missed"
        yield f"  {change['agent']}, {change['kind']} change from {change['from']} to {change['to']}: {outcome}"
        hits += bool(len(own))
    causes = [*changes, *(each for each in incidents if each["kind"] in ("counterparty", "self", "instrument"))]
    explained = sum(len(_since(alerts, cause).filter(agent=cause["agent"])) for cause in causes)
    yield f"Found {hits} of {len(changes)} planted changes; {len(alerts) - explained} alerts had no planted cause"
    signs = [_sign(each, _since(alerts, each), _since(notices, each), found.look_alikes) for each in incidents]
    for incident, sign in zip(incidents, signs, strict=True):
        yield f"  {_PLANTED[incident['kind']].format_map(incident)}: {sign or 'missed'}"
    yield f"Found {sum(map(bool, signs))} of {len(incidents)} planted incidents"


def _since(table: pl.DataFrame, planted: dict[str, Any]) -> pl.DataFrame:
    return table.filter(pl.col("time") >= datetime.fromisoformat(planted["time"]))


def _sign(incident: dict[str, Any], alerts: pl.DataFrame, notices: pl.DataFrame, links: pl.DataFrame) -> str | None:
    """What shows the incident, if anything does."""
    kind, agent, other = incident["kind"], incident["agent"], incident["other"]
    match kind:
        case "counterparty" | "self" | "instrument":
            told = pl.col("gathered").list.eval(pl.element().struct.field("on")).list.contains(kind)
            sign, rows = "an alert says so", alerts.filter(told, agent=agent)
        case "second_account":
            sign, rows = "a likely look-alike", links.filter("likely", agent=other, look_alike=agent)
        case "successor":
            sign, rows = "a notice", notices.filter(kind=kind, agent=other, related=agent)
        case "crash":
            rows = notices.filter(pl.col("agent").is_in(incident["liquidated"]), kind="liquidation")
            sign = f"notices of {rows['agent'].n_unique()} of the {len(incident['liquidated'])}"
        case _:
            sign, rows = "a notice", notices.filter(kind=kind, agent=agent)
    return sign if len(rows) else None
