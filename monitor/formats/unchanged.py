"""Quotes that leave a side blank when it has not changed."""

from dataclasses import replace

import polars as pl

from monitor.events import QUOTES, TOP_OF_BOOK, Batch
from monitor.settings.input import QuoteMapping


class Unchanged:
    """Fills each blank with the instrument's previous value, if the mapping says that it stands for that."""

    def __init__(self, mapping: QuoteMapping) -> None:
        self._is_wanted, self._latest = mapping.carries_blanks, QUOTES.to_frame().drop("time")

    def fill(self, batch: Batch) -> Batch:
        if not (self._is_wanted and len(batch.events)):
            return batch
        seen = pl.concat([self._latest, batch.events[self._latest.columns]])
        seen = seen.with_columns(pl.col(TOP_OF_BOOK).forward_fill().over("instrument"))
        filled, self._latest = seen[len(self._latest) :], seen.unique("instrument", keep="last")
        return replace(batch, events=batch.events.with_columns(filled))
