"""Work on all cores, in threads: the compiled loops, NumPy and polars let go of the interpreter's lock."""

import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar

import polars as pl

FEWEST_ROWS = 30_000  # that are worth a thread
_abandoned: ContextVar[threading.Event] = ContextVar("abandoned")  # In the thread of `ahead`.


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
    rest: Iterator[Item] = map(_unless_abandoned, items)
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
    """Each item is made in another thread while the one before is used. None may be None.

    One item can take as long as sorting all input. So after Ctrl-C or an error, any `mapped` in that thread gives up.
    """
    abandoned = threading.Event()
    with ThreadPoolExecutor(1, "ahead", _abandoned.set, (abandoned,)) as thread:
        try:
            coming = thread.submit(next, items, None)
            while (item := coming.result()) is not None:
                coming = thread.submit(next, items, None)
                yield item
        finally:
            abandoned.set()


def _unless_abandoned[Item](item: Item) -> Item:
    if (abandoned := _abandoned.get(None)) and abandoned.is_set():
        raise CancelledError
    return item
