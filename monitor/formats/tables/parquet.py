"""Parquet files, read a few row groups at a time and only in the columns wanted."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.events import Kind
from monitor.formats.sources import Source
from monitor.formats.tables.frames import FrameTable
from monitor.settings.input import Mapping

# In batches. polars reads a row group whole, so a larger one is streamed by pyarrow, which is slower.
_LARGEST_GROUP = 5


def open_parquet(source: Source, path: Path, kind: Kind, mapping: Mapping, batch_rows: int) -> FrameTable:
    with source.blamed():
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema, metadata = scan.collect_schema(), pq.read_metadata(path)
    groups = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]

    def read(names: list[str]) -> Iterator[pl.DataFrame]:
        total, start, stop = sum(groups), 0, 0
        with source.blamed():
            if max(groups, default=0) > _LARGEST_GROUP * batch_rows:
                with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, read_dictionary=texts) as file:
                    yield from map(_as_frame, file.iter_batches(batch_rows, columns=names))
                return
            for rows in groups or [0]:
                stop += rows
                if stop - start >= 0.8 * batch_rows or stop == total:
                    frame = scan.select(names).slice(start, stop - start).collect()
                    parts = max(round(len(frame) / batch_rows), 1)
                    yield from (frame[len(frame) * i // parts : len(frame) * (i + 1) // parts] for i in range(parts))
                    start, source.done = stop, source.size * stop // max(total, 1)

    return FrameTable(source, schema, read, kind, mapping)


def _as_frame(batch: pa.RecordBatch) -> pl.DataFrame:
    return pl.DataFrame(
        [_as_series(column).alias(name) for name, column in zip(batch.column_names, batch.columns, strict=True)]
    )


def _as_series(column: pa.Array) -> pl.Series:
    """Texts are read as dictionaries, so that a long one is held once however many rows repeat it."""
    if pa.types.is_dictionary(column.type):
        return pl.Series(column.dictionary).gather(pl.Series(column.indices))
    if pa.types.is_struct(column.type):
        return _as_frame(pa.RecordBatch.from_struct_array(column)).to_struct()
    return pl.Series(column)
