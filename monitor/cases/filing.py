"""Gathering alerts into cases, each alert once."""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec
import sqlalchemy as sa

from monitor.cases import times
from monitor.cases.inserting import insert
from monitor.cases.store import Store, storable
from monitor.cases.tables import agents, cases, findings, labels, log, runs
from monitor.cases.words import Actor, Severity
from monitor.notices import Kind as NoticeKind

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
MONITOR = Actor("monitor", "monitor")
BATCH = 2000  # Alerts in one transaction, during which other writers wait.
NEAR = times.DAY  # Two models may date the same change this far apart.

Row = dict[str, Any]


def file_alerts(store: Store, alerts: Sequence[Row], run: Mapping[str, Any], time_zone: str) -> None:
    """`alerts` are rows of ALERTS, each agent's in order, and `run` says what raised them. Known ones are skipped."""
    for first in range(0, len(alerts), BATCH):
        with store.writing() as db:
            if batch := unknown(store, db, alerts[first : first + BATCH]):
                filing = Filing(store, db, {storable(alert["agent"]) for alert in batch.values()}, time_zone)
                run_id = saved_run(db, store.queue, run)
                for alert_id, alert in batch.items():
                    filing.add(alert_id, alert, run_id)
                filing.save()


def note_position(store: Store, source: str, position: Any, time_zone: str, read_until: int = 0) -> None:
    """Call it once the alerts up to there are filed. After a crash between the two, they are read again and skipped."""
    with store.writing() as db:
        positions = store.state(db).positions | {source: position}
        store.update_queue(db, positions=positions, time_zone=time_zone, read_until=read_until)


def unknown(store: Store, db: sa.Connection, rows: Sequence[Row]) -> dict[str, Row]:
    """By id, the alerts or notices that the store lacks."""
    batch = {storable(row["id"]): row for row in rows}
    for known in db.scalars(sa.select(findings.c.id).where(store.own(findings), findings.c.id.in_(batch))):
        del batch[known]
    return batch


def saved_run(db: sa.Connection, queue: str, run: Mapping[str, Any]) -> str:
    run_id = hashlib.sha256(msgspec.json.encode([queue, run])).hexdigest()[:16]
    if not db.scalar(sa.select(runs.c.id).where(runs.c.id == run_id)):
        db.execute(runs.insert().values(id=run_id, record=run))
    return run_id


