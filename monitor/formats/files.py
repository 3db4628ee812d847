"""Files to events, sorted by time."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from monitor.config import Config
from monitor.events import Batch, Kind
from monitor.formats import lobster
from monitor.formats.columns import MissingColumnsError
from monitor.formats.opening import BATCH_ROWS, open_source
from monitor.formats.sampling import Sampler
from monitor.formats.sorting import Sorter
from monitor.formats.sources import find_sources
from monitor.formats.table_parquet import ParquetTable
from monitor.tally import Tally

# Nothing goes out until all is parsed, so a large input that is mostly rejected is stopped here.
_ROWS_TO_GIVE_UP = 200_000


def read_files(
    paths: Iterable[Path],
    kind: Kind,
    config: Config,
    on_progress: Callable[[float], None] | None = None,
    on_columns: Callable[[str, list[str]], None] | None = None,
) -> Iterator[Batch]:
    """The events of all files, stably sorted by time, in bounded memory. Each file is parsed once.

    `on_columns` is told each file's own columns: once files are merged, one that a file lacks looks like empty cells.
    """
    report, tell = on_progress or (lambda _: None), on_columns or (lambda *_: None)
    sampler = Sampler(config.input.books.every if kind == "books" else None)
    with contextlib.ExitStack() as stack:
        sources = lobster.books_only(find_sources(paths))
        sorter = Sorter(stack.enter_context(tempfile.TemporaryFile(buffering=0)), BATCH_ROWS[kind])
        total, parsed = max(sum(source.size for source in sources), 1), 0
        early, rows_parsed = Tally(), 0
        for source in sources:
            table = open_source(source, kind, config, stack).batches
            batches = _of_file(table, functools.partial(tell, source.name))
            if isinstance(table, ParquetTable) and (bounds := table.bounds(sorter.latest())):
                load = functools.partial(next, batches)
                for first, last, rows in bounds:
                    sorter.add_ordered(first, last, rows, load)
                continue
            for batch in batches:
                sorter.add(batch)
                early.read(batch, kind)
                if (rows_parsed := rows_parsed + batch.rows) > _ROWS_TO_GIVE_UP:
                    early.stop_if_mostly_rejected()
                report((parsed + source.done) / total / 2)
            parsed += source.size
        for batch, share in sorter.batches():
            yield sampler.thin(batch)
            report(share + (1 - share) * parsed / total / 2)


def kind_of(paths: Iterable[Path], config: Config) -> Kind:
    """What the first file holds: the first of fills, books and quotes that it has, or failing that resembles."""
    kinds: list[Kind] = ["fills", "books", "quotes"]
    resembled: list[Kind] = []
    with contextlib.ExitStack() as stack:
        for source in find_sources(paths)[:1]:
            for kind in kinds:
                try:
                    batch = next(iter(open_source(source, kind, config, stack).batches), None)
                except MissingColumnsError as error:
                    if kind == "fills" and len(error.missing) < 3 and not error.is_refusal:
                        return kind  # Fills may carry quotes, and must not pass for them.
                    resembled += [kind] * (0 < len(error.guesses) == len(error.missing))
                    continue
                if batch is None or len(batch.events) or len(batch.rejected) or "other_channel" not in batch.skipped:
                    return kind
    return next(iter(resembled), "fills")


def _of_file(batches: Iterable[Batch], on_columns: Callable[[list[str]], None]) -> Iterator[Batch]:
    told = False
    for batch in batches:
        events = batch.events.drop("message")
        if len(events) and not told:
            on_columns(events.columns)
            told = True
        yield Batch(events, batch.rejected, batch.skipped)
