"""ISO 8601 times in one loop, which is faster than polars (docs/performance.md)."""

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined
from monitor.events import EARLIEST, LATEST, SECOND
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.swar import number, same

_DASH, _COLON, _POINT, _PLUS, _SPACE, _T, _Z = b"-:.+ TZ"
# The days from 1970 to the start of each month, up to the last year that can be in range.
_MONTHS = np.arange("1970-01", "2101-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)


def parse_iso(text: pl.Series) -> tuple[Array, Array]:
    """Nanoseconds (0 for what is not such a time, or is out of range), and whether each named its zone.

    Reads `2025-03-14T09:30:00.125+01:00` and FIX's `20250314-09:30:00`; the fraction and the zone are optional.
    """
    spans = Spans.of_text(text)
    return _parse(spans.array, spans.starts, spans.ends)


@inlined
def _minute(data: Array, start: int, end: int) -> tuple[int, int]:
    """The minutes since 1970, or -1, and the position of the seconds."""
    year, at = number(data, start, end, 4, _DASH)
    month, at = number(data, at, end, 2, _DASH)
    day, at = number(data, at, end, 2, -1)
    if at - start < 8 or at >= end or data[at] not in (_T, _SPACE, _DASH):
        return -1, at
    hour, at = number(data, at + 1, end, 2, _COLON)
    minute, after = number(data, at, end, 2, _COLON)
    if data[at - 1] != _COLON or after != at + 3:
        return -1, at
    if not (1970 <= year <= 2100 and 1 <= month <= 12 and 0 <= hour < 24 and minute < 60):
        return -1, at
    first = _MONTHS[12 * (year - 1970) + month - 1]
    if not 1 <= day <= _MONTHS[12 * (year - 1970) + month] - first:
        return -1, at
    return ((first + day - 1) * 24 + hour) * 60 + minute, after


@compiled
def _parse(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    times, zoned = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.bool_)
    minute, known, size = -1, 0, 0
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        # Most times are in the minute of the one before, which takes `size` bytes from `known` on.
        if minute < 0 or end - start < size or not same(data, start, known, size):
            minute, after = _minute(data, start, end)
            known, size = start, after - start
            if minute < 0:
                continue
        second, at = number(data, start + size, end, 2, -1)
        if at != start + size + 2 or second > 60:
            continue
        time = (minute * 60 + second) * SECOND
        if at < end and data[at] == _POINT:
            fraction, after = number(data, at + 1, end, 9, -1)
            if fraction < 0:
                continue
            for _ in range(after - at - 1, 9):
                fraction *= 10
            time, at = time + fraction, number(data, after, end, 9, -1)[1]
        zoned[row] = at < end
        if at < end and data[at] in (_PLUS, _DASH):
            sign = 1 if data[at] == _PLUS else -1
            hours, after = number(data, at + 1, end, 2, _COLON)
            minutes, last = number(data, after, end, 2, -1)
            if not (0 <= hours < 24 and minutes < 60 and last - at in (3, 5, 6) and last != after + 1):
                continue
            time, at = time - sign * (60 * hours + max(minutes, 0)) * 60 * SECOND, last
        elif at < end and data[at] == _Z:
            at += 1
        if at == end and EARLIEST <= time < LATEST:
            times[row] = time
    return times, zoned
