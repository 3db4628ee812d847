"""Paths become streams of bytes, and those blocks of lines."""

import atexit
import codecs
import contextlib
import functools
import glob
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa

from monitor.errors import MonitorError
from monitor.formats.lakehouses import Lakehouses, LiveFile, refuse_zipped
from monitor.formats.limits import FREE_BYTES, MAX_EXPANSION, MAX_RECORD_BYTES
from monitor.formats.parsing.spans import Spans

BLOCK_BYTES = 6 << 20  # Larger ones fall out of the processor's cache.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh91AY": "bz2"}
_DAMAGE = (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile, pa.ArrowException, pl.exceptions.PolarsError)
_NOTES = (".md", ".pdf", ".crc")
_TYPES = "csv|tsv|txt|dat|log|fix|json|jsonl|ndjson|parquet|avro|xlsx|gz|snappy|zstd?|lz4"
_ENDINGS = re.compile(rf"(?<=.)(\.({_TYPES}))*\.[a-z]\w*$", re.IGNORECASE)


@dataclass
class Source:
    """A file, a member of a zip file, or a data frame. `done` is how many of its `size` bytes or rows were read."""

    name: str
    path: Path
    size: int
    member: str | None = None
    done: int = 0
    frame: pl.DataFrame | None = None
    number: int = 0  # among the sources that are read together
    in_table: LiveFile | None = None  # What the log of a Delta table says of it.

    def blocks(self, size: int = BLOCK_BYTES) -> Generator[bytes]:
        """Its bytes, decompressed."""
        with self.blamed(), contextlib.ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb"))
            stream: IO[bytes] = file
            if self.member:
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(self.member))
            first = file.tell()
            magic = stream.peek(8)  # type: ignore[attr-defined]
            for prefix, compression in _COMPRESSIONS.items():
                if magic.startswith(prefix):
                    stream = pa.CompressedInputStream(stream, compression)
            total = 0
            while block := stream.read(size):
                total, self.done = total + len(block), min(file.tell() - first, self.size)
                if total > FREE_BYTES + MAX_EXPANSION * self.done:
                    raise MonitorError(f"{self.name}: expands over {MAX_EXPANSION} times; if it is real, unpack it")
                yield block

    @functools.cached_property
    def magic(self) -> bytes:
        with contextlib.closing(self.blocks(8)) as blocks:
            return next(blocks, b"")

    @property
    def partitions(self) -> dict[str, str]:
        """The values in folders such as `instrument=ES`, which Spark and pyarrow leave out of the files."""
        pairs = (folder.split("=", 1) for folder in Path(self.name).parent.parts if "=" in folder)
        found = {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
        return found | (self.in_table.partitions if self.in_table else {})

    @property
    def stem(self) -> str | None:
        """The file's name without its endings. A frame or a pipe has none."""
        is_file = self.member or self.name == str(self.path)
        return _ENDINGS.sub("", Path(self.name).name) if is_file else None

    def text(self, encoding: str, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """Its text as UTF-8 with no byte-order mark. A file in UTF-8 is checked later, line by line."""
        blocks: Iterator[bytes] = self.blocks(size)
        if encoding != "utf-8":
            blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks
        except UnicodeError as error:
            raise MonitorError(f"{self.name}: not {encoding} text ({error}); set input.encoding") from None

    @contextlib.contextmanager
    def blamed(self, *others: type[Exception]) -> Iterator[None]:
        """Turns the libraries' errors for a damaged file into one line that names it."""
        try:
            yield
        except (*_DAMAGE, *others, NotImplementedError, pl.exceptions.PanicException) as error:
            raise MonitorError(f"{self.name}: cannot be read: {(str(error) or 'cut short').splitlines()[0]}") from None

    def unpacked(self, stack: contextlib.ExitStack) -> Path:
        """A plain file with its bytes, for readers that must seek."""
        with self.path.open("rb") as file:
            if not self.member and file.read(len(self.magic)) == self.magic:
                return self.path
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="monitor-", delete_on_close=False))  # noqa: SIM115
        copy.writelines(self.blocks())
        copy.close()  # Windows cannot open it by name before this.
        return Path(copy.name)


Input = Path | pl.DataFrame | Source


