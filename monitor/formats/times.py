"""Cells as int64 nanoseconds, UTC. What cannot be read, or cannot be a market's time, is null."""

import functools
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from monitor.errors import MonitorError
from monitor.events import DAY, SECOND
from monitor.formats.limits import EARLIEST, LATEST
from monitor.formats.values import as_strings, first_of, names
from monitor.settings.input import Mapping

UNITS = {"s": SECOND, "ms": 1_000_000, "us": 1_000, "ns": 1}
EITHER_ORDER = r"^(\d\d?)[/-](\d\d?)[/-](\d{4})\b"
_CLOCK = "%H:%M:%S%.f"


def times(cells: pl.Series, mapping: Mapping) -> pl.Series:
    zone = mapping.time_zone or "UTC"
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("ms"))
    if cells.dtype == pl.Datetime:
        return _instants(cells, zone)
    if cells.dtype.is_integer() and not mapping.time_format:
        return _epoch(cells, mapping.time_unit)
    # The pattern has a pass of its own; ISO 8601 is always understood.
    patterned = [functools.partial(_written, pattern=mapping.time_format, zone=zone)] if mapping.time_format else []
    counted = [] if patterned else [functools.partial(_epoch, unit=mapping.time_unit)]
    fractional = [] if patterned else [functools.partial(_fractional_epoch, unit=mapping.time_unit)]
    iso = functools.partial(_iso, zone=zone)
    return first_of(
        as_strings(cells), *patterned, *counted, iso, *fractional, lambda text: iso(_as_iso(text, mapping.date_order))
    )


def times_of_day(dates: pl.Series, clocks: pl.Series, mapping: Mapping) -> pl.Series:
    """From a date and a clock, which is text or a count of `time_unit` since midnight."""
    if dates.dtype == pl.Datetime:
        dates = dates.dt.date()
    if clocks.dtype == pl.Duration:
        clocks, mapping = clocks.dt.total_nanoseconds(), mapping.model_copy(update={"time_unit": "ns"})
    if clocks.dtype == pl.Time:
        clocks = clocks.dt.to_string(_CLOCK)
    if mapping.time_unit:
        count = _counts(names(clocks), UNITS[mapping.time_unit])
        clocks = count.set((count >= DAY).fill_null(False), None).cast(pl.Time).dt.to_string(_CLOCK)
    return times(names(dates) + " " + names(clocks), mapping)


def date_orders(cells: Iterable[str]) -> set[str]:
    """The orders that some date such as 25/12/2024 can only be in."""
    dates = [(int(match[1]), int(match[2])) for cell in cells if (match := re.match(EITHER_ORDER, cell))]
    return {"day_first" if first > 12 else "month_first" for first, second in dates if (first > 12) != (second > 12)}


def _epoch(cells: pl.Series, unit: str | None) -> pl.Series:
    counts = cells.cast(pl.Int64, strict=False)
    if counts.null_count() == len(counts):
        return counts
    values = (counts.fill_null(0) if counts.has_nulls() else counts).to_numpy()
    low, high = values.min(), values.max()
    result = np.zeros(len(values), np.int64)
    for size in [UNITS[unit]] if unit else reversed(UNITS.values()):
        if EARLIEST // size <= low and high < LATEST // size:
            return counts if size == 1 else counts * size
        np.multiply(values, size, out=result, where=(EARLIEST // size <= values) & (values < LATEST // size))
    return pl.Series(result).scatter(np.flatnonzero(result == 0), None)


def _fractional_epoch(text: pl.Series, unit: str | None) -> pl.Series:
    """1700000000.123456789 keeps every digit, which a float would not."""
    parts = text.str.strip_chars().str.replace(",", ".", literal=True).str.split_exact(".", 1).struct.unnest()
    count = parts["field_0"].cast(pl.Int64, strict=False)
    whole = _epoch(count, unit)
    return whole + _billionths(parts["field_1"]) * (whole // count) // SECOND


def _counts(text: pl.Series, size: int) -> pl.Series:
    parts = text.str.extract_groups(r"^(\d{1,15})(?:[.,](\d*))?$").struct.unnest()
    whole = parts["1"].cast(pl.Int64, strict=False).clip(0, DAY // size)
    return whole * size + _billionths(parts["2"]) * size // SECOND


def _billionths(digits: pl.Series) -> pl.Series:
    digits = digits.fill_null("")
    exact = digits.str.pad_end(9, "0").str.head(9).cast(pl.UInt32, strict=False).cast(pl.Int64)
    return exact.set(digits.str.contains("[^0-9]"), None)


def _instants(stamps: pl.Series, zone: str) -> pl.Series:
    assert isinstance(stamps.dtype, pl.Datetime)
    counts = _epoch(stamps.to_physical(), stamps.dtype.time_unit)
    if stamps.dtype.time_zone or zone == "UTC":
        return counts
    local = counts.cast(pl.Datetime("ns"))
    return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").to_physical()


def _written(text: pl.Series, pattern: str, zone: str) -> pl.Series:
    try:
        # Python spells a fraction `.%f`; here the point is part of it.
        pattern = pattern.replace(".%f", "%.f")
        return _instants(text.str.to_datetime(pattern, time_unit="ns", strict=False, cache=False), zone)
    except pl.exceptions.PolarsError as error:
        raise MonitorError(f"time_format {pattern!r} cannot be used: {str(error).splitlines()[0]}") from None


def _iso(text: pl.Series, zone: str) -> pl.Series:
    patterns = [f"%Y-%m-%d{between}{_CLOCK}{offset}" for offset in ("%#z", "") for between in "T "]
    # Only one can fit a cell, so the order is free: start with the one that the first cell suggests.
    first = (text[0] if len(text) else None) or ""
    likely = patterns.pop(2 * (not re.search("[-+Z]", first[11:])) + (" " in first))
    return first_of(text, *(functools.partial(_written, pattern=each, zone=zone) for each in (likely, *patterns)))


def _as_iso(text: pl.Series, date_order: str | None) -> pl.Series:
    """Other spellings that have one meaning, rewritten as ISO 8601."""
    rewrites = [
        (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
        (r"^(\d{4})(\d\d)(\d\d)[-T ]", "$1-$2-$3 "),
        (r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1"),
        *([(EITHER_ORDER, "$3-$2-$1" if date_order == "day_first" else "$3-$1-$2")] if date_order else []),
        (r"^([\d-]{8,10})(?:,? +|[TD_])(\d\d?):?(\d\d)(?::?(\d\d))?", "${1}T$2:$3:$4"),
        (r":([^\d]|$)", ":00$1"),
        (r"(:\d\d),(\d)", "$1.$2"),
        (r" *(?:UTC|GMT)$", "Z"),
        (r" +([-+Z])", "$1"),
    ]
    cell = pl.first().str.strip_chars().str.to_uppercase()
    for pattern, replacement in rewrites:
        cell = cell.str.replace(pattern, replacement)
    hour = cell.str.extract(r"T(\d\d?):.*[AP]M$").cast(pl.Int8, strict=False) % 12 + 12 * cell.str.ends_with("PM")
    twelve = pl.concat_str(cell.str.extract("^(.*T)"), hour, cell.str.extract(r"T\d+(:[\d:.]+) *[AP]M$"))
    return text.to_frame().select(pl.coalesce(twelve, cell)).to_series()
