"""The latest values of each agent or instrument, from which a capped number of metric series is drawn."""

import hashlib
from datetime import timedelta

import numpy as np
import polars as pl

from monitor.ops.terminal import printable

LONGEST_LABEL = 100
# Batches are put aside, and folded in when somebody looks or when this many wait.
_MOST_BATCHES, _MOST_ROWS = 256, 100_000


def label(text: str) -> str:
    """Users' text as a label value. Long or unprintable text is cut or escaped, and a hash keeps it distinct."""
    if len(text) <= LONGEST_LABEL and text.isprintable():
        return text
    return f"{printable(text[:LONGEST_LABEL])[:LONGEST_LABEL]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"


class Latest:
    """The last row of each key, until it is older than `lifetime` or its partition is dropped."""

    def __init__(self, key: str, values: pl.Schema, lifetime: timedelta) -> None:
        self._key = key
        self._schema = pl.Schema([(key, pl.String), *values.items()])
        self._lifetime = lifetime.total_seconds()
        self._table = pl.DataFrame(schema={**self._schema, "partition": pl.Int64, "seen": pl.Float64, "rows": pl.Int64})
        self._waiting: list[tuple[pl.DataFrame, int, float]] = []
        self._waiting_rows = 0

    def add(self, rows: pl.DataFrame, partition: int, now: float) -> None:
        self._waiting.append((rows[self._schema.names()], partition, now))
        self._waiting_rows += len(rows)
        if len(self._waiting) >= _MOST_BATCHES or self._waiting_rows >= _MOST_ROWS:
            self.table(now)

    def drop(self, partition: int, now: float) -> None:
        self._table = self.table(now).filter(pl.col("partition") != partition)

    def table(self, now: float) -> pl.DataFrame:
        """A row a key: its values, `partition`, when it was last `seen` (seconds), and how many `rows` it has had."""
        if self._waiting:
            both = pl.concat([self._table, self._take_waiting()])
            self._table = both.group_by(self._key).agg(pl.exclude("rows").last(), pl.sum("rows"))
        self._table = self._table.filter(pl.col("seen") > now - self._lifetime)
        return self._table

    def _take_waiting(self) -> pl.DataFrame:
        frames, partitions, times = zip(*self._waiting, strict=True)
        self._waiting, self._waiting_rows = [], 0
        sizes = [len(frame) for frame in frames]
        rows: pl.DataFrame = pl.concat(frames)
        return rows.cast(self._schema).with_columns(
            partition=pl.Series(np.repeat(partitions, sizes), dtype=pl.Int64),
            seen=pl.Series(np.repeat(times, sizes), dtype=pl.Float64),
            rows=pl.lit(1, pl.Int64),
        )
