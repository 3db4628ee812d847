"""Writing a Parquet file a table at a time."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


class ParquetFile:
    """Gathers small tables into row groups, and writes each in another thread while the next is gathered.

    There is no file unless a table, even an empty one, was added.
    """

    def __init__(self, path: Path, row_group: int = 20_000, nullable: bool = True, **options: object) -> None:
        """`options` go to pyarrow's writer. Columns that are not `nullable` are faster to write."""
        self.rows = self._written = 0
        self._path, self._row_group, self._nullable, self._options = path, row_group, nullable, options
        self._pending: list[pl.DataFrame] = []
        self._writer: pq.ParquetWriter | None = None
        self._behind = ThreadPoolExecutor(1, "behind")
        self._writing: Future[None] | None = None

    def add(self, table: pl.DataFrame) -> None:
        self._pending.append(table)
        self.rows += len(table)
        if self.rows - self._written >= self._row_group:
            self._hand_over()

    def close(self) -> None:
        with self._behind:
            if self._pending:
                self._hand_over()
        self._wait()
        if self._writer:
            self._writer.close()

    def _hand_over(self) -> None:
        self._wait()
        self._writing = self._behind.submit(self._write, self._pending)
        self._pending, self._written = [], self.rows

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, tables: list[pl.DataFrame]) -> None:
        table = pl.concat(tables, rechunk=True).to_arrow(compat_level=pl.CompatLevel.oldest())
        table = table.cast(pa.schema(field.with_nullable(self._nullable) for field in table.schema))
        names = ["agent", "instrument", "side"]
        self._writer = self._writer or pq.ParquetWriter(self._path, table.schema, use_dictionary=names, **self._options)
        self._writer.write_table(table)
