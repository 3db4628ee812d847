"""The queue, and one case in full, as plain data for the page and the command line."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any

import msgspec
import sqlalchemy as sa

from monitor.agent_names import respelled_name
from monitor.cases import times
from monitor.cases.filing import SEVERITIES, Row
from monitor.cases.store import Store, storable
from monitor.cases.tables import agents, cases, findings, labels, log, runs
from monitor.cases.words import Severity, Status
from monitor.errors import MonitorError

NOBODY = "-"  # As an owner to filter by.
MOST_SUGGESTIONS = 500
_MOST_PARAMETERS = 10_000  # of one query


type _Reader = Callable[[str], Any]


class _Summarised(msgspec.Struct):
    summary: str | None


class NoSuchCaseError(MonitorError):
    pass


class Filter(msgspec.Struct, kw_only=True):
    status: Status | None = None
    severity: Severity | None = None  # or above
    since: date | None = None  # the market's days, in which it has an alert
    until: date | None = None
    instrument: str | None = None
    owner: str | None = None
    agent: str | None = None  # its own cases, and the market-wide ones that it is in
    alert: str | None = None  # the id of one that it holds
    watched: bool = False
    newest: bool = False  # first, and not the most urgent
    limit: int | None = None

    def conditions(self, store: Store, time_zone: str) -> Iterator[sa.ColumnElement[bool]]:
        """The queue's, and then all but that of the status."""

        def labelled(name: str, value: str) -> sa.Select[Any]:
            wanted = labels.c.name == name, labels.c.value == storable(value)
            return sa.select(labels.c.case_id).where(store.own(labels), *wanted)

        yield store.own(cases)
        if self.severity:
            yield cases.c.severity >= SEVERITIES.index(self.severity)
        if self.since or self.until:
            first, last = times.period(self.since, self.until, time_zone)
            yield from (cases.c.first_found <= last, cases.c.last_found >= first)
            # Findings are looked up only for the few cases that began before the period and went on after it.
            long = cases.alias()
            within = sa.exists().where(findings.c.case_id == long.c.id, findings.c.time.between(first, last))
            spans = long.c.id == cases.c.id, long.c.first_found < first, long.c.last_found > last
            yield ~sa.exists().where(*spans, ~within.correlate(long)).correlate(cases)
        if self.instrument:
            yield cases.c.id.in_(labelled("instrument", self.instrument))
        if self.owner:
            yield cases.c.owner == (None if self.owner == NOBODY else storable(self.owner))
        if self.agent:
            names = self.agent, respelled_name(self.agent)
            theirs = sa.select(cases.c.id).where(cases.c.agent.in_(map(storable, names))).correlate(None)
            yield cases.c.id.in_(theirs.union(labelled("agent", names[1])))
        if self.alert:
            holder = sa.select(findings.c.case_id).where(store.own(findings), findings.c.id == storable(self.alert))
            yield cases.c.id.in_(holder)
        if self.watched:
            yield cases.c.agent.in_(sa.select(agents.c.agent).where(store.own(agents), agents.c.watched))


def list_cases(store: Store, wanted: Filter, lead: _Reader = msgspec.json.decode) -> list[Row]:
    """By severity and priority, each with its notes and its leading alert, whose JSON `lead` reads."""
    with store.reading() as db:
        conditions = list(wanted.conditions(store, store.state(db).time_zone))
        conditions += [cases.c.status == wanted.status] if wanted.status else []
        order = [cases.c.severity.desc(), cases.c.priority.desc()] * (not wanted.newest)
        order += [cases.c.latest.desc(), cases.c.id.desc()]
        chosen = sa.select(cases.c.id).where(*conditions).order_by(*order).limit(wanted.limit)
        # Several queries take these, and each would sort the queue again.
        is_few = wanted.limit is not None and wanted.limit <= _MOST_PARAMETERS
        return _described(store, db, db.scalars(chosen).all() if is_few else chosen.correlate(None), order, lead)


def queue_figures(store: Store, wanted: Filter) -> Row:
    """What the queue's page shows beside the cases: counts by status, and values for its filters."""
    with store.reading() as db:

        def by_status(*conditions: sa.ColumnElement[bool]) -> Row:
            counts = sa.select(cases.c.status, sa.func.count()).where(*conditions).group_by(cases.c.status)
            return dict(db.execute(counts).all())

        conditions, totals = list(wanted.conditions(store, store.state(db).time_zone)), by_status(store.own(cases))
        return {
            "totals": totals,
            "matching": by_status(*conditions) if conditions[1:] else totals,
            "owners": _values(db, cases.c.owner, store.own(cases)),
            "instruments": _values(db, labels.c.value, store.own(labels), labels.c.name == "instrument"),
        }


