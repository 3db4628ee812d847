"""Which format reads a file, and with what mapping."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from monitor import cores
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.limits import MAX_RECORD_BYTES
from monitor.formats.mapping.columns import MissingColumnsError
from monitor.formats.mapping.events import mapping_of, repeated, to_events
from monitor.formats.mapping.values import folded
from monitor.formats.mapping.wanted import from_folders, lacking
from monitor.formats.parsing.json_values import paths_in
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.stamps import STAMP, without_stamps
from monitor.formats.rows import Rows, numbered, open_records
from monitor.formats.sources import Lines, Source, head
from monitor.formats.tables import csv, json
from monitor.formats.tables.frames import open_frame
from monitor.formats.tables.parquet import open_parquet
from monitor.formats.vendors import fix, hyperliquid, lobster, tardis
from monitor.formats.vendors.settings import vendor_mapping
from monitor.settings.config import Config
from monitor.settings.input import FILE, FillMapping, Mapping

BATCH_ROWS: dict[Kind, int] = {"fills": 250_000, "quotes": 250_000, "books": 10_000}
_SIGNATURES = {"fix": fix.SIGNATURE, "tardis": tardis.SIGNATURE, "hyperliquid": hyperliquid.SIGNATURE}
_STAMPED = rf"{STAMP}([A-Z]+:? +)?(?=.*[}}\]]$)"  # Where cells follow the JSON, it is itself a cell of a table.
_JSON_ROW = re.compile(rf'({_STAMPED})?(\[\s*)?\{{\s*"|\[\s*["\d\[\]]'.encode())
Blocks = Iterable[tuple[int, Spans]]


@dataclass
class Opened:
    format: str
    batches: Iterable[Batch]
    names: list[str] = field(default_factory=list)
    """A table's own columns."""


def open_source(source: Source, kind: Kind, config: Config, stack: contextlib.ExitStack) -> Opened:
    """The format that is set reads the files that bear its marks. Any other file is a table, if it has the columns.

    Failing that, it is read by the format whose marks it bears, so one command can take files of several vendors.
    """
    file = _File(source, kind, config, _for_file(mapping_of(kind, config), source))
    if source.frame is not None:
        table = open_frame(source, source.frame, kind, file.mapping, BATCH_ROWS[kind])
        return Opened("data frame", table, table.names)
    if source.magic.startswith(b"PAR1"):
        int96_is_utc = not getattr(config.input, kind).time_zone
        table = open_parquet(source, source.unpacked(stack), kind, file.mapping, BATCH_ROWS[kind], int96_is_utc)
        return Opened("Delta" if source.in_table else "Parquet", table, table.names)
    if source.magic.startswith(b"PK\3\4"):
        return file.workbook(source.unpacked(stack))
    if source.magic.startswith(b"Obj\1"):
        from monitor.formats.tables import avro  # Its libraries are slow to import.

        blocks = avro.read(source.name, source.unpacked(stack), min(BATCH_ROWS[kind], 50_000))
        return file.json_table("Avro", blocks, "record")
    first = head(source, config.input.encoding)
    if not any(line.strip() for line in first):
        if any(block.strip() for block in source.text(config.input.encoding)):
            raise MonitorError(f"{source.name}: starts with too many blank lines to tell its layout")
        return Opened("empty", [])
    if b"\0" in first[0]:
        fix = "set input.encoding if it is text, unpack it if it is a tar, xz or 7z archive, or save it as Parquet"
        raise MonitorError(f"{source.name}: is neither Parquet nor {config.input.encoding} text: {fix}")
    vendor = "lobster" if lobster.NAME.search(source.name) else _vendor(b"\n".join(first), file.mapping.format)
    if vendor is None:
        return file.table(first)
    if str(file.mapping.format) != vendor:
        try:
            return file.table(first)
        except MissingColumnsError:
            if file.mapping.columns and vendor != "fix":
                raise
    return Opened(vendor, file.vendors(vendor, first))


def _for_file(mapping: Mapping, source: Source) -> Mapping:
    """With the agent that the file's name or its folder gives to rows that name none."""
    if not isinstance(mapping, FillMapping):
        return mapping
    agent = mapping.agent.replace(FILE, source.stem or FILE) if mapping.agent else None
    folders = {folded(name): value for name, value in source.partitions.items()}
    return mapping.model_copy(update={"agent": folders.get("agent") or agent})


def _vendor(text: bytes, preferred: str | None) -> str | None:
    marked = [name for name, signature in _SIGNATURES.items() if signature.search(text)]
    return preferred if preferred in marked else next(iter(marked), None)


def _is_one_document(first: list[bytes]) -> bool:
    opening = next(filter(None, map(bytes.strip, first)))
    return bool(re.fullmatch(rb"\{|\[\s*(\{(.*,)?)?", opening))


