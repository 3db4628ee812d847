"""Folders whose files are a table only by its log: they also hold files that were replaced or deleted."""

import functools
import logging
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import polars as pl

from monitor.errors import MonitorError

log = logging.getLogger(__name__)

_MARKS = {"Delta": "_delta_log/", "Apache Hudi": r"\.hoodie/", "Apache Iceberg": r"metadata/[^/]*\.metadata\.json"}


class LiveFile(NamedTuple):
    partitions: dict[str, str]
    kept: pl.Series | None
    """Whether each row is still in the table, where some were deleted."""


class Lakehouses:
    """Reads each table's log once, however many of its files are named."""

    def __init__(self) -> None:
        self._log_of = functools.cache(_delta)

    def live(self, files: list[Path], folders: list[Path]) -> dict[Path, LiveFile | None]:
        """`files`, less those that a Delta table has dropped. They were found in `folders`, or named themselves."""
        real = {parent: parent.resolve() for parent in {file.parent for file in files}}
        tables: dict[Path, dict[Path, LiveFile]] = {}
        for folder in sorted({above for parent in real.values() for above in (parent, *parent.parents)}):
            if (folder / "_delta_log").is_dir():
                tables[folder] = self._log_of(folder)
            elif name := _unsupported(folder):
                raise MonitorError(f"{folder}: is an {name} table, which cannot be read: export it as Parquet or Delta")
        listed = {path: live for table in tables.values() for path, live in table.items()}
        paths = {file: real[file.parent] / file.name for file in files}
        found = {
            file: listed.get(path)
            for file, path in paths.items()
            if path in listed or tables.keys().isdisjoint(path.parents)
        }
        if not (found or folders):
            log.warning("%s is left out: the log of its Delta table does not list it", files[0])
        seen, named = set(paths.values()), {folder.resolve() for folder in folders}
        for root, table in tables.items():  # A log may list files that lie elsewhere, as that of a shallow clone does.
            if not named.isdisjoint((root, *root.parents)):
                found |= {path: live for path, live in table.items() if path not in seen}
        return found


def refuse_zipped(name: str, members: list[str]) -> None:
    for table, mark in _MARKS.items():
        if any(re.search(f"(^|/){mark}", member) for member in members):
            raise MonitorError(f"{name}: holds a table of {table}, whose files may have been replaced: unpack it first")


def _unsupported(folder: Path) -> str | None:
    if (folder / ".hoodie").is_dir():
        return "Apache Hudi"
    return "Apache Iceberg" if any((folder / "metadata").glob("*.metadata.json*")) else None


def _delta(root: Path) -> dict[Path, LiveFile]:
    import deltalake  # It is slow to import.

    try:
        table = deltalake.DeltaTable(root)
        metadata, added = table.metadata(), pl.DataFrame(table.get_add_actions(flatten=True))
        has_vectors = "deletionVectors" in (table.protocol().reader_features or ())
        vectors = pl.DataFrame(table.deletion_vectors()) if has_vectors else pl.DataFrame([[], []])
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise MonitorError(f"{root}: its Delta log cannot be read: {str(error).splitlines()[0]}") from None
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        raise MonitorError(f"{root}: is a Delta table with column mapping, which cannot be read: export it as Parquet")
    kept = {_path(root, uri): mask for uri, mask in zip(*vectors.get_columns(), strict=True)}
    values = [pl.col(f"partition.{column}").cast(pl.String).fill_null("") for column in metadata.partition_columns]
    files = {}
    for uri, *partition in added.select("path", *values).rows():
        if not (path := _path(root, uri)).is_file():
            raise MonitorError(f"{root}: its Delta log lists {unquote(uri)}, which is not there")
        files[path] = LiveFile(dict(zip(metadata.partition_columns, partition, strict=True)), kept.get(path))
    return dict(sorted(files.items()))


def _path(root: Path, uri: str) -> Path:
    return root / url2pathname(urlsplit(uri).path)
