"""CSV files as people save them: any usual separator, a title above the header, decimal commas."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats import csv_cells
from monitor.formats.columns import MissingColumnsError, positions
from monitor.formats.json_values import LEVEL
from monitor.formats.levels import side_by_side
from monitor.formats.limits import MAX_COLUMNS
from monitor.formats.mapping import Cells, found, lacking, to_events, wanted
from monitor.formats.rows import Rows, numbered
from monitor.formats.sources import Lines, Source
from monitor.formats.times import EITHER_ORDER, date_orders
from monitor.formats.values import decimal_marks
from monitor.settings.input import Column, Mapping

_TITLE_LINES = 50
_NUMBERS = ("quantity", "price", "bid", "ask", "_size", "_prices", "_sizes")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    skip: int
    """Lines before the first row."""


def find_layout(head: list[bytes], kind: Kind, mapping: Mapping) -> Layout:
    """The header is the line that has the most of the wanted columns; failing that, the first of the widest."""
    comments = tuple(comment.encode() for comment in mapping.comments)
    columns = [column for column in wanted(kind, mapping) if isinstance(column, str)]
    best, layout = (-1, -1), Layout(",", [], 0)
    for number, line in enumerate(head[:_TITLE_LINES]):
        for separator in () if line.startswith(comments) else mapping.separator or ",;\t|":
            names = _cells(line, separator)
            known = len(positions("", columns, list(dict.fromkeys(map(str.casefold, names))), strict=False))
            score = (known if mapping.header else 0, sum(map(bool, names)) if mapping.header else len(names))
            if known < 2 and number and best[1] > 2:  # A broken row further down must not win by its width.
                continue
            if score > best:
                names = names if mapping.header else [str(position) for position in range(len(names))]
                best, layout = score, Layout(separator, names, number + mapping.header)
        if best[0] > 2:
            break
    return layout


def read(source: Source, lines: Lines, layout: Layout, kind: Kind, mapping: Mapping) -> Iterator[Batch]:
    if len(layout.names) > MAX_COLUMNS:
        raise MonitorError(f"{source.name}: has over {MAX_COLUMNS:,} columns")
    places = positions(source.name, wanted(kind, mapping), layout.names)
    if missing := lacking(kind, mapping, places):
        raise MissingColumnsError(source.name, kind, missing, layout.names)
    return _batches(source, lines, layout, places, kind, mapping)


def _batches(
    source: Source, lines: Lines, layout: Layout, places: dict[Column, list[int]], kind: Kind, mapping: Mapping
) -> Iterator[Batch]:
    chosen = sorted({position for several in places.values() for position in several})
    for number, block in lines:
        title = max(layout.skip + 1 - number, 0)
        block, where = block[title:], numbered(f"{source.name}, line", number + title)
        rows, text, counts, left = csv_cells.cut(block, where, layout.separator, len(layout.names), chosen, lines.last)
        lines.again(left)
        for comment in mapping.comments:
            rows.ignore(block.start_with(comment.encode()))
        if mapping.header:  # Files that were joined end to end repeat it.
            rows.ignore((text[0] == layout.names[chosen[0]]) & (text[-1] == layout.names[chosen[-1]]))
        csv_cells.reject_ragged(rows, counts, len(layout.names))
        by_position = dict(zip(chosen, text, strict=True))
        cells = {column: gathered(column, [by_position[p] for p in several]) for column, several in places.items()}
        mapping = _settled(cells, rows, kind, mapping, source.name, layout.separator)
        yield to_events(cells, rows, kind, mapping)


def gathered(column: Column, columns: list[pl.Series]) -> pl.Series:
    return side_by_side(columns) if LEVEL in str(column) else columns[0]


def _cells(line: bytes, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.decode(errors="replace")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    cells = [cell.strip() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _settled(cells: Cells, rows: Rows, kind: Kind, mapping: Mapping, file: str, separator: str) -> Mapping:
    """The mapping with the decimal mark and the order of dates that the file shows. Stops if it could be either."""
    ours = {name: cells[theirs[0]] for name, theirs in found(kind, mapping, cells).items()}
    if not mapping.decimal:
        columns = [c.explode() if c.dtype == pl.List else c for name, c in ours.items() if name.endswith(_NUMBERS)]
        sample = [cell for column in columns for cell in _sample(column, r"^[^\[]*\d[.,]\d")]
        marks = decimal_marks(sample)
        doubtful = [cell for cell in sample if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)]
        if len(marks) == 2:  # The odd one out is a broken cell.
            marks = {max(sorted(marks), key=lambda mark: sum(decimal_marks([cell]) == {mark} for cell in sample))}
        if marks:
            mapping = mapping.model_copy(update={"decimal": marks.pop()})
        elif doubtful := [cell for cell in doubtful if "," in cell or separator == ";"]:
            fix = f'set input.{kind}.decimal to "." or ","'
            raise MonitorError(f"{file}: {doubtful[0]} may have a decimal mark or a thousands separator: {fix}")
    dates = ours.get("date", ours.get("time"))
    if not (mapping.date_order or mapping.time_format) and dates is not None:
        if dates.head(100).str.contains(EITHER_ORDER).sum() > len(dates.head(100).drop_nulls()) / 2:
            sample = _sample(dates.filter(~rows.out).str.head(10), EITHER_ORDER)
            if len(orders := date_orders(sample)) != 1 and sample:
                fix = f"set input.{kind}.date_order to day_first or month_first"
                raise MonitorError(f"{file}: {sample[0]} may have its day or its month first: {fix}")
            mapping = mapping.model_copy(update={"date_order": next(iter(orders), None)})
    return mapping


def _sample(cells: pl.Series, pattern: str) -> list[str]:
    distinct = cells.unique(maintain_order=True)
    return distinct.filter(distinct.str.contains(pattern)).head(500).to_list()
