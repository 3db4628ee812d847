"""The state of the market: places books on their neurons, and joins quotes and neurons to fills."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.books.buckets import NO_MAP, USABLE, depth_and_imbalance
from monitor.books.map import BookMap, StackedMaps, keys_of
from monitor.books.timeline import NEVER, Timeline
from monitor.events import TOP_OF_BOOK, Batch
from monitor.settings.base import nanoseconds
from monitor.settings.books import BookSettings

NEURONS = pl.Schema(
    {
        "time": pl.Datetime("ns", "UTC"),
        "instrument": pl.String(),
        "neuron": pl.Int32(),
        "distance": pl.Float64(),
        "unfamiliar": pl.Boolean(),
        "depth": pl.Float64(),
        "imbalance": pl.Float64(),
    }
)


class Market:
    """What a fill is joined to depends only on the quotes and books added before it, not on their batches."""

    def __init__(self, maps: Mapping[str, BookMap], settings: BookSettings) -> None:
        self._maps = StackedMaps(maps)
        self._max_age = nanoseconds(settings.max_age)
        self._quotes, self._books = Timeline(), Timeline()

    def __len__(self) -> int:
        """The quotes and books held."""
        return len(self._quotes) + len(self._books)

    def add_quotes(self, quotes: pl.DataFrame) -> None:
        self._quotes.add(*_keys(quotes), np.column_stack([quotes[name].to_numpy() for name in TOP_OF_BOOK]))

    def add_books(self, books: pl.DataFrame) -> Batch:
        """The books that got a neuron, as `NEURONS`. One without a map still gives fills their quotes."""
        instruments, times = _keys(books)
        placed = self._maps.place(books, instruments)
        values = np.column_stack([placed.top, np.full(len(books), np.nan)])
        values[placed.rows, -1] = placed.neurons
        quoted = np.flatnonzero((placed.status == USABLE) | (placed.status == NO_MAP))
        self._books.add(instruments[quoted], times[quoted], values.take(quoted, axis=0))
        columns = [
            pl.Series(times[placed.rows]).cast(NEURONS["time"]),
            books["instrument"].gather(placed.rows),
            placed.neurons,
            placed.distances,
            placed.unfamiliar,
            *depth_and_imbalance(placed.volumes),
        ]
        return Batch(pl.DataFrame(dict(zip(NEURONS, columns, strict=True))), skipped=placed.skipped)

    def join(self, fills: pl.DataFrame) -> pl.DataFrame:
        """The fills with `neuron` and the top of the book, null where unknown. A fill's own values stay.

        They come from the instrument's last strictly earlier quote or book; at the same time, the quote.
        """
        instruments, times = _keys(fills)
        found_times, found = np.full(len(fills), NEVER), np.full((len(TOP_OF_BOOK) + 1, len(fills)), np.nan)
        self._look_up(instruments, times, found_times, found)
        if len(rows := np.flatnonzero(found_times == NEVER)):  # Tardis and other vendors write names in upper case.
            upper = found.take(rows, axis=1)
            self._look_up(keys_of(fills["instrument"][rows].str.to_uppercase()), times[rows], found_times[rows], upper)
            found[:, rows] = upper
        columns = fills.to_dict()
        for name, values in zip(TOP_OF_BOOK, found[:-1], strict=True):
            if name not in columns:
                columns[name] = pl.Series(values, nan_to_null=True)
            elif columns[name].has_nulls():
                own = columns[name].to_numpy()
                columns[name] = pl.Series(np.where(np.isnan(own), values, own), nan_to_null=True)
        columns["neuron"] = pl.Series(found[-1], nan_to_null=True).cast(NEURONS["neuron"])
        return pl.DataFrame(columns)

    def _look_up(self, instruments: Array, times: Array, found_times: Array, found: Array) -> None:
        for timeline in self._books, self._quotes:
            timeline.look_up(instruments, times, self._max_age, found_times, found)

    def forget(self, before: int) -> None:
        """Free what no fill at `before` or later can need. A later call may give an earlier time."""
        self._quotes.forget(before)
        self._books.forget(before)


def _keys(events: pl.DataFrame) -> tuple[Array, Array]:
    return keys_of(events["instrument"]), events["time"].to_numpy(writable=True)
