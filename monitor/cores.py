"""Work on all cores, in threads: the compiled loops, NumPy and polars let go of the interpreter's lock."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

FEWEST_ROWS = 30_000  # that are worth a thread


def count() -> int:
    """polars' count, which heeds a container's limit and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


def worth(rows: int) -> int:
    """The cores that are worth using for so many rows."""
    return max(min(count(), rows // FEWEST_ROWS), 1)


def mapped[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], alone: int = 0) -> Iterator[Result]:
    """`map`, with an item for each core under way. A single item starts no thread.

    The first items are taken `alone`, for a caller that may want no more than those.
    """
    rest = iter(items)
    yield from map(function, itertools.islice(rest, alone))
    first = list(itertools.islice(rest, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    rest = itertools.chain(iter(first), rest)
    del first  # Items can be large.
    with ThreadPoolExecutor(count(), "core") as threads:
        yield from threads.map(function, rest, buffersize=count())


def by_rows(function: Callable[[pl.DataFrame], pl.DataFrame], table: pl.DataFrame) -> pl.DataFrame:
    """`function(table)`, for one that takes each row by itself."""
    parts = worth(len(table))
    return pl.concat(mapped(function, table.iter_slices(-(-len(table) // parts)))) if parts > 1 else function(table)


def ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """Each item is made in another thread while the one before is used. None may be None."""
    with ThreadPoolExecutor(1, "ahead") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
