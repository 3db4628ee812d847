"""Spans as columns of text. It is much faster than polars' slices (docs/performance.md)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from monitor.arrays import Array, compiled, inlined
from monitor.formats.parsing.spans import IS_SPACE, OPEN_OBJECT, QUOTE, SPACE, Spans
from monitor.formats.parsing.swar import put, word

INLINE = 12  # The most bytes that an Arrow string view holds by itself.


class Text(NamedTuple):
    cells: pl.Series
    has_brackets: bool
    """Whether any cell starts with one, outside quotes."""


def texts(columns: Sequence[Spans], unquote: bool = True) -> list[Text]:
    """Each column's cells without quotes or padding. An empty cell is null. The spans must be valid UTF-8."""
    arrays, bracketed = [], []
    for column in columns:
        valid, views, long, found = _views(column.array, column.starts, column.ends, unquote)
        buffers = [pa.py_buffer(buffer) for buffer in (np.packbits(valid, bitorder="little"), views, long)]
        arrays.append(pa.Array.from_buffers(pa.string_view(), len(column), buffers))
        bracketed.append(found)
    frame = pl.DataFrame(pa.RecordBatch.from_arrays(arrays, names=[str(index) for index in range(len(arrays))]))
    return list(map(Text, frame.get_columns(), bracketed, strict=True))


@compiled
def _views(data: Array, starts: Array, ends: Array, unquote: bool) -> tuple[Array, Array, Array, bool]:
    """Arrow's string views: a length, then up to 12 bytes of text, or its first 4 and its place in a buffer."""
    count, size = len(starts), 8  # Texts are copied a word at a time.
    for row in range(count):
        size += ends[row] - starts[row]
    valid, views, long = np.empty(count, np.bool_), np.empty((count, 2), np.uint64), np.empty(size, np.uint8)
    used, bracketed = 0, False
    for row in range(count):
        if starts[row] < ends[row]:
            bracketed |= data[np.uint64(starts[row])] | 32 == OPEN_OBJECT
        start, end = _inside(data, starts[row], ends[row], unquote)
        length, rest = end - start, np.uint64(0)
        prefix = word(data, start, min(length, 4)) if length else rest
        if length > INLINE:
            rest = np.uint64(used << 32)
            for offset in range(0, length, 8):
                put(long, used + offset, word(data, start + offset, 8))
            used += length
        elif length:
            rest = word(data, start + 4, max(length - 4, 0))
        valid[row], views[row, 0], views[row, 1] = length > 0, np.uint64(length) | prefix << np.uint64(32), rest
    return valid, views, long[:used], bracketed


@inlined
def _inside(data: Array, start: int, end: int, unquote: bool) -> tuple[int, int]:
    if unquote and end - start >= 2 and data[np.uint64(start)] == QUOTE == data[np.uint64(end - 1)]:
        start, end = start + 1, end - 1
    if start < end and min(data[np.uint64(start)], data[np.uint64(end - 1)]) <= SPACE:
        while start < end and IS_SPACE[data[start]]:
            start += 1
        while start < end and IS_SPACE[data[end - 1]]:
            end -= 1
    return start, end
