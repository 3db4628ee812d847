"""CSV lines cut into cells, which is faster than pyarrow (docs/performance.md).

Each row gets its own verdict, where the libraries let one stray quote swallow the rows after it.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.formats.limits import MAX_CELL_LINES
from monitor.formats.parsing.spans import ABSENT, IS_SPACE, QUOTE, SPACE, Spans
from monitor.formats.parsing.strings import texts
from monitor.formats.rows import Rows, Where

_BLANK, _CONTINUED, _UNCLOSED, _UNFINISHED = 0, -1, -2, -3


def cut(
    lines: Spans, where: Where, separator: str, width: int, columns: Sequence[int], last: bool = True
) -> tuple[Rows, list[pl.Series], Array, int]:
    """A row for each line; the cells of the chosen columns; how many cells each row has; how many lines are left.

    Lines are left when they end inside a quoted cell and are not the `last`. Blank lines are ignored.
    """
    slots = np.full(width, ABSENT)
    slots[list(columns)] = np.arange(len(columns))
    found, counts = _cut(lines.array, lines.starts, lines.ends, ord(separator), slots, len(columns), last)
    rows = Rows.of_text(lines, where)
    # A cell that goes on into a line that is not text must not be read.
    spoilt = np.flatnonzero(rows.out & (counts == _CONTINUED))
    counts[np.maximum.accumulate(np.where(counts == _CONTINUED, 0, np.arange(len(counts))))[spoilt]] = _UNCLOSED
    found[:, :, np.flatnonzero(rows.out | (counts <= 0))] = ABSENT
    rows.ignore(np.isin(counts, (_BLANK, _CONTINUED, _UNFINISHED)))
    plain = [text.cells for text in texts([Spans(lines.data, *bounds) for bounds in zip(*found, strict=True)])]
    if b'"' in lines.data and b'""' in lines.data:
        plain = [cells.str.replace_all('""', '"', literal=True) for cells in plain]
    return rows, plain, counts, int((counts == _UNFINISHED).sum())


def reject_ragged(rows: Rows, counts: Array, width: int) -> None:
    rows.reject(counts == _UNCLOSED, "malformed", "a quote is not closed")
    rows.reject(counts != width, "malformed", f"has {{}} cells, not {width}", pl.Series(counts))


@compiled
def _cut(
    data: Array, starts: Array, ends: Array, separator: int, slots: Array, columns: int, last: bool
) -> tuple[Array, Array]:
    """The starts and ends of the cells that have a slot, (2, columns, lines), and each line's count or verdict."""
    lines, width = len(starts), len(slots)
    found, counts = np.full((2, columns, lines), ABSENT, np.int64), np.full(lines, _CONTINUED, np.int64)
    row = 0
    while row < lines:
        line, at, end, count, filled = row, starts[row], ends[row], 0, 0
        while at <= end and count >= 0:
            while at < end and data[np.uint64(at)] == SPACE and separator != SPACE:
                at += 1
            start = at
            quoted = at < end and data[np.uint64(at)] == QUOTE
            if quoted:
                while quoted:
                    at += 1
                    if at >= end:
                        if line + 1 == lines or line - row == MAX_CELL_LINES:
                            count = _UNFINISHED if line + 1 == lines and not last else _UNCLOSED
                            break
                        line, end = line + 1, ends[line + 1]
                    elif data[np.uint64(at)] == QUOTE:
                        at += 1
                        quoted = at < end and data[np.uint64(at)] == QUOTE
                if count < 0:
                    break
            closed = at
            while at < end and data[np.uint64(at)] != separator:
                at += 1
            stop = at
            while stop > closed and IS_SPACE[data[np.uint64(stop - 1)]]:
                stop -= 1
            if closed > start and stop > closed:
                count = _UNCLOSED
                break
            if count < width and slots[count] != ABSENT:
                found[0, slots[count], row], found[1, slots[count], row] = start, stop
            count, at = count + 1, at + 1
            if stop - start > (2 if closed > start else 0):
                filled = count
        if count == _UNFINISHED:
            counts[row:] = _UNFINISHED
            break
        if count >= 0:  # Spreadsheets leave empty cells after the last column.
            count = max(filled, min(count, width)) if filled else _BLANK
        if line > row and count != width:
            line, count = row, _UNCLOSED
        counts[row], row = count, line + 1
    return found, counts