@dataclass(frozen=True)
class _File:
    source: Source
    kind: Kind
    config: Config
    mapping: Mapping

    def table(self, first: list[bytes]) -> Opened:
        comments = tuple(comment.encode() for comment in self.mapping.comments)
        written = [line.strip() for line in first if line.strip() and not line.startswith(comments)]
        if _is_one_document(first):
            return self.json_table("JSON", self._whole(), "from line")
        if any(map(_JSON_ROW.match, written[:3])):
            return self.json_table("JSON Lines", self._lines(), "line")
        if self.mapping.format == "lobster" and written and re.fullmatch(rb"[-\d.,]+", written[0]):
            name = "TICKER_2012-06-21_34200000_57600000_orderbook_10.csv"
            raise MonitorError(f"{self.source.name}: LOBSTER's date is in the file's name: keep it like {name}")
        layout = csv.find_layout(first, self.kind, self.mapping)
        return Opened("CSV", csv.read(self.source, self._lines(), layout, self.kind, self.mapping), layout.names)

    def workbook(self, path: Path) -> Opened:
        """Every sheet that has the columns."""
        from monitor.formats.tables import workbook

        mapping = self.mapping.model_copy(update={"separator": ","})
        tables: dict[str, Iterator[Batch]] = {}
        errors, names = list[MissingColumnsError](), list[str]()
        for sheet, text in workbook.sheets(self.source, path, mapping.decimal).items():
            source = replace(self.source, name=f"{self.source.name}, sheet {sheet}")
            layout = csv.find_layout(text[: 1 << 20].splitlines()[:1000], self.kind, mapping)
            try:
                tables[sheet] = csv.read(source, Lines(iter([text]), BATCH_ROWS[self.kind]), layout, self.kind, mapping)
                names = names or layout.names
            except MissingColumnsError as error:
                errors.append(error)
        if errors and not tables:
            raise min(errors, key=lambda error: len(error.missing) - len(error.guesses))
        return Opened(f"workbook ({', '.join(tables)})", itertools.chain(*tables.values()), names)

    def json_table(self, name: str, blocks: Blocks, unit: str) -> Opened:
        """The first block must have the columns; after it, a row that lacks one is only rejected."""
        names: list[str] = []
        constants = from_folders(self.source.partitions, self.kind, self.mapping)

        def decode(records: Spans, rows: Rows) -> Batch:
            cells = json.find_cells(records, rows, self.kind, self.mapping)
            cells = repeated(constants, rows) | cells
            if not names:
                some, stamps = without_stamps(records[:50])
                written = (some.data[a:b] for a, b in zip(some.starts, some.ends, strict=True))
                names.extend(dict.fromkeys(path for text in written for path in paths_in(text)))
                names.extend([json.STAMP_COLUMN] * (stamps is not None))
                if names and (missing := lacking(self.kind, self.mapping, cells)) and not rows.out.all():
                    raise MissingColumnsError(self.source.name, self.kind, missing, names)
            return to_events(cells, rows, self.kind, self.mapping)

        batches = self._decoded(blocks, unit, decode)
        return Opened(name, itertools.chain(list(itertools.islice(batches, 1)), batches), names)

    def vendors(self, vendor: str, first: list[bytes]) -> Iterator[Batch]:
        kind, name = self.kind, self.source.name
        if vendor == "lobster":
            return lobster.read(self.source, kind, self._of_vendor(vendor).instrument, BATCH_ROWS["books"])
        if vendor == "hyperliquid":
            mapping = self._of_vendor(vendor)
            blocks, unit = (self._whole(), "from line") if _is_one_document(first) else (self._lines(), "line")
            return self._decoded(blocks, unit, functools.partial(hyperliquid.decode, kind=kind, mapping=mapping))
        if vendor == "fix":
            if kind != "fills":
                raise MissingColumnsError(name, kind, [], [], f"a FIX drop copy has fills, not {kind}")
            # A raw stream has no line breaks, and would be one line over the limit.
            text = (block.replace(b"\x018=FIX", b"\x01\n8=FIX") for block in self._text())
            mapping = self._of_vendor(vendor)
            decode = functools.partial(fix.decode, settings=self.config.input.fix, mapping=mapping, is_log=True)
            return self._decoded(Lines(text, BATCH_ROWS[kind]), "line", decode)
        layout = csv.find_layout(first, kind, self.mapping)
        mapping = tardis.mapping_for(name, layout.names, kind, self.mapping)
        if "local_timestamp" in layout.names:
            return csv.read(self.source, self._lines(), layout, kind, mapping)
        return self._decoded(self._lines(), "line", functools.partial(tardis.decode, kind=kind, given=self.mapping))

    def _of_vendor(self, vendor: str) -> Mapping:
        return _for_file(vendor_mapping(vendor, self.kind, self.config), self.source)

    def _decoded(self, blocks: Blocks, unit: str, decode: Callable[[Spans, Rows], Batch]) -> Iterator[Batch]:
        def decoded(number: int, block: Spans) -> Batch:
            rows, records = open_records(block, numbered(f"{self.source.name}, {unit}", number))
            rows.ignore(records.starts == records.ends)
            for comment in self.mapping.comments:
                rows.ignore(records.start_with(comment.encode()))
            return decode(records, rows)

        return cores.mapped(lambda block: decoded(*block), blocks, alone=1)

    def _text(self) -> Iterator[bytes]:
        return self.source.text(self.config.input.encoding)

    def _lines(self) -> Lines:
        return Lines(self._text(), BATCH_ROWS[self.kind])

    def _whole(self) -> Blocks:
        """One JSON document over many lines."""
        document = b""
        for block in self._text():
            if len(document := document + block) > MAX_RECORD_BYTES:
                raise MonitorError(f"{self.source.name}: one JSON document over the size limit: save it as JSON Lines")
        return [(1, Spans.of([document]))]
