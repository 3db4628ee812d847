"""Turning a change into an alert, with its id and its sentence."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from monitor.events import SECOND
from monitor.evidence import Change
from monitor.settings.config import Config

_OPENINGS = {"change": "", "drift": "has drifted: it ", "return": "is back to an earlier behaviour: it "}


class AlertWriter:
    def __init__(self, model_id: str, config: Config) -> None:
        self._model_id, self._zone, self._muted = model_id, ZoneInfo(config.time_zone), config.alerts.muted

    def alert(self, evidence: str, agent: str, time: int, score: float, number: int, change: Change) -> dict[str, Any]:
        """A row of ALERTS. `number` counts the agent's alerts from this kind of evidence."""
        onset, instruments, now = min(int(change.onset), time), list(change.instruments), self._local(time)
        key = [evidence, number] if change.key is None else change.key
        identity = json.dumps([self._model_id, agent, change.kind, onset, time, instruments, key])
        return {
            **change.details,
            "id": hashlib.sha256(identity.encode()).hexdigest()[:16],
            "kind": change.kind,
            "agent": agent,
            "time": _iso(time),
            "onset": _iso(onset),
            "severity": change.severity,
            "summary": sentence(agent, change, self._local(onset), now),
            "score": round(change.details.get("score", score), 3),
            "indicators": [shift._asdict() for shift in change.indicators],
            "instruments": instruments,
            "model_id": self._model_id,
            "muted": agent in self._muted and now.date() <= self._muted[agent],
            "evidence": evidence,
        }

    def _local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // SECOND, self._zone)


def sentence(agent: str, change: Change, onset: datetime, now: datetime) -> str:
    """Times are on the market's clock."""
    when = f"{onset:%H:%M}" if onset.date() == now.date() else f"{onset:%Y-%m-%d %H:%M}"
    days = change.details.get("dormant_days")
    silence = f", after {days:.0f} days of silence" if days else ""
    return f"Since {when}{silence}, agent {agent} {_OPENINGS[change.kind]}{change.description}."


def _iso(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{time % SECOND:09d}Z"
