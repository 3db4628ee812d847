"""Files to events, sorted by time."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from monitor.config import Config
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats import table_csv, table_json
from monitor.formats.choice import Choice
from monitor.formats.columns import MissingColumnsError
from monitor.formats.json_values import paths_in
from monitor.formats.mapping import lacking, to_events
from monitor.formats.rows import numbered, open_records
from monitor.formats.sampling import Sampler
from monitor.formats.sorting import Sorter
from monitor.formats.sources import Lines, Source, find_sources, head
from monitor.formats.table_parquet import ParquetTable

BATCH_ROWS: dict[Kind, int] = {"fills": 250_000, "quotes": 250_000, "books": 10_000}
_UNSPILLED_BYTES = 32 << 20


def read_files(
    paths: Iterable[Path], kind: Kind, config: Config, on_progress: Callable[[float], None] | None = None
) -> Iterator[Batch]:
    """The events of all files, stably sorted by time, in bounded memory. Each file is parsed once."""
    report = on_progress or (lambda _: None)
    choice = Choice.of(kind, config)
    sampler = Sampler(config.input.books.every if kind == "books" else None)
    with contextlib.ExitStack() as stack:
        sources = find_sources(paths, stack)
        sorter = Sorter(stack.enter_context(tempfile.SpooledTemporaryFile(_UNSPILLED_BYTES)), BATCH_ROWS[kind])
        total, parsed = max(sum(source.size for source in sources), 1), 0
        for source in sources:
            batches = _open(source, choice, stack)
            if isinstance(batches, ParquetTable) and (bounds := batches.bounds(sorter.latest)):
                load = functools.partial(next, map(_unnumbered, batches))
                for first, last, rows in bounds:
                    sorter.add_ordered(first, last, rows, load)
                continue
            for batch in batches:
                sorter.add(_unnumbered(batch))
                report((parsed + source.done) / total / 2)
            parsed += source.size
        for batch, share in sorter.batches():
            yield sampler.thin(batch)
            report(share + (1 - share) * parsed / total / 2)


def _unnumbered(batch: Batch) -> Batch:
    return Batch(batch.events.drop("message"), batch.rejected, batch.skipped)


def _open(source: Source, choice: Choice, stack: contextlib.ExitStack) -> Iterable[Batch]:
    kind, mapping, encoding = choice.kind, choice.mapping, choice.settings.encoding
    if source.magic.startswith(b"PAR1"):
        return ParquetTable(source, source.unpacked(stack), kind, mapping, BATCH_ROWS[kind])
    first = head(source, encoding)
    if not any(line.strip() for line in first):
        return []
    if b"\0" in first[0]:
        raise MonitorError(f"{source.name}: is neither Parquet nor {encoding} text; for UTF-16, set input.encoding")
    lines = Lines(source.text(encoding), BATCH_ROWS[kind])
    if any(line.lstrip().startswith((b'{"', b"{ ", b"[{", b"[[")) for line in first[:50]):
        return _json_lines(source, lines, first, choice)
    return table_csv.read(source, lines, table_csv.find_layout(first, kind, mapping), kind, mapping)


def _json_lines(source: Source, lines: Lines, first: list[bytes], choice: Choice) -> Iterator[Batch]:
    for number, block in lines:
        rows, records = open_records(block, numbered(f"{source.name}, line", number))
        rows.ignore(records.starts == records.ends)
        cells = table_json.find_cells(records, rows, choice.kind, choice.mapping)
        if number == 1 and (missing := lacking(choice.kind, choice.mapping, cells)):
            names = [path for line in first[:50] for path in paths_in(line.decode(errors="replace"))]
            raise MissingColumnsError(source.name, choice.kind, missing, list(dict.fromkeys(names)))
        yield to_events(cells, rows, choice.kind, choice.mapping)
