"""Work on all cores, in threads: the compiled loops, NumPy and polars let go of the interpreter's lock."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl


def count() -> int:
    """polars' count, which heeds a container's limit and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


def mapped[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with an item for each core under way. A single item starts no thread."""
    rest = iter(items)
    first = list(itertools.islice(rest, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    with ThreadPoolExecutor(count()) as threads:
        yield from threads.map(function, itertools.chain(iter(first), rest), buffersize=count())


def ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Each item is made in another thread while the one before is used. None may be None."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
