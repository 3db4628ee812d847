"""The decisions of a period, and how much of what was closed was noise. Periods are days in UTC, as the log is."""

import csv
import io
import re
from collections import Counter, defaultdict
from datetime import date

import sqlalchemy as sa

from monitor.cases import times
from monitor.cases.filing import Row
from monitor.cases.store import Store
from monitor.cases.tables import log

COLUMNS = (
    *("decided", "who", "via", "case", "agent", "verdict", "reason"),
    *("severity", "kinds", "alerts", "first_alert", "last_alert", "reopened"),
)
ALL_KINDS = "all"


def decisions(store: Store, since: date | None, until: date | None) -> list[Row]:
    """Each closing in order, as it was made. `reopened` is when it was undone, if ever."""
    first, last = times.period(since, until, "UTC")
    entries = log.select().where(store.own(log), log.c.action.in_(["closed", "reopened"]), log.c.time >= first)
    found, standing = [], dict[str, Row]()
    with store.reading() as db:
        for entry in db.execute(entries.order_by(sa.asc(log.c.id))):
            if entry.action == "reopened":
                standing.pop(entry.case_id, {})["reopened"] = times.iso(entry.time)
            elif entry.time <= last:
                about = {"decided": times.iso(entry.time), "who": entry.who, "via": entry.via, "case": entry.case_id}
                found.append(about | {"agent": entry.agent, "reason": entry.text, "reopened": None, **entry.details})
                standing[entry.case_id] = found[-1]
    return found


def noise_by_kind(made: list[Row]) -> list[Row]:
    """Of the decisions that stand. A case counts under each kind of alert that it held, and once under `all`."""
    verdicts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for decision in made:
        for kind in () if decision["reopened"] else (*decision["kinds"], ALL_KINDS):
            verdicts[kind][decision["verdict"]] += 1
    return [
        {"kind": kind, "closed": counts.total()}
        | {verdict: counts[verdict] for verdict in ("escalated", "explained", "noise")}
        | {"noise_share": counts["noise"] / counts.total()}
        for kind, counts in sorted(verdicts.items(), key=lambda item: (item[0] == ALL_KINDS, item[0]))
    ]


def as_csv(made: list[Row]) -> bytes:
    """With a byte order mark, by which spreadsheets know UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *([_cell(decision[name]) for name in COLUMNS] for decision in made)])
    return text.getvalue().encode("utf-8-sig")


def _cell(value: str | list[str] | None) -> str:
    """A spreadsheet runs text that starts like a formula, even in quotes; an apostrophe keeps it text."""
    text = " ".join(value) if isinstance(value, list) else value or ""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r\n]", text) else text
