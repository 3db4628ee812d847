"""Turning a change into an alert, with its id and its sentence."""

import hashlib
import json
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from monitor.events import SECOND, iso
from monitor.evidence import Change
from monitor.settings.config import Config

_OPENINGS = {"change": "", "drift": "has drifted: it ", "return": "is back to an earlier behaviour: it "}


class AlertWriter:
    def __init__(self, model_id: str, config: Config) -> None:
        self._model_id, self._zone, self._muted = model_id, ZoneInfo(config.time_zone), config.alerts.muted

    def alert(self, evidence: str, agent: str, time: int, score: float, number: int, change: Change) -> dict[str, Any]:
        """A row of ALERTS. `number` counts the agent's alerts from this kind of evidence."""
        onset, instruments, now = min(int(change.onset), time), list(change.instruments), self._local(time)
        identity = json.dumps([self._model_id, agent, change.kind, onset, time, instruments, [evidence, number]])
        start, end = map(iso, change.before) if change.before else (None, None)
        return {
            **change.details,
            "id": hashlib.sha256(identity.encode()).hexdigest()[:16],
            "kind": change.kind,
            "agent": agent,
            "time": iso(time),
            "onset": iso(onset),
            "severity": change.severity,
            "summary": sentence(agent, change, self._local(onset), now, list(map(self._local, change.before or ()))),
            "score": round(score, 3),
            "indicators": [shift._asdict() for shift in change.indicators],
            "instruments": instruments,
            "model_id": self._model_id,
            "muted": agent in self._muted and now.date() <= self._muted[agent],
            "evidence": evidence,
            "before_start": start,
            "before_end": end,
            "priority": change.priority,
        }

    def _local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // SECOND, self._zone).replace(microsecond=time % SECOND // 1000)


def sentence(agent: str, change: Change, onset: datetime, now: datetime, before: list[datetime]) -> str:
    """Times are on the market's clock, with their date unless it is the alert's."""
    does = f"agent {agent} {_OPENINGS[change.kind]}{change.description}"
    more = f" {change.remark}".rstrip()
    if not before:
        return f"Since {_moment(onset, now, 'minutes')}, {does}.{more}"
    more += " It was a burst, and has ended." * change.ended
    return f"From {_period(onset, now, now)}, {does}, compared with {_period(before[0], before[1], now)}.{more}"


def _period(start: datetime, end: datetime, now: datetime) -> str:
    """As exact as its length needs. Its end has a date only if that is not its start's."""
    length = end - start
    unit = (
        "minutes" if length > timedelta(minutes=30) else "seconds" if length > timedelta(seconds=30) else "milliseconds"
    )
    return f"{_moment(start, now, unit)} to {_moment(end, start, unit)}"


def _moment(time: datetime, known: datetime, unit: str) -> str:
    clock = time.time().isoformat(unit).removesuffix(".000")
    return clock if time.date() == known.date() else f"{time:%Y-%m-%d} {clock}"
