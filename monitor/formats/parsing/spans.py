"""Lines, messages and the cells inside them, as ranges of one buffer, so that nothing is copied until it is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from monitor.arrays import Array, compiled
from monitor.formats.limits import MAX_QUOTED_INPUT
from monitor.texts import flattened

ABSENT = -1
SPACE, QUOTE, OPEN_OBJECT = b' "{'  # An opening square bracket differs from the last only in bit 32.
IS_SPACE = np.array([bytes([byte]).isspace() for byte in range(256)])
type Values = Sequence[bytes | None] | pa.ChunkedArray  # The latter of large binaries.


@dataclass(frozen=True)
class Spans:
    """`data[starts[i]:ends[i]]` for each i; both are ABSENT where there is no value."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, values: Values) -> Spans:
        if not isinstance(values, pa.ChunkedArray):  # Given a list, pyarrow would import pandas, which is slow.
            return cls.of_text(pl.Series(values, dtype=pl.Binary))
        sizes, parts = [np.zeros(1, np.int64)], []
        for chunk in filter(len, values.chunks):
            _, offsets, data = chunk.buffers()
            bounds = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
            sizes.append(bounds[1:] - bounds[:-1])
            parts.append(data[bounds[0] : bounds[-1]])
        bounds = np.concatenate(sizes).cumsum()
        spans = cls(b"".join(parts), bounds[:-1], bounds[1:])
        return spans.only(values.is_valid().to_numpy()) if values.null_count else spans

    @classmethod
    def of_text(cls, texts: pl.Series) -> Spans:
        data, offsets = flattened(texts)
        spans = Spans(data, offsets[:-1], offsets[1:])
        return spans.only(texts.is_not_null().to_numpy()) if texts.has_nulls() else spans

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> Spans:
        return Spans(self.data, self.starts[rows], self.ends[rows])

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data or b" ", np.uint8)

    @property
    def present(self) -> Array:
        return np.asarray(self.starts != ABSENT)

    def only(self, wanted: Array) -> Spans:
        """The same rows, with no value in those not wanted."""
        return Spans(self.data, np.where(wanted, self.starts, ABSENT), np.where(wanted, self.ends, ABSENT))

    def otherwise(self, other: Spans) -> Spans:
        mine = self.present
        return Spans(self.data, np.where(mine, self.starts, other.starts), np.where(mine, self.ends, other.ends))

    def trimmed(self) -> Spans:
        return Spans(self.data, *_trim(self.array, self.starts, self.ends))

    def start_with(self, prefix: bytes) -> Array:
        found: Array = self.ends - self.starts >= len(prefix)
        for offset, byte in enumerate(prefix):
            found &= self.array.take(self.starts + offset, mode="clip") == byte
        return found

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].decode()

    def shown(self, rows: Array) -> list[str]:
        """Some rows as they came, for people to read."""
        spans = zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True)
        return [self.data[a : min(b, a + MAX_QUOTED_INPUT)].decode(errors="backslashreplace") for a, b in spans]

    def not_utf8(self) -> Array:
        if self.data.isascii():
            return np.zeros(len(self), bool)
        # Each byte that is no part of a character becomes one question mark.
        mended = np.frombuffer(self.data.decode(errors="surrogateescape").encode(errors="replace") + b" ", np.uint8)
        wrong = np.flatnonzero(mended[:-1] != self.array)
        split = (mended[self.starts] >> 6 == 2) | (mended[self.ends] >> 6 == 2)  # A character spans two values.
        split &= self.starts < self.ends
        return np.asarray(split | (np.searchsorted(wrong, self.starts) < np.searchsorted(wrong, self.ends)))


@compiled
def _trim(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    starts, ends = starts.copy(), ends.copy()
    for row in range(len(starts)):
        while starts[row] < ends[row] and data[starts[row]] <= SPACE:
            starts[row] += 1
        while starts[row] < ends[row] and data[ends[row] - 1] <= SPACE:
            ends[row] -= 1
    return starts, ends