def _values(db: sa.Connection, column: sa.Column[str], *conditions: sa.ColumnElement[bool]) -> list[str]:
    """The first distinct ones. This steps from each to the next in an index, where DISTINCT would read every row."""
    least = sa.select(column).where(*conditions).order_by(column).limit(1)
    first = least.where(column.is_not(None)).scalar_subquery()
    found = sa.select(first.label("value")).cte(recursive=True)
    following = least.where(column > found.c.value).correlate(found).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.value.is_not(None)))
    return sorted(filter(None, db.scalars(sa.select(found.c.value).limit(MOST_SUGGESTIONS))))


def whole_case(store: Store, case_id: str) -> Row:
    """With its `alerts` as they were shown, the `runs` that raised them, and its `log`."""
    with store.reading() as db:
        agent = case_row(store, db, case_id).agent
        (case,) = _described(store, db, [case_id], [], msgspec.json.decode)
        own = findings.c.case_id == case_id
        held = db.execute(sa.select(findings.c.record, findings.c.run).where(own).order_by(findings.c.time))
        case["alerts"] = [record | {"run": run} for record, run in held]
        raisers = db.execute(runs.select().where(runs.c.id.in_(sa.select(findings.c.run).where(own))))
        case["runs"] = {run.id: run.record for run in raisers}
        of_agent = sa.and_(log.c.case_id.is_(None), store.own(log), log.c.agent == agent)
        entries = db.execute(log.select().where((log.c.case_id == case_id) | of_agent).order_by(log.c.id))
        return case | {"log": list(map(_entry, entries)), "time_zone": store.state(db).time_zone}


def escalated_agents(store: Store) -> dict[str, int]:
    """With the onset of each one's first escalated case."""
    query = sa.select(cases.c.agent, sa.func.min(cases.c.onset)).where(store.own(cases), cases.c.verdict == "escalated")
    with store.reading() as db:
        return dict(db.execute(query.group_by(cases.c.agent)).all())


def case_row(store: Store, db: sa.Connection, case_id: str) -> Any:
    case = db.execute(cases.select().where(store.own(cases), cases.c.id == storable(case_id))).first()
    if case is None:
        raise NoSuchCaseError(f"there is no case {case_id[:40]} in this queue; `monitor cases list` gives the ids")
    return case


def _described(
    store: Store, db: sa.Connection, chosen: Sequence[str] | sa.Select[Any], order: list[Any], lead: _Reader
) -> list[Row]:
    notes: defaultdict[str, list[Row]] = defaultdict(list)
    for entry in db.execute(log.select().where(log.c.case_id.in_(chosen), log.c.text.is_not(None)).order_by(log.c.id)):
        notes[entry.case_id].append(_entry(entry))
    merges = sa.select(log.c.case_id, log.c.details).where(log.c.case_id.in_(chosen), log.c.action == "merged")
    merged = {case_id: details["into"] for case_id, details in db.execute(merges.order_by(log.c.id))}
    held = sa.select(findings.c.case_id, sa.func.count()).where(findings.c.case_id.in_(chosen))
    notices = dict(db.execute(held.where(findings.c.type == "notice").group_by(findings.c.case_id)).all())
    joined = cases.join(findings, (findings.c.id == cases.c.lead) & store.own(findings))
    joined = joined.outerjoin(agents, (agents.c.agent == cases.c.agent) & store.own(agents))
    record = sa.cast(findings.c.record, sa.Text).label("record")
    query = sa.select(cases, record, agents.c.watched, agents.c.muted_until).select_from(joined)
    return [
        {
            "id": case.id,
            "agent": case.agent,
            "status": case.status,
            "verdict": case.verdict,
            "owner": case.owner,
            "severity": SEVERITIES[case.severity],
            "priority": case.priority,
            "summary": msgspec.json.decode(case.record, type=_Summarised).summary,
            "alert_count": case.findings,
            "notice_count": notices.get(case.id, 0),  # of those
            "merged_into": merged.get(case.id) if case.status == "muted" else None,
            "opened": times.iso(case.opened),
            "onset": times.iso(case.onset),
            "latest": times.iso(case.latest),
            "watched": bool(case.watched),
            "muted_until": case.muted_until and case.muted_until.isoformat(),
            "notes": notes[case.id],
            "lead": lead(case.record),
        }
        for case in db.execute(query.where(cases.c.id.in_(chosen)).order_by(*order))
    ]


def _entry(entry: Any) -> Row:
    when = times.iso(entry.time)
    return {
        "time": when,
        "who": entry.who,
        "via": entry.via,
        "action": entry.action,
        "text": entry.text,
        **entry.details,
    }
