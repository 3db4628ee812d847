"""Writing a Parquet file a table at a time."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


class ParquetFile:
    """Gathers small tables into row groups. The file exists once a table, even an empty one, has been added."""

    def __init__(self, path: Path, row_group: int = 20_000, nullable: bool = True, **options: object) -> None:
        """`options` go to pyarrow's writer. Columns that are not `nullable` are faster to write."""
        self.rows = self._written = 0
        self._path, self._row_group, self._nullable, self._options = path, row_group, nullable, options
        self._pending: list[pl.DataFrame] = []
        self._writer: pq.ParquetWriter | None = None

    def add(self, table: pl.DataFrame) -> None:
        self._pending.append(table)
        self.rows += len(table)
        if self.rows - self._written >= self._row_group:
            self._write()

    def close(self) -> None:
        if self._pending:
            self._write()
        if self._writer:
            self._writer.close()

    def _write(self) -> None:
        table = pl.concat(self._pending, rechunk=True).to_arrow(compat_level=pl.CompatLevel.oldest())
        table = table.cast(pa.schema(field.with_nullable(self._nullable) for field in table.schema))
        names = ["agent", "instrument", "side"]
        self._writer = self._writer or pq.ParquetWriter(self._path, table.schema, use_dictionary=names, **self._options)
        self._writer.write_table(table)
        self._pending, self._written = [], self.rows
