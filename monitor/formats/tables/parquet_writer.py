"""Writing a Parquet file a table at a time."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq


class ParquetFile:
    """Gathers small tables into row groups. The file exists once a table, even an empty one, has been added."""

    def __init__(self, path: Path, row_group: int = 20_000, compression: str = "snappy", **options: object) -> None:
        self.rows = 0
        self._path, self._row_group, self._compression = path, row_group, compression
        self._pending: list[pl.DataFrame] = []
        self._written, self._options = 0, options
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
        self._writer = self._writer or pq.ParquetWriter(
            self._path,
            table.schema,
            compression=self._compression,
            use_dictionary=["agent", "instrument", "side"],
            **self._options,
        )
        self._writer.write_table(table)
        self._pending, self._written = [], self.rows
