"""Reading files of fills in step with files of quotes and books."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from monitor import cores
from monitor.books.map import BookMap
from monitor.books.market import Market
from monitor.events import TOP_OF_BOOK, Batch, Kind, only_fills
from monitor.formats import read_files
from monitor.formats.sources import Input
from monitor.formats.tables.frames import as_polars
from monitor.formats.tally import Tally
from monitor.settings.config import Config


class ArrowTable(Protocol):
    """A pandas frame, a pyarrow table, and the like."""

    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


type _One = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | ArrowTable
type Data = _One | Sequence[_One] | Iterator[_One]
"""A path, folder or glob, a data frame, or several of these."""


@dataclass(frozen=True)
class Files:
    """Paths or data frames."""

    fills: Sequence[Input] = ()
    quotes: Sequence[Input] = ()
    books: Sequence[Input] = ()

    @classmethod
    def of(cls, fills: Data | None, quotes: Data | None = None, books: Data | None = None) -> Self:
        return cls(*map(_inputs, (fills, quotes, books)))


def _inputs(data: object) -> list[Input]:
    if data is None:
        return []
    several = data if isinstance(data, list | tuple | Iterator) else [data]
    return [Path(each) if isinstance(each, str | os.PathLike) else as_polars(each) for each in several]


class Listener:
    """Told of what reading gives besides the fills."""

    def earlier(self, kind: Kind) -> pl.DataFrame | None:
        """Quotes or books from before this input, which its first fills may be joined to."""

    def admit(self, batch: Batch, kind: Kind) -> tuple[Batch, pl.DataFrame | None]:
        """The part of a batch that counts, and quotes or books that only serve joins. Its events have their `file`."""
        return replace(batch, events=batch.events.drop("file")), None

    def on_input(self, batch: Batch, kind: Kind) -> None: ...

    def on_columns(self, file: str, columns: list[str]) -> None:
        """Those of one file of fills, with those that quotes or books will add."""

    def on_neurons(self, placed: Batch) -> None: ...

    def on_progress(self, fraction: float) -> None: ...


def joined_fills(
    files: Files,
    config: Config,
    maps: Mapping[str, BookMap],
    tally: Tally,
    listener: Listener,
    presume_order: bool = False,
) -> Iterator[pl.DataFrame]:
    """Batches of fills in time order, with the quotes and neurons in force just before each. Reads all files whole."""

    def on_columns(file: str, columns: list[str]) -> None:
        if columns:
            listener.on_columns(file, [*columns, *TOP_OF_BOOK] if any(sources.values()) else columns)

    def read(
        kind: Kind, paths: Sequence[Input], on_progress: Callable[[float], None] | None
    ) -> Iterator[tuple[pl.DataFrame, int]]:
        """Each batch's admitted events, and the time that the files have reached."""
        tell = on_columns if kind == "fills" else None
        for whole in read_files(paths, kind, config, on_progress, tell, presume_order, with_file=True):
            batch, for_joins = listener.admit(whole, kind)
            remember(kind, for_joins)
            tally.read(batch, kind)
            listener.on_input(batch, kind)
            tally.stop_if_mostly_rejected()
            if len(whole.events):
                yield batch.events, whole.events["time"][-1]

    def remember(kind: Kind, events: pl.DataFrame | None) -> Batch | None:
        """Returns the books that got a neuron."""
        if events is not None and len(events):
            if kind == "books":
                return market.add_books(events)
            market.add_quotes(events)
        return None

    def times_reached(kind: Kind, paths: Sequence[Input]) -> Iterator[int]:
        remember(kind, listener.earlier(kind))
        for events, reached in read(kind, paths, None if files.fills else listener.on_progress):
            if placed := remember(kind, events):
                tally.skip(placed.skipped, kind)
                listener.on_neurons(placed)
            yield reached

    market = Market(dict(maps), config.books)
    sources: dict[Kind, Sequence[Input]] = {"quotes": files.quotes, "books": files.books}
    feeds = {times_reached(kind, paths): -1 for kind, paths in sources.items() if paths}
    for fills, _ in read("fills", files.fills, listener.on_progress) if files.fills else ():
        if any(sources.values()):
            for joined in _in_step(fills, feeds, market):
                tally.count_unquoted(joined)
                yield joined
        elif len(fills):
            yield fills
    for feed in feeds:
        for reached in feed:
            market.forget(reached)
    tally.stop_if_mostly_rejected(at_end=True)


def filled_columns(fills: pl.DataFrame) -> set[str]:
    return {column.name for column in fills if column.null_count() < len(column)}


def model_columns(events: pl.DataFrame) -> set[str]:
    """For `Model.require_columns`: those in which a fill has a value, and `order_event` only if there is a message."""
    fills = only_fills(events)
    return filled_columns(fills) - {"order_event"} | ({"order_event"} if len(fills) < len(events) else set())


def _in_step(fills: pl.DataFrame, feeds: dict[Iterator[int], int], market: Market) -> Iterator[pl.DataFrame]:
    """Join fills as far as every feed has reached, then read on in the slowest, so that little is held at once."""
    while len(fills):
        slowest = min(feeds, key=feeds.__getitem__, default=None)
        ready = len(fills) if slowest is None else fills["time"].search_sorted(feeds[slowest], side="right")
        if ready:
            yield cores.by_rows(market.join, fills[:ready])
            fills = fills[ready:]
        elif slowest is not None:
            market.forget(fills["time"][0])
            if (reached := next(slowest, None)) is None:
                del feeds[slowest]
            else:
                feeds[slowest] = reached
