"""Parquet files, read a few row groups at a time and only in the columns wanted."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.limits import MAX_QUOTED_INPUT
from monitor.formats.mapping.columns import MissingColumnsError, positions
from monitor.formats.mapping.events import Cells, found, from_folders, lacking, repeated, to_events, wanted
from monitor.formats.mapping.times import times
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows, numbered
from monitor.formats.sources import Source
from monitor.formats.tables import json
from monitor.formats.tables.csv import gathered
from monitor.settings.input import Mapping

# polars reads a row group whole; a larger one is streamed by pyarrow, which is slower.
_LARGEST_GROUP = 5


class ParquetTable:
    def __init__(self, source: Source, path: Path, kind: Kind, mapping: Mapping, batch_rows: int) -> None:
        self._source, self._path, self._kind, self._mapping, self._batch_rows = source, path, kind, mapping, batch_rows
        with source.blamed():
            self._schema = pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema()
            metadata = pq.read_metadata(path)
        self._groups = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self.names = self._schema.names()
        columns = wanted(kind, mapping)
        places = positions(source.name, columns, self.names)
        self._flat = {column: [self.names[p] for p in several] for column, several in places.items()}
        self._constants = from_folders(source.partitions, kind, mapping)
        roots = [re.split(r"[.\[]", c)[0] for c in columns if isinstance(c, str) and c not in places]
        self._nested = [self.names[several[0]] for several in positions(source.name, roots, self.names).values()]
        for column, (name, *_) in self._flat.items():
            ours = [each for each, theirs in found(kind, mapping, places).items() if column in theirs]
            if self._schema[name].is_nested() and not any(each.endswith(("_prices", "_sizes")) for each in ours):
                raise MonitorError(f"{source.name}: {name} holds {self._schema[name]}: map a path inside it")

    def __iter__(self) -> Iterator[Batch]:
        first = 1
        flat = [name for names in self._flat.values() for name in names]
        for frame in self._frames(list(dict.fromkeys(flat + self._nested)) or self.names[:1]):
            rows = Rows(len(frame), numbered(f"{self._source.name}, row", first), _shower(frame))
            cells: Cells = {column: gathered(column, [frame[n] for n in names]) for column, names in self._flat.items()}
            if self._nested:
                objects = Spans.of_text(frame.select(self._nested).to_struct().struct.json_encode())
                cells = json.find_cells(objects, rows, self._kind, self._mapping) | cells
            cells = repeated(self._constants, rows) | cells
            if first == 1 and (missing := lacking(self._kind, self._mapping, cells)):
                raise MissingColumnsError(self._source.name, self._kind, missing, self.names)
            first += len(frame)
            yield to_events(cells, rows, self._kind, self._mapping)

    def bounds(self, since: int) -> list[tuple[int, int, int]]:
        """The first time, last time and rows of each batch, if the time column alone shows that all are in order."""
        bounds = []
        for column in self.times():
            valid = column.drop_nulls()
            first, last = (valid[0], valid[-1]) if len(valid) else (since, since)
            if first < since or not valid.is_sorted():
                return []
            bounds.append((first, since := last, len(column)))
        return bounds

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
            yield times(frame.to_series(), self._mapping).alias("time")

    def _frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        total, start, stop = sum(self._groups), 0, 0
        with self._source.blamed():
            if max(self._groups, default=0) > _LARGEST_GROUP * self._batch_rows:
                with pq.ParquetFile(self._path, buffer_size=1 << 20, pre_buffer=False) as file:
                    yield from map(pl.DataFrame, file.iter_batches(self._batch_rows, columns=names))
                return
            scan = pl.scan_parquet(self._path, glob=False, hive_partitioning=False).select(names)
            for rows in self._groups or [0]:
                stop += rows
                if stop - start >= 0.8 * self._batch_rows or stop == total:
                    frame = scan.slice(start, stop - start).collect()
                    parts = max(round(len(frame) / self._batch_rows), 1)
                    yield from (frame[len(frame) * i // parts : len(frame) * (i + 1) // parts] for i in range(parts))
                    start, self._source.done = stop, self._source.size * stop // max(total, 1)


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
