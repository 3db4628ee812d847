"""Files to events, sorted by time."""

import collections
import contextlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from monitor.events import LATEST, Batch, Kind, only_fills
from monitor.formats.mapping.columns import MissingColumnsError
from monitor.formats.newest_first import oldest_first
from monitor.formats.opening import BATCH_ROWS, open_source
from monitor.formats.overlaps import whole_instants, without_copies
from monitor.formats.sampling import Sampler
from monitor.formats.skews import Skews
from monitor.formats.sorting import OutOfOrderError, sort, streamed
from monitor.formats.sources import Input, Source, find_sources
from monitor.formats.tables.frames import FrameTable
from monitor.formats.tally import Tally
from monitor.formats.unchanged import Unchanged
from monitor.formats.vendors import lobster
from monitor.formats.vendors.settings import IgnoredSettingError
from monitor.settings.config import Config

log = logging.getLogger(__name__)

# A large input that is mostly rejected is stopped here: sorting would let nothing out until all was parsed.
_ROWS_TO_GIVE_UP = 200_000


def read_files(
    paths: Iterable[Input],
    kind: Kind,
    config: Config,
    on_progress: Callable[[float], None] | None = None,
    on_columns: Callable[[str, list[str]], None] | None = None,
    presume_order: bool = False,
    with_file: bool = False,
    on_warning: Callable[[str], None] = log.warning,
) -> Iterator[Batch]:
    """The events of all files, stably sorted by time, in bounded memory. Where files overlap, each is given once.

    `on_columns` is told each file's own columns: once files are merged, one that a file lacks looks like empty cells.
    It is told none for as long as a file has held only messages.
    With `presume_order` they go out as they are parsed, and the caller must be run by `streaming_if_possible`.
    `with_file` adds the column `file`, the number of each event's source.
    """
    sampler = Sampler(config.input.books.every if kind == "books" else None)
    unchanged = Unchanged(config.input.quotes)
    with contextlib.ExitStack() as stack:
        reading = _Reading(paths, kind, config, stack, on_progress or (lambda _: None), on_columns or (lambda *_: None))
        batches = streamed(reading.in_turn(), BATCH_ROWS[kind]) if presume_order else reading.sort()
        for batch in whole_instants(batches):
            # A quote given twice changes nothing.
            batch = unchanged.fill(batch) if kind == "quotes" else without_copies(batch)
            yield sampler.thin(batch if with_file else replace(batch, events=batch.events.drop("file")))
        for warning in reading.skews.warnings():
            on_warning(warning)


def read_unsorted(inputs: Iterable[Input], kind: Kind, config: Config) -> Iterator[Batch]:
    """The events in the order in which they are written, as a topic gives them."""
    with contextlib.ExitStack() as stack:
        for source in lobster.books_only(find_sources(inputs)):
            yield from open_source(source, kind, config, stack).batches


class _Reading:
    def __init__(
        self,
        paths: Iterable[Input],
        kind: Kind,
        config: Config,
        stack: contextlib.ExitStack,
        on_progress: Callable[[float], None],
        on_columns: Callable[[str, list[str]], None],
    ) -> None:
        self._kind, self._report, self._tell = kind, on_progress, on_columns
        sources = lobster.books_only(find_sources(paths))
        self._tables = ((source, open_source(source, kind, config, stack).batches) for source in sources)
        self._total, self._parsed = max(sum(source.size for source in sources), 1), 0
        self._tally, self._rows = Tally(), 0
        self.skews = Skews(config.time_zone)

    def in_turn(self) -> Iterator[Batch]:
        """One file after another. Each next file is looked at early, to learn soon whether they overlap."""
        current: Iterable[Batch] = ()
        for source, table in self._tables:
            if isinstance(table, FrameTable):  # Its times are cheap to check first, which avoids a late restart.
                trial = (Batch(times.drop_nulls().to_frame()) for times in table.times())
                collections.deque(streamed(trial, BATCH_ROWS[self._kind]), maxlen=0)
            following = self._parse(source, table, 1)
            opening = list(itertools.islice(following, 1))
            next_starts = next((batch.events["time"][0] for batch in opening if len(batch.events)), LATEST)
            for batch in current:
                if len(batch.events) and batch.events["time"][0] > next_starts:
                    raise OutOfOrderError
                yield batch
            current = itertools.chain(opening, following)
        yield from current
        self._report(1)

    def sort(self) -> Iterator[Batch]:
        parsed = (batch for source, table in self._tables for batch in self._parse(source, table, 1 / 2))
        for batch, share in sort(parsed, BATCH_ROWS[self._kind]):
            yield batch
            self._report((1 + share) / 2)

    def _parse(self, source: Source, table: Iterable[Batch], share_of_work: float) -> Iterator[Batch]:
        told = False
        for batch in oldest_first(self._counted(source, table, share_of_work)):
            batch.events.drop_in_place("message")
            if len(batch.events) and not told:
                told = len(only_fills(batch.events)) > 0
                self._tell(source.name, batch.events.columns if told else [])
            events = batch.events.with_columns(file=pl.lit(source.number, pl.Int32))
            yield Batch(events, batch.rejected, batch.skipped)

    def _counted(self, source: Source, table: Iterable[Batch], share_of_work: float) -> Iterator[Batch]:
        counted = 0
        for batch in table:
            self._tally.read(batch, self._kind)
            if self._kind == "fills":
                self.skews.add(batch)
            self._rows += batch.rows
            if self._rows > _ROWS_TO_GIVE_UP:
                self._tally.stop_if_mostly_rejected()
            self._parsed, counted = self._parsed + source.done - counted, source.done
            self._report(share_of_work * self._parsed / self._total)
            yield batch


def kind_of(paths: Iterable[Input], config: Config) -> Kind:
    """What the first file holds: the first of fills, books and quotes that it has, or failing that resembles."""
    kinds: list[Kind] = ["fills", "books", "quotes"]
    resembled, unsure = list[Kind](), list[Kind]()
    with contextlib.ExitStack() as stack:
        for source in find_sources(paths)[:1]:
            for kind in kinds:
                try:
                    batch = next(iter(open_source(source, kind, config, stack).batches), None)
                except IgnoredSettingError:  # The setting may be for other files, and this one of another kind.
                    unsure.append(kind)
                    continue
                except MissingColumnsError as error:
                    if kind == "fills" and len(error.missing) < 3 and not error.is_refusal:
                        return kind  # Fills may carry quotes, and must not pass for them.
                    resembled += [kind] * (0 < len(error.guesses) == len(error.missing))
                    continue
                if batch is None or len(batch.events):
                    return kind
                if not unsure and (len(batch.rejected) or "other_channel" not in batch.skipped):
                    return kind
    return next(iter(unsure + resembled), "fills")
