"""What people do to cases. Each action is one transaction, with its entry in the log."""

from datetime import date
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa

from monitor.agent_names import respelled_name
from monitor.cases.filing import SEVERITIES
from monitor.cases.reading import case_row
from monitor.cases.store import Store, storable
from monitor.cases.tables import agents, cases, findings, log
from monitor.cases.words import Actor, Verdict
from monitor.errors import MonitorError

LONGEST_NOTE, LONGEST_NAME = 20_000, 256
Change = tuple[str, dict[str, Any]]
"""The log's word for what was done, and its details."""


class OvertakenError(MonitorError):
    """The case is no longer as this person saw it."""


class Action(msgspec.Struct, tag_field="action", tag=str.lower, kw_only=True, forbid_unknown_fields=True):
    note: str = ""

    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        raise NotImplementedError

    def _require_note(self, purpose: str) -> None:
        if not self.note.strip():
            raise MonitorError(f"the note is empty: {purpose}")


class Note(Action):
    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        self._require_note("write what you found")
        return "noted", {}


class Take(Action):
    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        return Assign(who).apply(store, db, case, who)


class Assign(Action):
    owner: str  # empty for nobody

    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        owner = _name(self.owner.strip()) or None
        _update(db, case, owner=owner)
        return "assigned", {"owner": owner, "was": case.owner}


class Mute(Action):
    until: date | None  # the last muted day on the market's clock; None ends it

    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        _set_agent(store, db, case.agent, muted_until=self.until)
        return ("muted", {"until": self.until}) if self.until else ("unmuted", {})


class Watch(Action):
    watched: bool

    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        _set_agent(store, db, case.agent, watched=self.watched)
        return "watched" if self.watched else "unwatched", {}


class Close(Action):
    verdict: Verdict
    seen: Annotated[int, msgspec.Meta(ge=0)] | None = None  # how many alerts the person was shown

    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        self._require_note("a decision needs its reason")
        if case.status == "closed":
            closings = sa.select(log.c.who).where(log.c.case_id == case.id, log.c.action == "closed")
            raise OvertakenError(f"{db.scalar(closings.order_by(log.c.id.desc()))} has closed it as {case.verdict}")
        if self.seen not in (None, case.findings):
            raise OvertakenError("another alert has joined it, so read that first")
        _update(
            db, case, status="closed", verdict=self.verdict, decided_until=max(case.latest, store.state(db).read_until)
        )
        held = sa.select(findings.c.record).where(findings.c.case_id == case.id).order_by(findings.c.time)
        alerts = db.scalars(held).all()
        return "closed", {
            "verdict": self.verdict,
            "severity": SEVERITIES[case.severity],
            "alerts": [alert["id"] for alert in alerts],
            "kinds": sorted({alert["kind"] for alert in alerts}),
            "first_alert": alerts[0]["time"],
            "last_alert": alerts[-1]["time"],
        }


class Reopen(Action):
    def apply(self, store: Store, db: sa.Connection, case: Any, who: str) -> Change:
        if case.status == "open":
            raise OvertakenError("it is open already")
        _update(db, case, status="open", verdict=None)
        return "reopened", {}


AnyAction = Note | Take | Assign | Mute | Watch | Close | Reopen


def act(store: Store, case_id: str, action: Action, actor: Actor) -> None:
    """An action that another has overtaken is refused, but its note is still logged."""
    if len(action.note) > LONGEST_NOTE:
        raise MonitorError(f"a note holds up to {LONGEST_NOTE:,} characters, and this has {len(action.note):,}")
    note, refusal = storable(action.note.strip()) or None, None
    with store.writing() as db:
        case = case_row(store, db, case_id)
        try:
            word, details = action.apply(store, db, case, actor.who)
        except OvertakenError as error:
            word, details = "noted", {"refused": type(action).__name__.lower()}
            details |= {"verdict": action.verdict} if isinstance(action, Close) else {}
            refusal = OvertakenError(f"case {case.id}: {error}" + "; your note was added to its log" * bool(note))
        if note or not refusal:
            db.execute(log.insert(), store.entry(actor, word, case.id, case.agent, note, **details))
    if refusal:
        raise refusal


def watch_agent(store: Store, agent: str, watched: bool, actor: Actor) -> None:
    """Put an agent on the watch list, or take it off, whether or not it has a case."""
    agent = respelled_name(agent)
    with store.writing() as db:
        _set_agent(store, db, _name(agent), watched=watched)
        db.execute(log.insert(), store.entry(actor, "watched" if watched else "unwatched", None, _name(agent)))


def _name(text: str) -> str:
    if len(text) > LONGEST_NAME:
        raise MonitorError(f"a name has up to {LONGEST_NAME} characters")
    return storable(text)


def _update(db: sa.Connection, case: Any, **values: Any) -> None:
    db.execute(cases.update().where(cases.c.id == case.id).values(values))


def _set_agent(store: Store, db: sa.Connection, agent: str, **values: Any) -> None:
    if not db.execute(agents.update().where(store.own(agents), agents.c.agent == agent).values(values)).rowcount:
        db.execute(agents.insert().values({"queue": store.queue, "agent": agent, "watched": False} | values))
