"""CSV files as people save them: any usual separator, a title above the header, decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from monitor import cores
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.limits import MAX_COLUMNS
from monitor.formats.mapping.columns import MissingColumnsError, positions
from monitor.formats.mapping.derive import columns_of
from monitor.formats.mapping.events import Cells, repeated, to_events
from monitor.formats.mapping.levels import side_by_side
from monitor.formats.mapping.times import EITHER_ORDER, date_orders
from monitor.formats.mapping.values import decimal_mark, folded
from monitor.formats.mapping.wanted import NUMBER_ENDINGS, found, from_folders, lacking, lenient_columns, wanted
from monitor.formats.parsing import csv_cells
from monitor.formats.parsing.json_values import LEVEL
from monitor.formats.rows import Rows, Where, numbered
from monitor.formats.sources import Lines, Source
from monitor.settings.input import Column, Mapping, derivations

_TITLE_LINES = 50
_BOM = "\ufeff"


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    skip: int
    """Lines before the first row."""
    section: str | None = None
    """In a statement of several tables, the first cell of each row of this one."""


def find_layout(head: list[bytes], kind: Kind, mapping: Mapping) -> Layout:
    """The header is the first line with three of the wanted names; failing that, the first with three cells."""
    comments = tuple(comment.encode() for comment in mapping.comments)
    columns = [column for column in wanted(kind, mapping) if isinstance(column, str)] if mapping.header else []

    def layouts(lines: int | None) -> Iterator[Layout]:
        for number, line in enumerate(head[:lines]):
            for separator in mapping.separator or ",;\t|":
                if not line.startswith(comments) and (number < _TITLE_LINES or separator.encode() in line):
                    yield Layout(separator, _cells(line, separator), number + 1)

    opening = list(layouts(_TITLE_LINES))
    tables = [layout for layout in opening if sum(map(bool, layout.names)) > 2] or opening or [Layout(",", [], 1)]
    first = max((each for each in tables if each.skip == tables[0].skip), key=lambda each: len(each.names))
    if not mapping.header:
        return Layout(first.separator, [str(position) for position in range(len(first.names))], first.skip - 1)
    named = (each for each in layouts(None) if len(positions("", columns, each.names, lenient=columns)) > 2)
    layout = next(named, first)
    while layout.names and not layout.names[-1]:
        layout.names.pop()
    return replace(layout, section=_section(layout, head, columns))


def _section(layout: Layout, head: list[bytes], columns: list[str]) -> str | None:
    """A broker's statement begins every line, the header too, with the name of its table."""
    below = [_cells(line, layout.separator)[:2] for line in head[layout.skip : layout.skip + 2]]
    name = layout.names[:1]
    is_repeated = len(below) == 2 and all(cells[:1] == name and cells != layout.names[:2] for cells in below)
    return name[0] if is_repeated and any(name) and not positions("", columns, name) else None


def read(source: Source, lines: Lines, layout: Layout, kind: Kind, mapping: Mapping) -> Iterator[Batch]:
    if len(layout.names) > MAX_COLUMNS:
        raise MonitorError(f"{source.name}: has over {MAX_COLUMNS:,} columns")
    places = positions(source.name, wanted(kind, mapping), layout.names, lenient_columns(kind, mapping))
    if missing := lacking(kind, mapping, [*places, *from_folders(source.partitions, kind, mapping)]):
        raise MissingColumnsError(source.name, kind, missing, layout.names)
    parts = _parts(source, lines, layout, places, kind, mapping)
    return cores.mapped(lambda part: to_events(*part), parts, alone=1)


def _parts(
    source: Source, lines: Lines, layout: Layout, places: dict[Column, list[int]], kind: Kind, mapping: Mapping
) -> Iterator[tuple[Cells, Rows, Kind, Mapping]]:
    """Cut in turn, since a quoted cell can go on into the next block."""
    chosen = sorted(
        {position for several in places.values() for position in several} | ({0} if layout.section else set())
    )
    constants = from_folders(source.partitions, kind, mapping)
    for number, block in lines:
        title = max(layout.skip + 1 - number, 0)
        block, where = block[title:], numbered(f"{source.name}, line", number + title)
        rows, text, counts, left = csv_cells.cut(block, where, layout.separator, len(layout.names), chosen, lines.last)
        lines.again(left)
        for comment in mapping.comments:
            rows.ignore(block.start_with(comment.encode()))
        by_position = dict(zip(chosen, text, strict=True))
        if layout.section:
            rows.skip(by_position[0] != layout.section, "other_section")
        if mapping.header:
            named = {position: text for position, text in by_position.items() if position or not layout.section}
            _ignore_headers(named, layout.names, rows, where)
        csv_cells.reject_ragged(rows, counts, len(layout.names))
        cells = {column: gathered(column, [by_position[p] for p in several]) for column, several in places.items()}
        cells = repeated(constants, rows) | cells
        mapping = _settled(cells, rows, kind, mapping, source.name, layout)
        yield cells, rows, kind, mapping


