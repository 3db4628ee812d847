"""Times that name their zone in words: `EST`, `America/New_York`, `GMT+2`."""

import functools
import re
import zoneinfo
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

import polars as pl

from monitor.events import SECOND

type Zone = str | int
"""An IANA name, or nanoseconds east of UTC."""

NAME = r"[A-Za-z][A-Za-z_/-]*(?:[+-]\d[\d:]*)?"
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?")


def in_named_zones(text: pl.Series, place: str, home: str, parse: Callable[[pl.Series, Zone], pl.Series]) -> pl.Series:
    """`place` is a pattern whose groups are what precedes the zone's name, the name, and what follows it.

    `parse` gets the text without the name. A time is null if its zone is unknown or ambiguous.
    """
    before, names, after = text.str.extract_groups(place).struct.unnest()
    rest, times = (before + after).str.strip_chars(), pl.Series(dtype=pl.Int64).clear(len(text))
    for name in names.drop_nulls().unique():
        if (zone := zone_called(name, home)) is not None:
            rows = (names == name).arg_true()
            times = times.scatter(rows, parse(rest.gather(rows), zone))
    return times


def zone_called(name: str, home: str) -> Zone | None:
    """An abbreviation that several zones use, such as CST, counts only if `home` is one of them."""
    if name == "Z":
        return 0
    if match := _OFFSET.fullmatch(name):
        return int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0)) * 60 * SECOND
    if offsets := _offsets((home,)).get(name.upper()) or _offsets(_all_zones()).get(name.upper()):
        return min(offsets) if len(offsets) == 1 else None
    return name if "/" in name and name in _all_zones() else None


@functools.cache
def _all_zones() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())


@functools.cache
def _offsets(zones: tuple[str] | frozenset[str]) -> dict[str, set[int]]:
    """What each abbreviation has stood for in these zones, in winter and in summer."""
    offsets = defaultdict(set)
    for zone in map(zoneinfo.ZoneInfo, zones):
        for time in (datetime(year, month, 15, tzinfo=zone) for year in (2015, 2025) for month in (1, 7)):
            if (offset := time.utcoffset()) is not None:
                offsets[str(time.tzname()).upper()].add(int(offset.total_seconds()) * SECOND)
    return dict(offsets)
