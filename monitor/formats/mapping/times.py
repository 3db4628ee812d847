"""Cells as int64 nanoseconds, UTC. What cannot be read, or cannot be a market's time, is null."""

import functools
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.events import DAY, EARLIEST, LATEST, SECOND
from monitor.formats.mapping import zones
from monitor.formats.mapping.values import as_strings, first_of, names
from monitor.formats.mapping.zones import Zone
from monitor.formats.parsing.iso import parse_iso
from monitor.settings.input import Mapping

UNITS = {"s": SECOND, "ms": 1_000_000, "us": 1_000, "ns": 1}
EITHER_ORDER = r"^(\d\d?)[/-](\d\d?)[/-](\d{4})\b"
ENDS_IN_ZONE = rf"^(.*:\d\d[\d.,]*(?: ?[AaPp][Mm]\b)?) *[(\[]?({zones.NAME})()[)\]]?$"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_CLOCK = "%H:%M:%S%.f"
_NO_DAYS = "(?i:0D|0 DAYS )?"  # kdb+ and pandas write a time of day as a span.


def times(cells: pl.Series, mapping: Mapping) -> pl.Series:
    zone = mapping.time_zone or "UTC"
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("ms"))
    if cells.dtype == pl.Datetime:
        return _instants(cells, zone)
    if cells.dtype.is_float():  # pandas makes nanoseconds floats once one is missing; as text they have an exponent.
        whole = as_strings(cells.cast(pl.Int64, strict=False))
        cells = whole.zip_with((cells >= EARLIEST).fill_null(False), as_strings(cells))
    if cells.dtype.is_integer() and not mapping.time_format:
        return _epoch(cells, mapping.time_unit)
    if mapping.time_format:  # ISO 8601 is understood all the same.
        first = functools.partial(_written, pattern=mapping.time_format, zone=zone)
    else:
        first = functools.partial(_epoch, unit=mapping.time_unit)
    iso, spelled = functools.partial(_iso, zone=zone), functools.partial(_spelled, mapping=mapping, zone=zone)
    return first_of(as_strings(cells), first, iso, spelled)


def times_of_day(dates: pl.Series, clocks: pl.Series, mapping: Mapping) -> pl.Series:
    """From a date and a clock, which is text or a count of `time_unit` since midnight."""
    if clocks.dtype == pl.Duration:
        clocks, mapping = clocks.dt.total_nanoseconds(), mapping.model_copy(update={"time_unit": "ns"})
    if clocks.dtype == pl.Time:
        clocks = clocks.dt.to_string(_CLOCK)
    if mapping.time_unit:
        count = _counts(names(clocks), UNITS[mapping.time_unit])
        clocks = count.set((count >= DAY).fill_null(False), None).cast(pl.Time).dt.to_string(_CLOCK)
    return times(beside(dates, clocks), mapping)