def _ignore_headers(text: dict[int, pl.Series], names: list[str], rows: Rows, where: Where) -> None:
    """Files that were joined end to end repeat the header. If its order changes, the rows below would be misread."""
    known = {folded(name) for name in names if name}
    ours = [folded(names[position]) for position in text]
    spellings = [mark + quote + name + quote for name in names if name for mark in ("", _BOM) for quote in ("", '"')]
    headers = np.zeros(len(rows), bool)
    for row in next(iter(text.values())).is_in(spellings).arg_true():
        theirs = [folded((column[row] or "").strip(_BOM + '"')) for column in text.values()]
        headers[row] = theirs == ours
        if theirs != ours and len(known.intersection(theirs)) > 2 and not rows.out[row]:
            raise MonitorError(f"{where(row)}: a second header, with other columns: give its part as a file of its own")
    rows.ignore(headers)


def gathered(column: Column, columns: list[pl.Series]) -> pl.Series:
    return side_by_side(columns) if LEVEL in str(column) else columns[0]


def _cells(line: bytes, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.decode(errors="replace")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _settled(cells: Cells, rows: Rows, kind: Kind, mapping: Mapping, file: str, layout: Layout) -> Mapping:
    """The mapping with the decimal mark and the order of dates that the file shows. Stops if it could be either."""
    ours = {name: cells[theirs[0]] for name, theirs in found(kind, mapping, cells).items()}
    if not mapping.decimal:
        numbers = [column for name, column in ours.items() if name.endswith(NUMBER_ENDINGS)]
        for name, sql in derivations(mapping).items():
            if name.endswith(NUMBER_ENDINGS):  # Its cells may have a unit beside the number.
                numbers += [cells[column].str.extract(r"(\d[\d.,]*\d)") for column in columns_of(sql)]
        mark = _decimal_mark(numbers, layout.separator, file, f'set input.{kind}.decimal to "." or ","')
        mapping = mapping.model_copy(update={"decimal": mark})
    if not (mapping.date_order or mapping.time_format):
        fix = f"set input.{kind}.date_order to day_first or month_first"
        orders = (_date_order(ours[name].filter(~rows.out), file, fix) for name in ("time", "date") if name in ours)
        mapping = mapping.model_copy(update={"date_order": next(filter(None, orders), None)})
    return mapping


def _decimal_mark(columns: list[pl.Series], separator: str, file: str, fix: str) -> str | None:
    """By a vote, since the odd one out is a broken cell. 1.234 is in doubt only where commas are the custom."""
    flat = [column.explode() if column.dtype == pl.List else column for column in columns]
    sample = [cell for column in flat for cell in _sample(column, r"^[^\[]*\d[.,]\d")]
    if votes := Counter(filter(None, map(decimal_mark, sample))):
        return votes.most_common(1)[0][0]
    for cell in sample:
        if re.fullmatch(r"[-+]?\d{1,3}[.,]\d{3}", cell) and ("," in cell or separator == ";"):
            raise MonitorError(f"{file}: {cell} may have a decimal mark or a thousands separator: {fix}")
    return None


def _date_order(dates: pl.Series, file: str, fix: str) -> str | None:
    if 2 * dates.head(100).str.contains(EITHER_ORDER).sum() <= dates.head(100).count():
        return None
    sample = _sample(dates.str.extract(f"({EITHER_ORDER})"), "")
    if len(orders := date_orders(sample)) != 1:
        raise MonitorError(f"{file}: {sample[0]} may have its day or its month first: {fix}")
    return orders.pop()


def _sample(cells: pl.Series, pattern: str) -> list[str]:
    distinct = cells.unique(maintain_order=True)
    return distinct.filter(distinct.str.contains(pattern)).head(200).to_list()
