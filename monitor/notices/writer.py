"""Rows of NOTICES, with their ids."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from monitor.events import SECOND, iso
from monitor.notices import Kind
from monitor.settings.config import Config

Notice = dict[str, Any]


class NoticeWriter:
    def __init__(self, config: Config) -> None:
        self._zone, self._muted = ZoneInfo(config.time_zone), config.alerts.muted

    def notice(
        self,
        kind: Kind,
        agent: str,
        onset: int,
        time: int,
        severity: str,
        summary: str,
        related: str | None = None,
        instruments: Sequence[str] = (),
    ) -> Notice:
        named = [name for name in instruments if name]
        event = [kind, agent, onset, related, named, *[severity] * (kind == "loss")]  # A day's loss may be told twice.
        return {
            "id": hashlib.sha256(json.dumps(event).encode()).hexdigest()[:16],
            "kind": kind,
            "agent": agent,
            "time": iso(time),
            "onset": iso(onset),
            "severity": severity,
            "summary": summary,
            "related": related,
            "instruments": named,
            "muted": agent in self._muted and self._local(time).date() <= self._muted[agent],
        }

    def moment(self, time: int) -> str:
        """On the market's clock."""
        return f"{self._local(time):%Y-%m-%d %H:%M}"

    def _local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // SECOND, self._zone)
