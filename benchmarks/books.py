"""Buckets and neuron, against a loop over snapshots with MiniSom's `winner`: python -m benchmarks.books [BOOKS]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from minisom import MiniSom

from benchmarks.measure import table
from monitor.books.market import Market
from monitor.settings.books import BookSettings
from offline.simulator import simulate
from offline.training.book_maps import train_maps

SETTINGS = BookSettings()


def loop(snapshots, edges, som):
    """`snapshots` is (books, bid and ask, price and size, levels), as in the article, and is not timed."""
    neurons = []
    for book in snapshots:
        mid = (book[0, 0, 0] + book[1, 0, 0]) / 2
        bids, asks = (
            np.bincount(np.searchsorted(own, abs(prices - mid) / mid), sizes, SETTINGS.buckets).cumsum()
            for own, (prices, sizes) in zip(edges, book, strict=True)
        )
        column, row = som.winner(np.concatenate([bids[::-1], asks]))
        neurons.append(column * SETTINGS.rows + row)
    return neurons


def timed(work):
    """The result, and the median CPU-seconds of seven runs."""
    seconds = []
    for _ in range(7):
        began = time.process_time()
        result = work()
        seconds.append(time.process_time() - began)
    return result, np.median(seconds)


def compare(path):
    """`path` holds one instrument's books, all with as many levels."""
    books = pl.read_parquet(path).cast({"time": pl.Int64}).rechunk()
    maps = train_maps(books, SETTINGS, 0)
    (book_map,) = maps.values()
    som = MiniSom(SETTINGS.columns, SETTINGS.rows, 2 * SETTINGS.buckets, topology="hexagonal")
    som.get_weights()[:] = book_map.weights.reshape(som.get_weights().shape)
    columns = [books[f"{side}_{part}"].to_list() for side in ("bid", "ask") for part in ("prices", "sizes")]
    snapshots = np.stack(columns, axis=1).reshape(len(books), 2, 2, -1)

    expected, theirs = timed(lambda: loop(snapshots, book_map.edges, som))
    placed, ours = timed(lambda: Market(maps, SETTINGS).add_books(books))
    if placed.events["neuron"].to_list() != expected:
        raise SystemExit("the two disagree on some neuron")
    return f"{len(books):,}", f"{len(books) / ours:,.0f}", f"{len(books) / theirs:,.0f}", f"{theirs / ours:.1f}x"


def main(path=None):
    with tempfile.TemporaryDirectory() as scratch:
        if path is None:
            simulate(Path(scratch), agents=1, days=50, instruments=1, orders_per_day=1, levels=50)
        row = compare(path or Path(scratch, "books.parquet"))
    table("Books: buckets and neuron", ["books", "per CPU-second", "MiniSom loop", "ratio"], [row])


if __name__ == "__main__":
    main(*sys.argv[1:])
