"""Parquet files, read a few row groups at a time and only in the columns wanted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.events import Kind
from monitor.formats.sources import Source
from monitor.formats.tables.frames import FrameTable
from monitor.settings.input import Mapping

# In batches. polars reads a row group whole, so a larger one is streamed by pyarrow, which is slower.
_LARGEST_GROUP = 5
_MOST_DIGITS = 38  # of a decimal in polars. pyarrow reads a file that has wider ones, and they become text.


def open_parquet(
    source: Source, path: Path, kind: Kind, mapping: Mapping, batch_rows: int, int96_is_utc: bool
) -> FrameTable:
    with source.blamed():
        scan, metadata = pl.scan_parquet(path, glob=False, hive_partitioning=False), pq.read_metadata(path)
        columns = list(metadata.schema)
        too_wide = any(column.precision > _MOST_DIGITS for column in columns)
        empty = pa.RecordBatch.from_pylist([], metadata.schema.to_arrow_schema()) if too_wide else None
        schema = scan.collect_schema() if empty is None else _as_frame(empty).schema
    groups = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY" and column.precision <= 0]
    # Spark's INT96 holds instants, though the file has no place to say so.
    instants = {column.path for column in columns if column.physical_type == "INT96" and int96_is_utc}
    zoned = {name: utc for name, dtype in schema.items() if (utc := _in_utc(dtype, name, instants)) != dtype}

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        total, start, stop = sum(groups), 0, 0
        if too_wide or max(groups, default=0) > _LARGEST_GROUP * batch_rows:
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

    def read(names: list[str]) -> Iterator[pl.DataFrame]:
        with source.blamed():
            for frame in frames(names):
                yield frame.cast({name: zoned[name] for name in names if name in zoned}) if zoned else frame

    return FrameTable(source, schema, read, kind, mapping)


def _in_utc(dtype: Any, path: str, instants: set[str]) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({each.name: _in_utc(each.dtype, f"{path}.{each.name}", instants) for each in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_in_utc(dtype.inner, f"{path}.list.element", instants))
    is_naive = isinstance(dtype, pl.Datetime) and not dtype.time_zone
    return pl.Datetime(dtype.time_unit, "UTC") if is_naive and path in instants else dtype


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
    return pl.Series(column.cast(_narrowed(column.type)))


def _narrowed(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        return pa.large_list(_narrowed(dtype.value_type))
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_narrowed(field.type)) for field in dtype])
    return pa.string() if pa.types.is_decimal256(dtype) else dtype
