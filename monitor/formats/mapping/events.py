"""A table's cells become events. Every format ends here."""

import functools
import re

import numpy as np
import polars as pl

from monitor.events import OPTIONAL_FILL_COLUMNS, SCHEMAS, Batch, Kind
from monitor.formats.mapping import values
from monitor.formats.mapping.derive import columns_of, derived
from monitor.formats.mapping.fills import fill_columns
from monitor.formats.mapping.levels import book_side
from monitor.formats.mapping.reader import Reader
from monitor.formats.mapping.wanted import NUMBER_ENDINGS, found
from monitor.formats.rows import Rows
from monitor.settings.config import Config
from monitor.settings.input import BookMapping, Column, FillMapping, Mapping, QuoteMapping, derivations

Cells = dict[Column, pl.Series]
_COMMA_TO_POINT = re.compile(r",\s*','\s*,\s*'\.'\s*\)")  # The end of REPLACE(price, ',', '.').
_ORDER = {kind: [*schema, *(OPTIONAL_FILL_COLUMNS if kind == "fills" else ())] for kind, schema in SCHEMAS.items()}


def mapping_of(kind: Kind, config: Config) -> Mapping:
    """With the format and the zone that it leaves to other settings."""
    mapping: Mapping = getattr(config.input, kind)
    zone = mapping.time_zone or config.time_zone
    return mapping.model_copy(update={"format": mapping.format or config.input.format, "time_zone": zone})


@functools.cache
def own_mapping(kind: Kind) -> Mapping:
    """For our own columns."""
    return mapping_of(kind, Config())


def repeated(constants: dict[Column, str], rows: Rows) -> Cells:
    return {column: pl.Series([value]).new_from_index(0, len(rows)) for column, value in constants.items()}


def to_events(cells: Cells, rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    """`cells` holds a table's columns under the names that `wanted` gave, with a value for each of `rows`."""
    skip_filtered(cells, rows, mapping)
    for column in mapping.base64_decimals.keys() & cells.keys():
        numbers = values.base64_decimals(cells[column], mapping.base64_decimals[column])
        why = f"{column} {{}} is not a decimal in base64: see input.{kind}.base64_decimals"
        rows.reject(numbers.is_null() & cells[column].is_not_null(), "bad_number", why, cells[column])
        cells = cells | {column: numbers}
    ours = {name: _joined([cells[c] for c in theirs]) for name, theirs in found(kind, mapping, cells).items()}
    ours |= {name: derived_cells(name, cells, rows, kind, mapping) for name in derivations(mapping)}
    return own_events(ours, rows, kind, mapping)


def skip_filtered(cells: Cells, rows: Rows, mapping: Mapping) -> None:
    for column, kept in mapping.keep.items():
        rows.skip(~_among(cells.get(column), kept, rows), "filtered")
    for column, dropped in mapping.drop.items():
        rows.skip(_among(cells.get(column), dropped, rows), "filtered")


def derived_cells(name: str, cells: Cells, rows: Rows, kind: Kind, mapping: Mapping) -> pl.Series:
    """A row on which the expression fails is rejected, with the cells that it was given."""
    setting, sql = f"input.{kind}.derive.{name}", derivations(mapping)[name]
    absent = pl.Series(dtype=pl.String).clear(len(rows))
    given = {column: cells.get(column, absent) for column in columns_of(sql)}
    if mapping.decimal == "," and name.endswith((*NUMBER_ENDINGS, "side")):
        sql = _COMMA_TO_POINT.sub(", ',', ',')", sql)  # Or its point would then be read as a thousands separator.
    result, failed = derived(setting, sql, given, len(rows), mapping.decimal)
    if failed.any():
        quoted = [f"{column} '" + values.as_strings(text).fill_null("") + "'" for column, text in given.items()]
        shown = functools.reduce(lambda left, right: left + ", " + right, quoted or [absent.fill_null("any row")])
        rows.reject(failed, "bad_expression", f"{setting} fails on {{}}", shown, quoted=False)
    return result


def own_events(cells: dict[str, pl.Series], rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    """The same, from cells that have our names already."""
    read = Reader(cells, rows, kind, mapping)
    if kind == "quotes":
        blank = read.cell("bid").is_null() & read.cell("ask").is_null()
        if isinstance(mapping, QuoteMapping) and mapping.carries_blanks:
            rows.skip(blank, "unchanged")
    events = {"time": read.time(), "instrument": read.instrument()}
    if kind == "books":
        cumulative = isinstance(mapping, BookMapping) and mapping.cumulative
        for side in ("bid", "ask"):
            prices, sizes = read.required(f"{side}_prices"), read.required(f"{side}_sizes")
            events |= book_side(side, prices, sizes, rows, mapping.decimal, cumulative)
    else:
        if kind == "quotes":
            rows.reject(blank, "missing_field", "no bid and no ask")
        events |= {name: read.number(name) for name in ("bid", "ask") if name in cells or kind == "quotes"}
        events |= {name: read.size(name) for name in ("bid_size", "ask_size") if name in cells or kind == "quotes"}
    if isinstance(mapping, FillMapping):
        events = fill_columns(events, read, mapping)
    return rows.finish({name: events[name] for name in _ORDER[kind] if name in events})


def _among(cells: pl.Series | None, listed: list[str], rows: Rows) -> pl.Series:
    if cells is None:
        return pl.Series(np.full(len(rows), "" in listed))
    return values.plain(cells).fill_null("").is_in([word.strip().lower() for word in listed])


def _joined(columns: list[pl.Series]) -> pl.Series:
    """Several columns as one name, such as firm/trader. It is missing only if every part is."""
    if len(columns) == 1:
        return columns[0]
    names = (values.names(column).replace(values.NULL_MARK, "").fill_null("") for column in columns)
    parts = pl.DataFrame({str(index): column for index, column in enumerate(names)})
    return parts.select(pl.concat_str(pl.all(), separator="/")).to_series().replace("/" * (len(columns) - 1), None)