class Filing:
    """Some agents' cases in memory, for the length of one transaction."""

    def __init__(self, store: Store, db: sa.Connection, names: set[str], time_zone: str) -> None:
        self._store, self._db, self._time_zone = store, db, time_zone
        theirs = sa.and_(store.own(cases), cases.c.agent.in_(names))
        self._cases: defaultdict[str, list[Row]] = defaultdict(list)
        for case in db.execute(cases.select().where(theirs).order_by(cases.c.opened)).mappings():
            self._cases[case["agent"]].append(dict(case))
        self._labels: set[tuple[str, str, str]] = set()
        muted = sa.select(agents.c.agent, agents.c.muted_until).where(store.own(agents), agents.c.agent.in_(names))
        self._muted_until = {agent: day for agent, day in db.execute(muted) if day}
        self._changed: dict[str, Row] = {}
        self._added: dict[sa.Table, list[Row]] = {table: [] for table in (cases, findings, log)}

    def add(self, alert_id: str, alert: Row, run_id: str, under: str | None = None) -> str:
        """A notice too, which may go `under` another name than its agent's. Returns the id of its case."""
        agent, onset, raised = storable(alert["agent"]), times.parsed(alert["onset"]), times.parsed(alert["time"])
        last_muted = max(filter(None, map(self._muted_until.get, (agent, under))), default=None)
        muted = bool(alert["muted"] or (last_muted and times.day_of(raised, self._time_zone) <= last_muted))
        agent, of_type = under or agent, alert.get("type", "alert")
        lead = {"lead": alert_id, "severity": SEVERITIES.index(alert["severity"]), "priority": alert["priority"] or 0}
        # A notice has one id whoever tells of it, so a new one is never a repeat.
        if of_type == "alert" and (case := self._decided(agent, onset, raised, alert["model_id"])):
            action = "repeated"
        else:
            case = self._undecided(agent, raised if under else None) or self._new(agent, lead, onset, raised)
            action = "recorded" if muted else _advance(case, lead)
            case.update(onset=min(case["onset"], onset), latest=max(case["latest"], raised))
        case["findings"] += 1
        case.update(first_found=min(case["first_found"], raised), last_found=max(case["last_found"], raised))
        self._changed[case["id"]] = case
        finding = {"queue": self._store.queue, "id": alert_id, "case_id": case["id"], "run": run_id, "type": of_type}
        self._added[findings].append(finding | {"time": raised, "record": alert | {"muted": muted}})
        self._added[log].append(
            self._store.entry(MONITOR, action, case["id"], agent, alert=alert_id, severity=alert["severity"])
        )
        if action != "repeated":
            self._label(case, kind=[alert["kind"]], model=[alert["model_id"]], instrument=alert["instruments"])
        if under:
            self._label(case, agent=[alert["agent"]])
        return str(case["id"])

    def save(self) -> None:
        for case in self._added[cases]:
            del self._changed[case["id"]]
        if self._changed:
            moved = "status", "lead", "severity", "priority", "findings", "onset", "latest", "first_found", "last_found"
            changes = [{"case": case["id"]} | {name: case[name] for name in moved} for case in self._changed.values()]
            self._db.execute(cases.update().where(cases.c.id == sa.bindparam("case")), changes)
        for table, rows in self._added.items():
            insert(self._db, table, rows)
        known = self._db.execute(sa.select(*labels.primary_key).where(labels.c.case_id.in_(self._changed)))
        new, queue = sorted(self._labels.difference(map(tuple, known))), self._store.queue
        rows = [{"case_id": case, "name": name, "value": value, "queue": queue} for case, name, value in new]
        insert(self._db, labels, rows)

    def _decided(self, agent: str, onset: int, raised: int, model: str | None) -> Row | None:
        """The closed case whose change this alert tells again, as a rebuilt history or another model does."""
        for case in reversed(self._cases[agent]):
            if case["status"] != "closed" or onset > case["latest"] + NEAR or raised < case["onset"] - NEAR:
                continue
            if (kinds := self._labelled(case, "kind")) and kinds <= set(get_args(NoticeKind)):  # It tells of no change.
                continue
            is_new = model is not None and onset <= case["latest"] and model not in self._labelled(case, "model")
            if raised <= case["decided_until"] or is_new:
                return case
        return None

    def _labelled(self, case: Row, name: str) -> set[str]:
        values = sa.select(labels.c.value).where(labels.c.case_id == case["id"], labels.c.name == name)
        return set(self._db.scalars(values))

    def _undecided(self, agent: str, near: int | None) -> Row | None:
        """A market-wide case takes only what is `near` it in time, so that the next crash is news again."""
        undecided = [case for case in reversed(self._cases[agent]) if case["status"] != "closed"]
        if near is not None:
            undecided = [case for case in undecided if case["onset"] - NEAR <= near <= case["latest"] + NEAR]
        return min(undecided, key=lambda case: case["status"] != "open", default=None)

    def _new(self, agent: str, lead: Row, onset: int, raised: int) -> Row:
        """Its id is random, so that a link into one queue never opens a case of another."""
        case = {"id": secrets.token_hex(6), "queue": self._store.queue, "agent": agent, "status": "muted", **lead}
        case |= {"findings": 0, "opened": time.time_ns(), "onset": onset, "latest": raised, "decided_until": 0}
        case |= {"first_found": raised, "last_found": raised}
        self._cases[agent].append(case)
        self._added[cases].append(case)
        return case

    def _label(self, case: Row, **named: Sequence[str | None]) -> None:
        self._labels |= {(case["id"], name, storable(v)) for name, values in named.items() for v in values if v}


def _advance(case: Row, lead: Row) -> str:
    """Count an alert that is not muted towards the case's urgency. Returns the word for the log."""
    action = "opened" if case["status"] == "muted" else "raised" if lead["severity"] > case["severity"] else "joined"
    if action == "opened" or (lead["severity"], lead["priority"]) > (case["severity"], case["priority"]):
        case.update(lead, status="open")
    return action