def find_sources(inputs: Iterable[Input]) -> list[Source]:
    """Globs and folders in the order of their names."""
    found, lakehouses = list[Source](), Lakehouses()
    for number, given in enumerate(inputs, 1):
        if isinstance(given, Source):
            found.append(given)
        elif isinstance(given, pl.DataFrame):
            found.append(Source(f"frame {number}", Path(), len(given), frame=given))
        elif str(given) == "-" or given.is_fifo():
            found += _members("standard input" if str(given) == "-" else str(given), Path(_piped(given).name))
        else:
            for path, in_table in _files(given, lakehouses).items():
                found += [replace(source, in_table=in_table) for source in _members(str(path), path)]
    return [source if source.number else replace(source, number=n) for n, source in enumerate(found, 1)]


class Lines:
    """A text's lines in blocks, each with the number of its first line."""

    def __init__(self, text: Iterator[bytes], most: int) -> None:
        self._text, self._most = text, most
        self._unread = 0
        self.last = False

    def again(self, lines: int) -> None:
        """Give the last lines of this block again at the start of the next."""
        self._unread = lines

    def __iter__(self) -> Iterator[tuple[int, Spans]]:
        number, rest, newline = 1, b"", b""
        block = next(self._text, None)
        while block is not None:
            newline = newline or (b"\r" if b"\r" in block[:-1] and b"\n" not in block else b"\n")
            if len(rest) > MAX_RECORD_BYTES + BLOCK_BYTES:  # Enough of it is kept to be rejected as too long.
                block = block[block.find(newline) :] if newline in block else b""
            data, block = rest + block, next(self._text, None)
            if data.isspace() and block is not None:
                number, rest = number + data.count(newline), b""
                continue
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == newline[0])
            if block is None and data and not data.endswith(newline):
                ends = np.append(ends, len(data))
            first = 0
            while first < len(ends):
                stop = min(first + self._most, len(ends))
                starts = np.concatenate(([ends[first - 1] + 1 if first else 0], ends[first : stop - 1] + 1))
                self.last, self._unread = block is None and stop == len(ends), 0
                yield number, Spans(data, starts, ends[first:stop])
                number, first = number + stop - self._unread - first, stop - self._unread
                if stop == len(ends):
                    break
            rest = data[ends[first - 1] + 1 :] if first else data


def head(source: Source, encoding: str) -> list[bytes]:
    """The first lines, from which the layout is learnt."""
    return next(source.text(encoding, 1 << 20)).splitlines()[:1000]


def _files(given: Path, lakehouses: Lakehouses) -> dict[Path, LiveFile | None]:
    matches = [given] if given.exists() else sorted(map(Path, glob.glob(str(given), recursive=True)))  # noqa: PTH207
    if not matches:
        raise MonitorError(f"{given}: no such file")
    files = []
    for match in matches:
        inside = [path for path in sorted(match.rglob("*")) if path.is_file() and _is_data(path.relative_to(match))]
        files += inside if match.is_dir() else [match]
    if not files:
        raise MonitorError(f"{given}: holds no files")
    return lakehouses.live(list(dict.fromkeys(files)), [match for match in matches if match.is_dir()])


def _is_data(path: Path) -> bool:
    """Folders and archives also hold notes and the markers that other programs leave."""
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and path.suffix.lower() not in _NOTES and "readme" not in path.name.lower()


def _members(name: str, path: Path) -> list[Source]:
    whole = Source(name, path, path.stat().st_size)
    if not whole.magic.startswith(b"PK\3\4"):
        return [whole]
    with whole.blamed(), zipfile.ZipFile(path) as archive:
        refuse_zipped(name, archive.namelist())
        members = [info for info in archive.infolist() if not info.is_dir() and _is_data(Path(info.filename))]
    if any(info.filename == "[Content_Types].xml" for info in members):
        return [whole]  # A workbook.
    if any(info.flag_bits & 1 for info in members):
        raise MonitorError(f"{name}: is encrypted; unpack it first")
    members.sort(key=lambda info: info.filename)
    return [Source(f"{name}/{info.filename}", path, info.compress_size, info.filename) for info in members]


@functools.cache
def _piped(pipe: Path) -> IO[bytes]:
    """A copy that lasts as long as the process, since a pipe can be read only once."""
    copy = tempfile.NamedTemporaryFile(prefix="monitor-", delete_on_close=False)  # noqa: SIM115
    atexit.register(Path(copy.name).unlink, missing_ok=True)
    with contextlib.nullcontext(sys.stdin.buffer) if str(pipe) == "-" else pipe.open("rb") as stream:
        shutil.copyfileobj(stream, copy)
    copy.close()  # Windows cannot open it by name before this.
    return copy
