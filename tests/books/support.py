import numpy as np
import polars as pl

from monitor.events import BOOKS
from monitor.settings.books import BookSettings

SMALL = BookSettings(buckets=5, columns=3, rows=4, min_books=20)


def table(rows):
    return pl.DataFrame(rows, schema=BOOKS, orient="row")


def random_books(seed, count, instrument="A", levels=(5, 12), price=100.0, tick=0.01, size=1.0):
    """Ragged books, a nanosecond apart, whose sides vary in depth."""
    rng, rows = np.random.default_rng(seed), []
    for time in range(count):
        mid, sides = price + tick * rng.normal(0, 20), []
        for outward in (-1, 1):
            ticks = np.cumsum(rng.integers(1, 4, rng.integers(levels[0], levels[1] + 1)))
            sizes = size * rng.lognormal(0, 0.4) * rng.lognormal(0, 0.3, len(ticks))
            sides += [(mid + outward * tick * ticks).tolist(), sizes.tolist()]
        rows.append((time, instrument, *sides))
    return table(rows)


def plain_volumes(book, book_map):
    mid = (book["bid_prices"][0] + book["ask_prices"][0]) / 2
    sides = []
    for side, edges in zip(("bid", "ask"), book_map.edges, strict=True):
        buckets = [0.0] * (len(edges) + 1)
        for price, size in zip(book[f"{side}_prices"], book[f"{side}_sizes"], strict=True):
            distance = abs(price - mid) / (abs(mid) if book_map.relative else 1)
            buckets[int((distance > edges).sum())] += size
        sides.append(np.cumsum(buckets))
    return np.concatenate([sides[0][::-1], sides[1]])
