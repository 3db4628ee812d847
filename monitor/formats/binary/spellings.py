"""Binary values as JSON text, all of a kind at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa

from monitor.arrays import Array
from monitor.events import DAY, SECOND
from monitor.formats.binary.machine import gather
from monitor.formats.parsing.spans import Spans

INSTANT, LOCAL, DATE, CLOCK = slice(30), slice(29), slice(10), slice(11, 29)  # Parts of 2025-03-14T09:30:00.000000000Z.
_YEAR_1, _YEAR_10000 = -719_162, 2_932_897  # In days since 1970.
_MINUTES = np.array([f"T{minute // 60:02}:{minute % 60:02}:" for minute in range(24 * 60)], "S")
_SECONDS = np.array([f"{second:02}." for second in range(60)], "S")
_THOUSANDTHS = np.array([f"{number:03}" for number in range(1000)], "S")
_BOOLEANS = Spans.of([b"false", b"true"])
_DECIMAL_BYTES, _DECIMAL_DIGITS = 16, 38  # The most that Arrow's decimals hold.
_LONGEST_DECIMAL = 1024  # Bytes. Python takes quadratic time to write a number.


@dataclass(frozen=True)
class Values:
    """Some `rows` of the machine's notes."""

    data: bytes
    notes: Array
    rows: Array

    @property
    def numbers(self) -> Array:
        return self.notes["number"][self.rows]

    @property
    def signed(self) -> Array:
        """Of zigzag-coded numbers."""
        numbers = self.numbers
        signed: Array = (numbers.view(np.uint64) >> 1).view(np.int64) ^ -(numbers & 1)
        return signed

    @property
    def spans(self) -> Spans:
        ends = self.notes["end"][self.rows]
        return Spans(self.data, ends - self.numbers, ends)

    @property
    def previous(self) -> Values:
        """The value just before each, for a type that has two."""
        return Values(self.data, self.notes, self.rows - 1)


type Spelling = Callable[[Values], Spans]


def joined(parts: Sequence[Spans]) -> Spans:
    shifts = np.repeat(np.cumsum([0, *(len(part.data) for part in parts[:-1])]), list(map(len, parts)))
    starts, ends = np.concatenate([part.starts for part in parts]), np.concatenate([part.ends for part in parts])
    return Spans(b"".join(part.data for part in parts), starts + shifts, ends + shifts)


def mended(texts: Spans, odd: Array, instead: Callable[[Array], Spans]) -> Spans:
    """With other texts in the few rows that are `odd`."""
    if not len(rows := np.flatnonzero(odd)):
        return texts
    places = np.arange(len(texts))
    places[rows] = len(texts) + np.arange(len(rows))
    return joined([texts, instead(rows)])[places]


def plain(numbers: Array) -> Spans:
    return Spans.of_text(pl.Series(numbers).cast(pl.String))


def signed(values: Values) -> Spans:
    return plain(values.signed)


def booleans(values: Values) -> Spans:
    return _BOOLEANS[np.sign(values.numbers) & 1]


def doubles(values: Values) -> Spans:
    return _finite(values.numbers.view(np.float64))


def floats(values: Values) -> Spans:
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        return _finite(values.numbers.astype(np.uint32).view(np.float32).astype(np.float64))


def _finite(numbers: Array) -> Spans:
    return mended(plain(numbers), ~np.isfinite(numbers), lambda rows: Spans.of([b"null"] * len(rows)))


def base64(values: Values) -> Spans:
    spans = values.spans
    data, offsets = gather(spans.array, spans.starts, spans.ends)
    cells = pa.Array.from_buffers(pa.large_binary(), len(spans), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return _quoted(pl.Series(cells).bin.encode("base64"))


def moments(counts: Array, unit: int, part: slice) -> Spans:
    """A part of the ISO 8601 of so many `unit` nanoseconds. One that is out of range stays the number that it is."""
    days = counts // (DAY // unit)
    held = days.clip(0, 0) if part == CLOCK else days.clip(_YEAR_1, _YEAR_10000 - 1)
    iso = _iso(held, counts * unit - days * DAY)[:, part]
    texts = np.pad(iso, [(0, 0), (1, 1)], constant_values=ord('"'))
    offsets = np.arange(0, texts.size + 1, texts.shape[1])
    return mended(Spans(texts.tobytes(), offsets[:-1], offsets[1:]), held != days, lambda rows: plain(counts[rows]))


def _iso(days: Array, nanos: Array) -> Array:
    """(times, 30) bytes, from tables. Arrow takes as long to write a time as all else in a message takes."""
    distinct, places = np.unique(days, return_inverse=True)
    parts = [distinct.astype("M8[D]").astype("S10")[places], _MINUTES[nanos // (60 * SECOND)]]
    parts += [_SECONDS[nanos // SECOND % 60], *(_THOUSANDTHS[nanos // unit % 1000] for unit in (10**6, 1000, 1))]
    texts: Array = np.rec.fromarrays([*parts, np.full(len(days), b"Z")]).view(np.uint8, np.ndarray)
    return texts.reshape(len(days), -1)


def decimals(spans: Spans, scale: int) -> Spans:
    """From big-endian integers in two's complement."""
    if not 0 <= scale <= _DECIMAL_DIGITS:
        return _long_decimals(spans, scale)
    sizes, data = spans.ends - spans.starts, spans.array
    digits = np.empty((len(spans), _DECIMAL_BYTES), np.uint8)
    digits[:] = signs = (255 * ((sizes > 0) & (data.take(spans.starts, mode="clip") > 127))).astype(np.uint8)[:, None]
    for place in range(min(sizes.max(), _DECIMAL_BYTES)):
        digits[:, place] = np.where(place < sizes, data.take(spans.ends - 1 - place, mode="clip"), signs[:, 0])
    numbers = pa.Array.from_buffers(pa.decimal128(_DECIMAL_DIGITS, scale), len(spans), [None, pa.py_buffer(digits)])
    texts = _quoted(pl.Series(numbers.cast(pa.string())))
    return mended(texts, sizes > _DECIMAL_BYTES, lambda rows: _long_decimals(spans[rows], scale))


def _long_decimals(spans: Spans, scale: int) -> Spans:
    def number(start: int, end: int) -> Decimal:
        if end - start > _LONGEST_DECIMAL:
            return Decimal("Infinity")
        return Decimal(f"{int.from_bytes(spans.data[start:end], signed=True)}e{-scale}")

    return Spans.of([f'"{number(start, end)}"'.encode() for start, end in zip(spans.starts, spans.ends, strict=True)])


def _quoted(texts: pl.Series) -> Spans:
    return Spans.of_text('"' + texts + '"')
