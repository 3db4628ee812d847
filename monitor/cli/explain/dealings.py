"""With whom, and in what, an agent dealt around an alert, and who else changed then."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from monitor.alerts.breakdown import GROUPINGS
from monitor.alerts.wording import number
from monitor.analysis.together import changed_together
from monitor.ops.terminal import out, print_table

_ORDERS = {"taking": "aggressive orders", "making": "passive orders"}
_MOST_OTHERS = 10


def show_dealings(alert: dict[str, Any], alerts: pl.DataFrame, zone: ZoneInfo) -> None:
    for by in "instrument", "counterparty":
        if rows := alert[f"by_{by}"]:
            counted = GROUPINGS[by]
            print_table(
                f"Value by {by}, of its {_ORDERS.get(alert['evidence'], 'orders')}",
                [by, "value before", "value after", f"{counted} before", f"{counted} after"],
                [_cells(row, alert["agent"] if by == "counterparty" else None) for row in rows],
            )
    if alert["instruments"]:
        _show_others(changed_together(alert, alerts), zone)


def minute(time: datetime | str, zone: ZoneInfo) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M}"


def _cells(row: dict[str, Any], itself: str | None) -> list[str]:
    name = "all others" if row["name"] is None else row["name"] + " (itself)" * (row["name"] == itself)
    figures = row["before"], row["after"], row["count_before"], row["count_after"]
    return [name, *("unknown" if figure is None else number(figure) for figure in figures)]


def _show_others(others: pl.DataFrame, zone: ZoneInfo) -> None:
    if others.is_empty():
        out.print("No other agent has an alert at that time in these instruments.\n")
        return
    cut = f" ({_MOST_OTHERS} of {len(others):,} alerts)" * (len(others) > _MOST_OTHERS)
    print_table(
        f"Who else changed at that time in these instruments{cut}",
        ["agent", "onset", "instruments", "alert"],
        [
            (other["agent"], minute(other["onset"], zone), ", ".join(other["shared"]), other["id"])
            for other in others.head(_MOST_OTHERS).iter_rows(named=True)
        ],
    )
