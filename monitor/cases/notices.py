"""Filing notices. One joins its agent's case, unless so many agents have one at once that it is the market's event."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from monitor.cases import times
from monitor.cases.filing import BATCH, MONITOR, Filing, Row, saved_run, unknown
from monitor.cases.store import Store, storable
from monitor.cases.tables import cases, findings, labels, log
from monitor.cases.words import CRASH, RATIOS, SILENCE, SUCCESSION
from monitor.notices import SURVEYED

CROWD, WITHIN = 10, 3600 * times.SECOND  # So many agents, with notices this near in time, are one event.
_EVENTS = {"liquidation": CRASH, "loss": CRASH, "silence": SILENCE, "successor": SUCCESSION, "order_to_trade": RATIOS}
# On the alerts' scale, where medium runs from 1 to 3. A market-wide event has 1 more, so it leads the medium ones.
_PRIORITIES = {"low": 0.0, "medium": 2.0, "high": 4.0}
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


def surveyed_notices(store: Store) -> list[Row]:
    """The silences and successors that were filed. On topics the store is their only record."""
    holders = sa.select(labels.c.case_id).where(
        store.own(labels), labels.c.name == "kind", labels.c.value.in_(SURVEYED)
    )
    query = sa.select(findings.c.record).where(store.own(findings), findings.c.case_id.in_(holders))
    with store.reading() as db:
        records = db.scalars(query.where(findings.c.type == "notice", ~findings.c.id.endswith(_COPY)))
        return [record for record in records if record["kind"] in SURVEYED]


def _file(store: Store, db: sa.Connection, event: str, batch: dict[str, Row], run_id: str, time_zone: str) -> None:
    moments = [_time(notice) for notice in batch.values()]
    near = findings.c.time.between(moments[0] - 2 * WITHIN, moments[-1] + 2 * WITHIN)
    query = sa.select(findings, cases.c.agent, cases.c.status).join(cases, cases.c.id == findings.c.case_id)
    rows = db.execute(query.where(store.own(findings), findings.c.type == "notice", near))
    filed = {row.id: row for row in rows if _EVENTS[row.record["kind"]] == event}
    crowded = _market_wide({key: row.record for key, row in filed.items() if not key.endswith(_COPY)} | batch)
    early = [
        row
        for key, row in filed.items()
        if key in crowded and key + _COPY not in filed and row.agent != event and row.status == "open"
    ]
    filing = Filing(store, db, {event, *(storable(notice["agent"]) for notice in batch.values())}, time_zone)
    joined = {
        row.case_id: filing.add(row.id + _COPY, _as_finding(row.record, market_wide=True), row.run, under=event)
        for row in early
    }
    for key, notice in batch.items():
        filing.add(key, _as_finding(notice, key in crowded), run_id, under=event if key in crowded else None)
    filing.save()
    for case_id, agent in {row.case_id: row.agent for row in early}.items():
        _set_aside(store, db, case_id, agent, joined[case_id])


def _market_wide(notices: Mapping[str, Row]) -> set[str]:
    """A crash takes the losses of those whom it liquidated. Other notices need a crowd of their own severity."""
    crash = _crowded({key: notice for key, notice in notices.items() if notice["kind"] == "liquidation"})
    ruined, others = defaultdict[str, list[int]](list), defaultdict[str, dict[str, Row]](dict)
    for key in crash:
        ruined[notices[key]["agent"]].append(_time(notices[key]))
    for key, notice in notices.items():
        if notice["kind"] == "liquidation":
            continue
        if any(abs(_time(notice) - time) <= WITHIN for time in ruined.get(notice["agent"], ())):
            crash.add(key)
        else:
            others[notice["severity"]][key] = notice
    return crash.union(*map(_crowded, others.values()))


def _crowded(notices: Mapping[str, Row]) -> set[str]:
    """Those that lie in some period of WITHIN with the notices of CROWD agents."""
    keys = sorted(notices, key=lambda key: _happened(notices[key]))
    moments, crowded = [_happened(notices[key]) for key in keys], set[str]()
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


def _set_aside(store: Store, db: sa.Connection, case_id: str, agent: str, event_case: str) -> None:
    """A case leaves the queue if all that it holds is in market-wide cases, and nobody has touched it."""
    held = db.scalars(sa.select(findings.c.id).where(findings.c.case_id == case_id)).all()
    if unknown(store, db, [{"id": key + _COPY} for key in held]):
        return
    touched = sa.exists().where(log.c.case_id == case_id, log.c.via != MONITOR.via)
    idle = cases.c.id == case_id, cases.c.status == "open", ~touched
    if db.execute(cases.update().where(*idle).values(status="muted")).rowcount:
        db.execute(log.insert(), store.entry(MONITOR, "merged", case_id, agent, into=event_case))


def _as_finding(notice: Row, market_wide: bool) -> Row:
    """With the fields that cases read of every alert."""
    priority = _PRIORITIES[notice["severity"]] + market_wide
    return notice | {"type": "notice", "indicators": [], "priority": priority, "model_id": None}


def _happened(notice: Row) -> int:
    """All successors that a run finds have its last moment as their time, however far apart they began."""
    return times.parsed(notice["onset" if notice["kind"] == "successor" else "time"])


def _time(notice: Row) -> int:
    return times.parsed(notice["time"])