def beside(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    return _days(dates) + " " + names(clocks)


def dated(dates: pl.Series, text: pl.Series) -> pl.Series:
    """A column called time often holds only the clock, beside one called date."""
    clocks = text.str.contains(rf"^{_NO_DAYS}\d\d?:\d\d").fill_null(False)
    return beside(dates, text).zip_with(clocks, text) if clocks.any() else text


def _days(dates: pl.Series) -> pl.Series:
    """Spreadsheets and pandas write a date with its midnight."""
    return names(dates.dt.date() if dates.dtype == pl.Datetime else dates).str.strip_suffix(" 00:00:00")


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
    return _known(result)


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


def _instants(stamps: pl.Series, zone: Zone) -> pl.Series:
    assert isinstance(stamps.dtype, pl.Datetime)
    counts = _epoch(stamps.to_physical(), stamps.dtype.time_unit)
    if stamps.dtype.time_zone or zone == "UTC":
        return counts
    if isinstance(zone, int):
        return counts - zone
    local = counts.cast(pl.Datetime("ns"))
    return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").to_physical()


def _written(text: pl.Series, zone: Zone, pattern: str) -> pl.Series:
    if "%Z" in pattern and not re.search("%[:#]*z", pattern):  # polars would pass over the zone's name.
        fields_after = len(re.findall(r"\s+\S", pattern.partition("%Z")[2]))
        place = rf"^(.*?)({zones.NAME}|[+-]\d[\d:]*)([)\]]?(?:\s+\S+){{{fields_after}}})$"
        parse = functools.partial(_written, pattern=pattern.replace("%Z", "").strip())
        return zones.in_named_zones(text, place, str(zone), parse)
    try:
        # Python spells a fraction `.%f`; here the point is part of it.
        pattern = pattern.replace(".%f", "%.f")
        return _instants(text.str.to_datetime(pattern, time_unit="ns", strict=False, cache=False), zone)
    except pl.exceptions.PolarsError as error:
        raise MonitorError(f"time_format {pattern!r} cannot be used: {str(error).splitlines()[0]}") from None


def _iso(text: pl.Series, zone: Zone) -> pl.Series:
    counts, zoned = parse_iso(text)
    parsed = _known(counts)
    if zone == "UTC" or zoned.all():
        return parsed
    return parsed.zip_with(pl.Series(zoned), _instants(parsed.cast(pl.Datetime("ns")), zone))


def _known(nanoseconds: Array) -> pl.Series:
    """Zero stands for no time."""
    series = pl.Series(nanoseconds)
    return series if nanoseconds.all() else series.scatter(np.flatnonzero(nanoseconds == 0), None)


def _spelled(text: pl.Series, mapping: Mapping, zone: str) -> pl.Series:
    if not text.str.contains(r"\d{4}").any():
        return pl.Series(dtype=pl.Int64).clear(len(text))
    fractional = functools.partial(_fractional_epoch, unit=mapping.time_unit)

    def local(text: pl.Series, zone: Zone = zone) -> pl.Series:
        return _iso(_as_iso(text, mapping.date_order), zone)

    named = functools.partial(zones.in_named_zones, place=ENDS_IN_ZONE, home=zone, parse=local)
    return first_of(text, *[fractional] * (not mapping.time_format), local, named)


def _as_iso(text: pl.Series, date_order: str | None) -> pl.Series:
    """Other spellings that have one meaning, rewritten as ISO 8601."""
    rewrites = [
        (r"^(\d\d?)[- ]([A-Z]{3})[A-Z]*[- ](\d{4})", "$3-$2-$1"),
        (r"^([A-Z]{3})[A-Z]* (\d\d?),? (\d{4})", "$3-$1-$2"),
        (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
        (r"^(\d{4})(\d\d)(\d\d)[-T ;]", "$1-$2-$3 "),
        (r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1"),
        *([(EITHER_ORDER, "$3-$2-$1" if date_order == "day_first" else "$3-$1-$2")] if date_order else []),
        (r"^(\d{4}-\w+-\d\d?)(?:,? +|[TD_])" + _NO_DAYS + r"(\d\d?):?(\d\d)(?::?(\d\d))?", "${1}T$2:$3:$4"),
        (r":(\D|$)", ":00$1"),
        (r"(:\d\d),(\d)", "$1.$2"),
        (r" *(?:UTC|GMT)$", "Z"),
        (r" +([-+Z])", "$1"),
    ]
    cell = pl.first().str.strip_chars().str.to_uppercase()
    for pattern, replacement in rewrites:
        cell = cell.str.replace(pattern, replacement)
    cell = cell.str.replace_many({month: str(number) for number, month in enumerate(_MONTHS, 1)})
    hour = cell.str.extract(r"T(\d\d?):.*[AP]M$").cast(pl.Int8, strict=False) % 12 + 12 * cell.str.ends_with("PM")
    twelve = pl.concat_str(cell.str.extract("^(.*T)"), hour, cell.str.extract(r"T\d+(:[\d:.]+) *[AP]M$"))
    return text.to_frame().select(pl.coalesce(twelve, cell)).to_series()
