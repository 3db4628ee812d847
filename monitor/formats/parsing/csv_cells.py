"""CSV lines cut into cells, with a verdict for each row.

polars reads the regular lines. A pattern cuts the rest one by one, since polars pads or cuts a row of another
length, and lets one stray quote swallow the rows after it.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.arrays import Array
from monitor.formats.limits import MAX_CELL_LINES
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows, Where

_BLANK, _CONTINUED, _UNCLOSED, _UNFINISHED = 0, -1, -2, -3  # In place of a line's count of cells.


def cut(
    lines: Spans, where: Where, separator: str, width: int, columns: Sequence[int], last: bool = True
) -> tuple[Rows, list[pl.Series], Array, int]:
    """A row for each line; the cells of the chosen columns; how many cells each row has; how many lines are left.

    Lines are left when they end inside a quoted cell and are not the `last`. Blank lines are ignored.
    """
    rows, counts = Rows.of_text(lines, where), np.full(len(lines), width)
    read, table = _read_regular(lines, ~rows.out, separator, width, columns)
    if len(read) < len(lines):
        others = {}
        for row in np.setdiff1d(np.flatnonzero(~rows.out), read, assume_unique=True).tolist():
            if counts[row] == width:
                counts[row], more, cells = _read_irregular(lines, row, rows.out, separator, width, last)
                counts[row + 1 : row + 1 + more] = _UNFINISHED if counts[row] == _UNFINISHED else _CONTINUED
                others[row] = [cells[column] or None if column < len(cells) else None for column in columns]
        source = np.full(len(lines), len(read) + len(others))
        source[[*others]], source[read] = len(read) + np.arange(len(others)), np.arange(len(read))
        table = pl.concat([table, pl.DataFrame([*others.values()], table.schema, orient="row"), table.clear(1)])[source]
    rows.ignore(np.isin(counts, (_BLANK, _CONTINUED, _UNFINISHED)))
    return rows, table.get_columns(), counts, int((counts == _UNFINISHED).sum())


def reject_ragged(rows: Rows, counts: Array, width: int) -> None:
    rows.reject(counts == _UNCLOSED, "malformed", "a quote is not closed")
    rows.reject(counts != width, "malformed", f"has {{}} cells, not {width}", pl.Series(counts))


def _read_regular(
    lines: Spans, wanted: Array, separator: str, width: int, columns: Sequence[int]
) -> tuple[Array, pl.DataFrame]:
    """Which lines are plain rows of the right length, and their cells without padding. An empty cell is null."""
    has_quotes, mark = b'"' in lines.data, re.escape(separator)
    if has_quotes:
        cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        plain = pc.match_substring_regex(_as_arrow(lines), rf"^{cell}(?:{mark}{cell})*\r?\n?$")
        wanted = wanted & plain.to_numpy(zero_copy_only=False)
    read = np.flatnonzero(wanted)
    read = read[_have_width(_only(lines, read), ord(separator), width, has_quotes)]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    if not len(read):
        return read, pl.DataFrame(schema=schema)[:, columns]
    lines = _only(lines, read)
    line_end = "\r" if lines.data.startswith(b"\r", lines.ends[0]) else "\n"
    header = (separator.join(schema) + line_end).encode()  # Or polars would look for a compression's mark in the row.
    text = b"".join([header, memoryview(lines.data)[lines.starts[0] : lines.ends[-1] + 1]])
    table = pl.read_csv(
        text, columns=columns, separator=separator, eol_char=line_end, infer_schema=False, truncate_ragged_lines=True
    )
    if has_quotes or any(space in text for space in b" \t\v\f" if space != ord(separator)):
        cells = pl.all().str.strip_chars(" \t\v\f\r\n")
        table = table.select(pl.when(cells != "").then(cells))
    if all(column.has_nulls() for column in table):  # Such a row may be blank, or have cells in other columns.
        filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        return read[filled.to_numpy()], table.filter(filled)
    return read, table


def _have_width(lines: Spans, separator: int, width: int, has_quotes: bool) -> Array:
    """Whether each line has `width` cells, and perhaps some empty ones after them, as spreadsheets leave."""
    first = lines.starts[0] if len(lines) else 0
    data = lines.array[first : lines.ends[-1] if len(lines) else 0]
    is_separator = data == separator
    if has_quotes:
        is_separator &= ~np.logical_xor.accumulate(data == ord('"'))
    separators = np.append(np.flatnonzero(is_separator), len(data))
    before, until = (separators.searchsorted(bounds - first) for bounds in (lines.starts, lines.ends))
    spare, ends = until - before - (width - 1), lines.ends - (lines.array[lines.ends - 1] == ord("\r"))
    after_last_cell = separators.take(before + width - 1, mode="clip") + first
    fits: Array = (lines.starts < ends) & ((spare == 0) | ((spare > 0) & (ends - after_last_cell == spare)))
    return fits


def _as_arrow(lines: Spans) -> pa.Array:
    """Lines that follow each other, with their line ends."""
    offsets = np.append(lines.starts, np.minimum(lines.ends[-1:] + 1, len(lines.data)) if len(lines) else 0)
    return pa.Array.from_buffers(pa.large_binary(), len(lines), [None, *map(pa.py_buffer, (offsets, lines.data))])


def _only(lines: Spans, rows: Array) -> Spans:
    """These lines, so that they follow each other."""
    if len(rows) == len(lines):
        return lines
    sizes = lines.ends[rows] - lines.starts[rows]
    starts = np.cumsum(sizes + 1) - sizes - 1
    return Spans(_as_arrow(lines).take(rows).buffers()[2].to_pybytes(), starts, starts + sizes)


def _read_irregular(
    lines: Spans, row: int, unreadable: Array, separator: str, width: int, last: bool
) -> tuple[int, int, list[str]]:
    """The count or verdict of the row that starts at this line, how many more lines it takes, and its cells."""
    mark, limit = re.escape(separator), min(row + MAX_CELL_LINES, len(lines) - 1)
    pattern = re.compile(rf' *+(?:"((?:[^"]|"")*+)("?)[^\S{mark}]*+|([^{mark}]*+))({mark}|\Z|)')
    text, end, cells, at = lines.text(row), row, [], 0
    while match := pattern.match(text, at):
        quoted, closed, plain, after = match.groups()
        if quoted is not None and not closed:
            if end + 1 == len(lines) and not last:
                return _UNFINISHED, end - row, []
            if end == limit or unreadable[end + 1]:
                return _UNCLOSED, 0, []
            text, end = f"{text}\n{lines.text(end + 1)}", end + 1
            continue
        cells.append((plain if quoted is None else quoted.replace('""', '"')).strip())
        if not after:
            break
        at = match.end()
    filled = max((number for number, cell in enumerate(cells, 1) if cell), default=0)
    count = max(filled, min(len(cells), width)) if filled else _BLANK
    if not match or match.end() < len(text) or (end > row and count != width):
        return _UNCLOSED, 0, []
    return count, end - row, cells
