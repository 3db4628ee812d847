"""Lines, messages and the cells inside them, as ranges of one buffer, so that nothing is copied until it is wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar, cast

import numba
import numpy as np
import polars as pl
import pyarrow as pa

from monitor.arrays import Array, compiled
from monitor.formats.limits import MAX_QUOTED_INPUT

ABSENT = -1
SPACE, QUOTE, OPEN_OBJECT = b' "{'  # An opening square bracket differs from the last only in bit 32.
IS_SPACE = np.array([bytes([byte]).isspace() for byte in range(256)])
_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_Step = TypeVar("_Step", bound=Callable[..., Any])


def inlined(step: _Step) -> _Step:
    """For a small step of a compiled loop, which makes no array: counting references would cost more than it does."""
    options: dict[str, Any] = {"cache": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Step, numba.njit(**options)(step))


@dataclass(frozen=True)
class Spans:
    """`data[starts[i]:ends[i]]` for each i; both are ABSENT where there is no value."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, values: Sequence[bytes]) -> Self:
        ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)) + 1) - 1
        # The line breaks keep a character from forming across two values.
        return cls(b"\n".join(values), np.concatenate(([0], ends[:-1] + 1))[: len(ends)], ends)

    @classmethod
    def of_text(cls, texts: pl.Series) -> Self:
        array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1].copy()
        spans = cls(data.to_pybytes() if data else b"", bounds[:-1], bounds[1:])
        return spans.only(texts.is_not_null().to_numpy()) if texts.has_nulls() else spans

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.data, self.starts[rows], self.ends[rows])

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data or b" ", np.uint8)

    @property
    def present(self) -> Array:
        return np.asarray(self.starts != ABSENT)

    def only(self, wanted: Array) -> Self:
        """The same rows, with no value in those not wanted."""
        return type(self)(self.data, np.where(wanted, self.starts, ABSENT), np.where(wanted, self.ends, ABSENT))

    def otherwise(self, other: Self) -> Self:
        mine = self.present
        return type(self)(self.data, np.where(mine, self.starts, other.starts), np.where(mine, self.ends, other.ends))

    def trimmed(self) -> Self:
        return type(self)(self.data, *_trim(self.array, self.starts, self.ends))

    def start_with(self, prefix: bytes) -> Array:
        found: Array = self.ends - self.starts >= len(prefix)
        for offset, byte in enumerate(prefix):
            found &= self.array.take(self.starts + offset, mode="clip") == byte
        return found

    def shown(self, rows: Array) -> list[str]:
        """Some rows as they came, for people to read."""
        spans = zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True)
        return [self.data[a : min(b, a + MAX_QUOTED_INPUT)].decode(errors="backslashreplace") for a, b in spans]

    def not_utf8(self) -> Array:
        if self.data.isascii():
            return np.zeros(len(self), bool)
        # Each byte that is no part of a character becomes one question mark.
        mended = np.frombuffer(self.data.decode(errors="surrogateescape").encode(errors="replace"), np.uint8)
        wrong = np.flatnonzero(mended != self.array)
        return np.searchsorted(wrong, self.starts) < np.searchsorted(wrong, self.ends)


class Text(NamedTuple):
    cells: pl.Series
    has_brackets: bool
    """Whether any cell starts with one, outside quotes."""


def texts(columns: Sequence[Spans]) -> list[Text]:
    """Each column's cells without quotes or padding. An empty cell is null. The spans must be valid UTF-8."""
    arrays, bracketed = [], []
    for column in columns:
        views, valid, long, found = _views(column.array, column.starts, column.ends)
        buffers = [pa.py_buffer(buffer) for buffer in (valid, views, long)]
        arrays.append(pa.Array.from_buffers(pa.string_view(), len(column), buffers))
        bracketed.append(found)
    frame = pl.DataFrame(pa.RecordBatch.from_arrays(arrays, names=[str(index) for index in range(len(arrays))]))
    return list(map(Text, frame.get_columns(), bracketed))


@compiled
def _trim(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    starts, ends = starts.copy(), ends.copy()
    for row in range(len(starts)):
        while starts[row] < ends[row] and data[starts[row]] <= SPACE:
            starts[row] += 1
        while starts[row] < ends[row] and data[ends[row] - 1] <= SPACE:
            ends[row] -= 1
    return starts, ends


@inlined
def _word(data: Array, at: int, size: int) -> Any:
    """Up to 8 bytes as one number. Where 8 are there, this compiles to one load and a mask, with no branch a byte."""
    word = np.uint64(0)
    if at + 8 <= len(data):
        for offset in range(8):
            word |= np.uint64(data[np.uint64(at) + np.uint64(offset)]) << np.uint64(8 * offset)
    else:
        for offset in range(len(data) - at):
            word |= np.uint64(data[at + offset]) << np.uint64(8 * offset)
    return word & _MASKS[np.uint64(size)]


@compiled
def _views(data: Array, starts: Array, ends: Array) -> tuple[Array, Array, Array, bool]:
    """Arrow's string views: a length, then up to 12 bytes of text, or its first 4 and its place in a buffer."""
    count, size = len(starts), 0
    for row in range(count):
        size += ends[row] - starts[row]
    views, valid, long = np.zeros(2 * count, np.uint64), np.zeros(count // 8 + 1, np.uint8), np.empty(size, np.uint8)
    used, bracketed = 0, False
    for row in range(count):
        start, end = starts[row], ends[row]
        if start == end:
            continue
        first = data[np.uint64(start)]
        bracketed |= first | 32 == OPEN_OBJECT
        if first == QUOTE and end - start >= 2 and data[np.uint64(end - 1)] == QUOTE:
            start, end = start + 1, end - 1
        while start < end and IS_SPACE[data[np.uint64(start)]]:
            start += 1
        while start < end and IS_SPACE[data[np.uint64(end - 1)]]:
            end -= 1
        length = end - start
        valid[row >> 3] |= (length > 0) << (row & 7)
        views[2 * row] = np.uint64(length) | _word(data, start, min(length, 4)) << np.uint64(32)
        if length <= 12:
            views[2 * row + 1] = _word(data, start + 4, max(length - 4, 0))
        else:
            views[2 * row + 1] = used << 32
            for offset in range(length):  # Unsigned indices spare the check for negative ones.
                long[np.uint64(used + offset)] = data[np.uint64(start + offset)]
            used += length
    return views, valid, long[:used], bracketed
