"""The books to train on: all of them if they fit in memory, else a fair sample of each instrument's."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from monitor.books.buckets import USABLE, inspect, levels_of
from monitor.events import BOOKS
from monitor.settings.books import BookSettings

Books = pl.DataFrame | Iterable[pl.DataFrame]

MAX_LEVELS = 10_000_000  # 160 MB of prices and sizes.
_LEVELS = (pl.col("bid_sizes").list.len() + pl.col("ask_sizes").list.len()).cast(pl.Int64)


def batches(books: Books) -> Iterable[pl.DataFrame]:
    return books.iter_slices() if isinstance(books, pl.DataFrame) else books


def training_books(books: Books, settings: BookSettings, rng: np.random.Generator) -> dict[str, pl.DataFrame]:
    """The usable books, in their order, of the instruments that get a map, busiest first."""
    kept = [BOOKS.to_frame().with_columns(lot=pl.lit(0.0))]
    counts: Counter[str] = Counter()
    held = added = 0
    for batch in batches(books):
        usable = batch.select(BOOKS.names()).filter(inspect(levels_of(batch))[0] == USABLE)
        counts.update(dict(usable["instrument"].value_counts().iter_rows()))
        kept.append(usable.with_columns(lot=rng.random(len(usable))))
        added += usable.select(_LEVELS.sum()).item()
        if added > max(held, MAX_LEVELS) // 2:
            kept = [_thinned(pl.concat(kept), settings.min_books)]
            held, added = kept[0].select(_LEVELS.sum()).item(), 0
    busiest = sorted((name for name in counts if counts[name] >= settings.min_books), key=lambda n: (-counts[n], n))
    chosen = busiest[: settings.max_maps]
    sample = _thinned(pl.concat(kept), settings.min_books).filter(pl.col("instrument").is_in(chosen)).drop("lot")
    by_instrument = sample.partition_by("instrument", as_dict=True)
    return {name: by_instrument[(name,)] for name in chosen}


def _thinned(books: pl.DataFrame, least: int) -> pl.DataFrame:
    """For each instrument, the books with the lowest random keys: as many as fit, and at least `least`."""
    ranked = books.select(rank=pl.col("lot").rank("ordinal").over("instrument"), levels=_LEVELS)
    fitting = np.count_nonzero(np.cumsum(np.bincount(ranked["rank"], ranked["levels"]))[1:] <= MAX_LEVELS)
    return books.filter(ranked["rank"] <= max(int(fitting), least))
