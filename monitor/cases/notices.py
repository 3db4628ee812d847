"""Filing notices. One joins its agent's case, unless so many agents have one at once that it is the market's event."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from monitor.cases import times
from monitor.cases.filing import BATCH, MONITOR, Filing, Row, saved_run, unknown
from monitor.cases.store import Store, storable
from monitor.cases.tables import cases, findings, log
from monitor.cases.words import CRASH, RATIOS, SILENCE, SUCCESSION

CROWD, WITHIN = 10, 3600 * times.SECOND  # So many agents, with notices this near in time, are one event.
_EVENTS = {"liquidation": CRASH, "loss": CRASH, "silence": SILENCE, "successor": SUCCESSION, "order_to_trade": RATIOS}
_COPY = "+"  # Ends the id of a notice that was filed under its agent before it was seen to be one of many.


def file_notices(store: Store, notices: Sequence[Row], run: Mapping[str, Any], time_zone: str) -> list[Row]:
    """`notices` are rows of NOTICES. Returns those that were new to the store."""
    news: list[Row] = []
    for event in dict.fromkeys(_EVENTS.values()):
        own = sorted((notice for notice in notices if _EVENTS[notice["kind"]] == event), key=_time)
        for first in range(0, len(own), BATCH):
            with store.writing() as db:
                if batch := unknown(store, db, own[first : first + BATCH]):
                    _file(store, db, event, batch, saved_run(db, store.queue, run), time_zone)
                    news += batch.values()
    return news


def _file(store: Store, db: sa.Connection, event: str, batch: dict[str, Row], run_id: str, time_zone: str) -> None:
    moments = [_time(notice) for notice in batch.values()]
    near = findings.c.time.between(moments[0] - 2 * WITHIN, moments[-1] + 2 * WITHIN)
    query = sa.select(findings, cases.c.agent, cases.c.status).join(cases, cases.c.id == findings.c.case_id)
    rows = db.execute(query.where(store.own(findings), findings.c.type == "notice", near))
    filed = {row.id: row for row in rows if _EVENTS[row.record["kind"]] == event}
    crowded = _crowded({key: row.record for key, row in filed.items() if not key.endswith(_COPY)} | batch)
    early = [
        row
        for key, row in filed.items()
        if key in crowded and key + _COPY not in filed and row.agent != event and row.status == "open"
    ]
    filing = Filing(store, db, {event, *(storable(notice["agent"]) for notice in batch.values())}, time_zone)
    joined = {row.case_id: filing.add(row.id + _COPY, row.record, row.run, under=event) for row in early}
    for key, notice in batch.items():
        filing.add(key, _as_finding(notice), run_id, under=event if key in crowded else None)
    filing.save()
    for row in early:
        _set_aside(store, db, row, sum(other.case_id == row.case_id for other in early), joined[row.case_id])


def _crowded(notices: Mapping[str, Row]) -> set[str]:
    """Those that lie in some period of WITHIN with the notices of CROWD agents."""
    keys = sorted(notices, key=lambda key: _time(notices[key]))
    moments, crowded = [_time(notices[key]) for key in keys], set[str]()
    done = 0
    for moment in sorted(set(moments)):
        first, end = bisect_left(moments, moment), bisect_right(moments, moment + WITHIN)
        agents = set()
        for at in range(first, end):
            agents.add(notices[keys[at]]["agent"])
            if len(agents) >= CROWD:
                crowded.update(keys[max(first, done) : end])
                done = end
                break
    return crowded


def _set_aside(store: Store, db: sa.Connection, finding: Any, held: int, event_case: str) -> None:
    """A case leaves the queue if it holds nothing but the event's notices, and nobody has touched it."""
    touched = sa.exists().where(log.c.case_id == finding.case_id, log.c.via != MONITOR.via)
    idle = cases.c.id == finding.case_id, cases.c.status == "open", cases.c.findings == held, ~touched
    if db.execute(cases.update().where(*idle).values(status="muted")).rowcount:
        db.execute(log.insert(), store.entry(MONITOR, "merged", finding.case_id, finding.agent, into=event_case))


def _as_finding(notice: Row) -> Row:
    """With the fields that cases read of every alert."""
    return notice | {"type": "notice", "indicators": [], "priority": None, "model_id": None}


def _time(notice: Row) -> int:
    return times.parsed(notice["time"])
