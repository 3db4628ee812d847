"""Tables whose columns have types: data frames, and the frames that a Parquet file is read as."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from monitor import cores
from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.limits import MAX_NAME_BYTES, MAX_QUOTED_INPUT
from monitor.formats.mapping.columns import MissingColumnsError, positions
from monitor.formats.mapping.events import Cells, repeated, to_events
from monitor.formats.mapping.times import times
from monitor.formats.mapping.values import folded
from monitor.formats.mapping.wanted import found, from_folders, lacking, lenient_columns, wanted
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows, numbered
from monitor.formats.sources import Source
from monitor.formats.tables import json
from monitor.formats.tables.csv import gathered
from monitor.settings.input import Mapping

_LONGEST_CELL = 2 * MAX_NAME_BYTES
Read = Callable[[list[str]], Iterator[pl.DataFrame]]
"""Gives the named columns of a table, a batch at a time."""


class FrameTable:
    def __init__(self, source: Source, schema: pl.Schema, read: Read, kind: Kind, mapping: Mapping) -> None:
        self._source, self._schema, self._frames, self._kind, self._mapping = source, schema, read, kind, mapping
        self.names = self._schema.names()
        lenient = lenient_columns(kind, mapping)
        odd = {folded(name) for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Object}
        columns = [c for c in wanted(kind, mapping) if not (c in lenient and folded(str(c)) in odd)]
        places = positions(source.name, columns, self.names, lenient)
        self._flat = {column: [self.names[p] for p in several] for column, several in places.items()}
        self._constants = from_folders(source.partitions, kind, mapping)
        roots = [re.split(r"[.\[]", c)[0] for c in columns if isinstance(c, str) and c not in places]
        self._nested = [self.names[several[0]] for several in positions(source.name, roots, self.names).values()]
        self._lists: set[str] = set()  # The columns of a book's levels.
        for column, (name, *_) in self._flat.items():
            ours = [each for each, theirs in found(kind, mapping, places).items() if column in theirs]
            if self._schema[name] == pl.Object:
                raise MonitorError(f"{source.name}: {name} holds Python objects: cast it to text or numbers")
            if any(each.endswith(("_prices", "_sizes")) for each in ours):
                self._lists.add(name)
            elif self._schema[name].is_nested():
                raise MonitorError(f"{source.name}: {name} holds {self._schema[name]}: map a path inside it")

    def __iter__(self) -> Iterator[Batch]:
        return cores.mapped(lambda part: self._decoded(*part), self._parts(), alone=1)

    def _parts(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """Each with the number of its first row."""
        first = 1
        flat = [name for names in self._flat.values() for name in names]
        for frame in self._frames(list(dict.fromkeys(flat + self._nested)) or self.names[:1]):
            yield frame, first
            first += len(frame)

    def _decoded(self, frame: pl.DataFrame, first: int) -> Batch:
        frame = _shortened(frame, self._lists)
        rows = Rows(len(frame), numbered(f"{self._source.name}, row", first), _shower(frame))
        if self._source.in_table and (kept := self._source.in_table.kept) is not None:
            rows.ignore(~kept[first - 1 : first - 1 + len(frame)])
        cells: Cells = {column: gathered(column, [frame[n] for n in names]) for column, names in self._flat.items()}
        if self._nested:
            objects = Spans.of_text(frame.select(self._nested).to_struct().struct.json_encode())
            cells = json.find_cells(objects, rows, self._kind, self._mapping) | cells
        cells = repeated(self._constants, rows) | cells
        if first == 1 and (missing := lacking(self._kind, self._mapping, cells)):
            raise MissingColumnsError(self._source.name, self._kind, missing, self.names)
        return to_events(cells, rows, self._kind, self._mapping)

    def times(self) -> Iterator[pl.Series]:
        """Those of each batch, which are cheap to read ahead. Nothing, unless one column alone gives them."""
        present = [*self._flat, *self._constants]
        ours = found(self._kind, self._mapping, present)
        time = [name for column in ours.get("time", ()) for name in self._flat.get(column, ())]
        if len(time) != 1 or self._nested or lacking(self._kind, self._mapping, present):
            return
        if "date" in ours and self._schema[time[0]] != pl.Datetime:  # It may be only a clock.
            return
        for frame in self._frames(time):
            yield times(_shortened(frame).to_series(), self._mapping).alias("time")


def open_frame(source: Source, frame: pl.DataFrame, kind: Kind, mapping: Mapping, batch_rows: int) -> FrameTable:
    def read(names: list[str]) -> Iterator[pl.DataFrame]:
        for start in range(0, len(frame), batch_rows):
            source.done = min(start + batch_rows, len(frame))
            yield frame[start : start + batch_rows][names]

    return FrameTable(source, frame.schema, read, kind, mapping)


def as_polars(table: Any) -> pl.DataFrame:
    """From a polars or pandas frame, or anything that exports Arrow."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.collect() if isinstance(table, pl.LazyFrame) else table
    if type(table).__module__.startswith("pandas") and hasattr(table, "columns"):
        return _from_pandas(table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"expected a polars or pandas frame, an Arrow table or paths, not {type(table).__name__}")
    return pl.DataFrame(table)


def _from_pandas(table: Any) -> pl.DataFrame:
    """A named index is a column too. A column of mixed types becomes text, so that each row is judged alone."""
    table = table.reset_index([name for name in table.index.names if name is not None and name not in table.columns])
    if len(twice := table.columns[table.columns.duplicated()]):
        raise MonitorError(f"the frame has several columns called {twice[0]}: rename or drop one")
    columns = []
    for name, cells in table.items():
        try:
            array = pa.array(cells, from_pandas=True)
        except pa.ArrowException, OverflowError:
            array = pa.array(cells.astype("string"), from_pandas=True)
        if pa.types.is_timestamp(array.type) and array.type.tz:  # polars knows no zone such as +05:30.
            array = array.cast(pa.timestamp(array.type.unit, "UTC"))
        columns.append(pl.Series(str(name), array))
    return pl.DataFrame(columns)


def _shortened(frame: pl.DataFrame, but: Collection[str] = ()) -> pl.DataFrame:
    """Cut texts that are too long to be any of our values. They are still rejected, but cheaply.

    Parquet stores a repeated text once, so a small file can stand for gigabytes.
    """
    texts = (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Struct)
    return pl.DataFrame([_short(cells) if cells.dtype in texts and cells.name not in but else cells for cells in frame])


def _short(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Struct:
        return pl.select(pl.when(cells.is_not_null()).then(_shortened(cells.struct.unnest()).to_struct(cells.name)))[
            :, 0
        ]
    if cells.dtype == pl.Binary:
        return cells.bin.head(_LONGEST_CELL)
    text = cells.cast(pl.String)
    return text.str.head(_LONGEST_CELL) if text.str.len_bytes().gt(_LONGEST_CELL).any() else text


def _shower(frame: pl.DataFrame) -> Callable[[Array], list[str]]:
    def shown(rows: Array) -> list[str]:
        # JSON has no NaN, no bytes and no year 300000, so those are shown as text or as counts.
        some = frame[rows].with_columns(
            pl.selectors.float().cast(pl.String),
            pl.selectors.binary().bin.encode("hex"),
            pl.selectors.temporal().to_physical(),
        )
        return some.to_struct().struct.json_encode().str.head(MAX_QUOTED_INPUT).to_list()

    return shown
