"""Thinning books to one an interval."""

from datetime import timedelta

import polars as pl

from monitor.events import Batch
from monitor.settings.base import nanoseconds


class Sampler:
    """Keeps a book if its instrument's previous one was in another interval, counted from midnight UTC."""

    def __init__(self, every: timedelta | None) -> None:
        self._every = nanoseconds(every) if every else 0
        self._latest = pl.DataFrame(schema={"instrument": pl.String, "interval": pl.Int64})

    def thin(self, batch: Batch) -> Batch:
        if not self._every:
            return batch
        seen = pl.concat([self._latest, batch.events.select("instrument", interval=pl.col("time") // self._every)])
        opens = pl.col("interval").ne_missing(pl.col("interval").shift()).over("instrument")
        kept = batch.events.filter(seen.select(opens).to_series()[len(self._latest) :])
        self._latest = seen.unique("instrument", keep="last")
        if len(kept) < len(batch.events):
            batch.skipped["sampled_out"] += len(batch.events) - len(kept)
        return Batch(kept, batch.rejected, batch.skipped)
