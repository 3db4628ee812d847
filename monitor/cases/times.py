"""Nanoseconds, to and from the text of alerts and the days that people name."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

SECOND = 10**9
DAY = 86_400 * SECOND


def parsed(iso: str) -> int:
    """To the microsecond."""
    moment = datetime.fromisoformat(iso)
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000


def iso(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{moment % SECOND // 1000:06d}Z"


def day_of(moment: int, time_zone: str) -> date:
    return datetime.fromtimestamp(moment // SECOND, ZoneInfo(time_zone)).date()


def period(since: date | None, until: date | None, time_zone: str) -> tuple[int, int]:
    """The first and the last nanosecond of these days."""

    def midnight(day: date, later: int) -> int:
        day = min(max(day, date(1971, 1, 1)), date(2200, 1, 1)) + timedelta(later)  # So that it fits in 64 bits.
        return int(datetime.combine(day, time(), ZoneInfo(time_zone)).timestamp()) * SECOND

    return midnight(since or date.min, 0), midnight(until or date.max, 1) - 1
