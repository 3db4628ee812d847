"""LOBSTER: a file of books, whose times are the first column of the file of messages beside it."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.mapping.columns import MissingColumnsError
from monitor.formats.mapping.events import own_events, own_mapping
from monitor.formats.mapping.levels import side_by_side
from monitor.formats.parsing import csv_cells
from monitor.formats.rows import numbered
from monitor.formats.sources import Lines, Source, head

NAME = re.compile(r"([^/]+)_(\d{4}-\d\d-\d\d)_\d+_\d+_(message|orderbook)_\d+\.csv[^/]*$")
_TICKS_A_DOLLAR = 10_000
_CLOCK = {"time_unit": "s", "time_zone": "America/New_York"}


def books_only(sources: list[Source]) -> list[Source]:
    """Either file of a pair stands for both."""
    names = {source.name for source in sources}
    return [s for s in sources if (books := _twin(s, "orderbook").name) == s.name or books not in names]


def read(source: Source, kind: Kind, instrument: str | None, most: int) -> Iterator[Batch]:
    if kind == "fills":
        why = "LOBSTER names no agent, so its data cannot be read as orders: use it for --books or --quotes"
        raise MissingColumnsError(source.name, kind, ["agent"], [], why)
    books, clocks = _twin(source, "orderbook"), _clocks(_twin(source, "message"), most)
    ticker, date, _ = NAME.findall(source.name)[0]
    width = max(next(iter(head(books, "utf-8")), b"").count(b",") + 1, 4)
    mapping = own_mapping(kind).model_copy(update=_CLOCK | {"instrument": instrument or ticker})
    waiting = pl.Series(dtype=pl.String)
    for number, lines in Lines(books.text("utf-8"), most):
        wanted = range(width // 4 * 4 if kind == "books" else 4)
        rows, text, counts, _ = csv_cells.cut(lines, numbered(f"{books.name}, line", number), ",", width, wanted)
        csv_cells.reject_ragged(rows, counts, width)
        written = np.cumsum(counts != 0)
        while len(waiting) < written[-1]:
            if (more := next(clocks, None)) is None:
                raise MonitorError(f"{books.name}: has more rows than its file of messages, which holds their times")
            waiting = pl.concat([waiting, more])
        clock = pl.concat([waiting.clear(1), waiting]).gather(written)
        waiting = waiting[int(written[-1]) :]
        cells = {"date": pl.Series([date]).new_from_index(0, len(lines)), "clock": clock} | _levels(text, kind)
        yield _in_dollars(own_events(cells, rows, kind, mapping))
    if len(waiting) or any(map(len, clocks)):
        raise MonitorError(f"{books.name}: has fewer rows than its file of messages, which holds their times")


def _levels(text: list[pl.Series], kind: Kind) -> dict[str, pl.Series]:
    """Each level is ask price, ask size, bid price, bid size. An empty one has a dummy price and size 0."""
    if kind == "books":
        names = ("ask_prices", "ask_sizes", "bid_prices", "bid_sizes")
        return {name: side_by_side(text[offset::4]) for offset, name in enumerate(names)}
    empty = [(text[size] == "0").fill_null(False) for size in (1, 1, 3, 3)]
    return {name: text[i].set(empty[i], None) for i, name in enumerate(("ask", "ask_size", "bid", "bid_size"))}


def _in_dollars(batch: Batch) -> Batch:
    prices = pl.selectors.by_name("bid", "ask", "bid_prices", "ask_prices", require_all=False)
    # By a column, because division by a constant multiplies by its inverse, which is not exact.
    ticks = pl.repeat(float(_TICKS_A_DOLLAR), pl.len()) + pl.col("time") * 0
    batch.events = batch.events.with_columns(prices / ticks)
    return batch


def _clocks(messages: Source, most: int) -> Iterator[pl.Series]:
    for _, lines in Lines(messages.text("utf-8"), most):
        _, [clock], counts, _ = csv_cells.cut(lines, str, ",", 1, [0])
        yield clock.filter(counts != 0)


def _twin(source: Source, part: str) -> Source:
    match = NAME.search(source.name)
    if not match or match[3] == part:
        return source

    def renamed(name: str) -> str:
        return f"_{part}_".join(name.rsplit(f"_{match[3]}_", 1))

    if source.member:
        return dataclasses.replace(source, name=renamed(source.name), member=renamed(source.member))
    return dataclasses.replace(source, name=renamed(source.name), path=source.path.with_name(renamed(source.path.name)))
