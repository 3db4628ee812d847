"""Columns of text read where polars keeps them, with no Python call for each.

A text is an Arrow view: its length, and then either its 12 bytes or fewer, padded with zeros, or its place in a buffer.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined

INLINE = 12
_PRIME = np.uint64(0x100000001B3)


class Views(NamedTuple):
    cells: Array  # (texts, 4) uint32: length, prefix, buffer, offset
    valid: Array
    long: Array  # the bytes of all buffers
    bases: Array  # where each buffer starts in `long`

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        _, views, *buffers = array.buffers()
        cells = np.frombuffer(views or b"", np.uint32).reshape(-1, 4)[array.offset : array.offset + len(array)]
        valid = texts.is_not_null().to_numpy(writable=True) if texts.has_nulls() else np.ones(len(texts), bool)
        long = np.frombuffer(buffers[0] if len(buffers) == 1 else b"".join(buffers), np.uint8)
        cells.flags.writeable = long.flags.writeable = False  # Or numba would compile for each mix.
        return cls(cells, valid, long, np.cumsum([0, *map(len, buffers)]))


class TextStats(NamedTuple):
    """Enough about a column to rule out most of what could be wrong with its texts."""

    shortest: int
    longest: int
    alphabet: frozenset[int]

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        shortest, longest, seen = _survey(Views.of(texts))
        return cls(shortest, longest, frozenset(np.flatnonzero(seen).tolist()))

    def may_contain(self, part: str) -> bool:
        return self.alphabet.issuperset(part.encode())

    def may_equal(self, text: str) -> bool:
        return self.shortest <= len(text.encode()) <= self.longest and self.may_contain(text)


def hashed(texts: pl.Series) -> Array:
    """64-bit FNV-1a of each text, and 0 for a null or empty one. Stored state relies on these values."""
    return _hashes(Views.of(texts))


def located(texts: pl.Series) -> tuple[bytes, Array, Array]:
    """One buffer, and where each text starts and ends in it; -1 for a null."""
    views = Views.of(texts)
    return b"".join((views.long.data, views.cells.ravel().data)), *_bounds(views)


@inlined
def _start(views: Views, row: int) -> int:
    return int(views.bases[views.cells[row, 2]] + views.cells[row, 3])


@compiled
def _hashes(views: Views) -> Array:
    cells, hashes = views.cells, np.zeros(len(views.cells), np.uint64)
    inline = cells.view(np.uint8)
    for row in range(len(cells)):
        size: Any = np.int64(cells[row, 0]) * views.valid[row]
        value = np.uint64(0xCBF29CE484222325)
        if size > INLINE:
            start = _start(views, row)
            for at in range(start, start + size):
                value = (value ^ views.long[np.uint64(at)]) * _PRIME
        else:
            for at in range(size):
                value = (value ^ inline[row, 4 + at]) * _PRIME
        hashes[row] = value if size else np.uint64(0)
    return hashes


@compiled
def _survey(views: Views) -> tuple[int, int, Array]:
    cells, seen = views.cells, np.zeros(256, np.bool_)
    shortest, longest = 1 << 32, 0
    for row in range(len(cells)):
        if views.valid[row]:
            size: Any = np.int64(cells[row, 0])
            shortest, longest = min(shortest, size), max(longest, size)
            if size > INLINE:
                start = _start(views, row)
                for at in range(start, start + size):
                    seen[views.long[np.uint64(at)]] = True
            else:
                for at in range(INLINE):
                    seen[(cells[row, 1 + at // 4] >> 8 * (at % 4)) & 255] = True
    return shortest, longest, seen


@compiled
def _bounds(views: Views) -> tuple[Array, Array]:
    starts, ends = np.full(len(views.cells), -1), np.full(len(views.cells), -1)
    for row in range(len(starts)):
        if views.valid[row]:
            size = views.cells[row, 0]
            starts[row] = _start(views, row) if size > INLINE else len(views.long) + 16 * row + 4
            ends[row] = starts[row] + size
    return starts, ends
