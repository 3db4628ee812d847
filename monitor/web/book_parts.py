"""The instruments with books, and each one's map and path."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from monitor.books.map import BookMap
from monitor.web.digest import Digest
from monitor.web.page import rounded

LISTED_INSTRUMENTS = 12


def instruments(digest: Digest, maps: Mapping[str, BookMap]) -> tuple[list[str], int]:
    """Those with the most books, in an order that new books seldom change; and how many there are in all."""
    seen = dict(digest.books.hits.group_by("instrument").agg(pl.sum("count")).rows())
    trained = {name: int(book_map.hits.sum()) for name, book_map in maps.items()}
    ranked = sorted(seen | trained, key=lambda name: (-seen.get(name, 0), -trained.get(name, 0), name))
    listed = sorted(ranked[:LISTED_INSTRUMENTS], key=lambda name: (name not in seen, -trained.get(name, 0), name))
    return listed, len(ranked)


def book_part(instrument: str, digest: Digest, book_map: BookMap | None) -> dict[str, Any]:
    hits, traces, states = (
        table.filter(instrument=instrument).drop("instrument")
        for table in (digest.books.hits, digest.books.traces, digest.windows.states)
    )
    return {
        "map": book_map and _map(book_map),
        "days": digest.books.days.spans,
        "hits": hits,
        "trace": rounded(traces.drop("lot").sort("time")),
        "states": states,
    }


def _map(book_map: BookMap) -> dict[str, Any]:
    fields = "edges", "relative", "coordinates", "hits", "mean_books", "neighbour_distances", "descriptions"
    samples = [book_map.samples_of(neuron) for neuron in range(len(book_map.hits))]
    return {name: getattr(book_map, name) for name in fields} | {"samples": samples}
