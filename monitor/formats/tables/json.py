"""JSON messages and JSON Lines: an object is a row, and an array is several."""

from collections.abc import Iterable

import polars as pl

from monitor.events import Batch, Kind
from monitor.formats.limits import MAX_COLUMNS
from monitor.formats.mapping.events import Cells, to_events
from monitor.formats.mapping.levels import side_by_side
from monitor.formats.mapping.wanted import lenient_columns, number_columns, wanted
from monitor.formats.parsing import json_values as json
from monitor.formats.parsing.json_values import EACH, LEVEL
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.stamps import without_stamps
from monitor.formats.rows import Rows
from monitor.settings.input import Column, Mapping

STAMP_COLUMN = "stamp"


def decode(records: Spans, rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    return to_events(find_cells(records, rows, kind, mapping), rows, kind, mapping)


def find_cells(records: Spans, rows: Rows, kind: Kind, mapping: Mapping, also: Iterable[Column] = ()) -> Cells:
    """The mapping's columns, and any asked for `also`. Arrays are spread over new rows."""
    columns = [*wanted(kind, mapping), *also]
    paths = {column: f"[{column}]" if isinstance(column, int) else column.partition(EACH)[0] for column in columns}
    flat = [path for path in paths.values() if LEVEL not in path]
    by_position = any(isinstance(column, int) for column in columns)
    outer: dict[str, Spans] = {}
    records, stamps = without_stamps(records)
    if mapping.rows:
        outer = json.follow(records, [mapping.rows, *flat], rows)
        records = outer.pop(mapping.rows, records.only(rows.out))
        rows.skip(~records.present, "empty")
    if mapping.rows or not by_position:
        records, parents = json.spread(records, rows)
        outer = {path: spans[parents] for path, spans in outer.items()}
        stamps = stamps if stamps is None else stamps.gather(parents)
    else:
        json.items(records, rows)
    inner = json.follow(records, flat, None if by_position else rows)
    found = outer | {path: spans.otherwise(outer[path]) if path in outer else spans for path, spans in inner.items()}
    lists = {c for name, theirs in mapping.columns.items() if name.endswith(_LISTS) for c in theirs}
    lists |= {column for column in columns if str(column).endswith(_LISTS) and column not in mapping.columns}
    numeric = {paths[column] for column in number_columns(kind, mapping)}
    for path in lenient_columns(kind, mapping) & found.keys():
        found[str(path)] = json.scalars(found[str(path)])
    text = json.as_numbers({path: spans for path, spans in found.items() if path in numeric})
    plain = [paths[column] for column in columns if paths[column] in found and column not in lists]
    text |= json.as_text({path: found[path] for path in plain if path not in text}, rows)
    cells: Cells = {column: text[paths[column]] for column in columns if paths[column] in text}
    for column in lists:
        if paths[column] in found:
            [cells[column]] = json.as_lists(found[paths[column]], [_inside(column)], rows)
        elif LEVEL in paths[column] and (levels := _numbered(records, paths[column])):
            cells[column] = side_by_side(levels)
    if stamps is not None:
        cells |= _stamp_cells(cells, stamps, columns, mapping)
    return cells


def _stamp_cells(cells: Cells, stamps: pl.Series, columns: list[Column], mapping: Mapping) -> Cells:
    """A recorder's stamp is a column, and the time of a row that has none of its own."""
    names = [name for name in (STAMP_COLUMN, "time") if name in columns and name not in mapping.columns]
    return {name: cells[name].fill_null(stamps) if name in cells else stamps for name in names}


_LISTS = ("_prices", "_sizes")


def _inside(column: Column) -> str:
    return str(column).partition(EACH)[2].removeprefix(".")


def _numbered(records: Spans, pattern: str) -> list[pl.Series]:
    """The values of keys such as `bid_1`, `bid_2`...: twice as many are sought until some are not there."""
    count = 16
    while True:
        keys = [pattern.replace(LEVEL, f"{level:0{digits}}") for level in range(count) for digits in (1, 2)]
        found = json.follow(records, keys)
        if keys[-2] not in found and keys[-1] not in found or count > MAX_COLUMNS // 8:  # noqa: RUF021
            return list(json.as_text(found).values())
        count *= 2
