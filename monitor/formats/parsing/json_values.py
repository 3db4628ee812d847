"""JSON values by name or path (`trade.size`, `bids[0].price`, `bids[{level}][0]`), as columns of text."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from monitor.arrays import Array
from monitor.formats.limits import MAX_COLUMNS, MAX_DEPTH, MAX_ITEMS
from monitor.formats.parsing import json_scan as scan
from monitor.formats.parsing.spans import ABSENT, Spans
from monitor.formats.parsing.strings import texts
from monitor.formats.rows import Rows

LEVEL = "{level}"
EACH = f"[{LEVEL}]"
_VERDICTS = {
    scan.BROKEN: ("malformed", "not valid JSON"),
    scan.NOT_OBJECT: ("malformed", "not a JSON object"),
    scan.TOO_DEEP: ("too_large", f"nested over {MAX_DEPTH} deep"),
    scan.TOO_MANY: ("too_large", f"an array of over {MAX_ITEMS:,} items"),
}


@dataclass(frozen=True)
class _Values(Spans):
    numbers: Array
    """NaN where a value is not a short decimal."""


def fields(objects: Spans, names: Sequence[str], rows: Rows | None = None) -> dict[str, Spans]:
    """The values of the keys that any object has. With `rows`, what is not a valid object is rejected."""
    names = tuple(dict.fromkeys(names))
    found, verdicts = scan.find_fields(objects.array, objects.starts, objects.ends, _table(names), len(names))
    _reject(rows, verdicts)
    seen = np.flatnonzero(found.seen)
    return {names[i]: _Values(objects.data, found.starts[i], found.ends[i], found.numbers[i]) for i in seen}


def items(arrays: Spans, rows: Rows | None = None) -> tuple[Spans, Array]:
    """The items of all arrays, and how many each has. A value that is not an array is its own one item."""
    room = int(np.minimum((arrays.ends - arrays.starts) // 2 + 1, MAX_ITEMS).sum())
    found, counts, verdicts = scan.find_items(arrays.array, arrays.starts, arrays.ends, room)
    _reject(rows, verdicts)
    return Spans(arrays.data, found[0].copy(), found[1].copy()), counts


def spread(arrays: Spans, rows: Rows, whole: Array | None = None) -> tuple[Spans, Array]:
    """Make each item of each array a row, but for those to be left `whole`. Gives the items and their former rows."""
    if not arrays.start_with(b"[").any():
        return arrays, np.arange(len(arrays))
    found, counts = items(arrays, rows)
    parents = np.repeat(np.arange(len(counts)), counts)
    if whole is not None:
        kept = ~whole[parents] | (np.diff(parents, prepend=-1) > 0)
        found, parents = arrays.only(whole)[parents].otherwise(found)[kept], parents[kept]
    rows.become(parents)
    return found, parents


def item(arrays: Spans, index: int) -> Spans:
    found, counts = items(arrays.only(arrays.start_with(b"[")))
    if not len(found):
        return arrays.only(counts > 0)
    return found[np.minimum(np.cumsum(counts) - counts + index, len(found) - 1)].only(counts > index)


def follow(values: Spans, paths: Iterable[str], rows: Rows | None = None) -> dict[str, Spans]:
    """The values at the paths that occur. A key that itself holds dots or brackets is found too."""
    keys, branches = _plan(paths := tuple(paths))
    found = fields(values, keys, rows) if keys else {}
    for step, rests in branches.items():
        inner = item(values, step) if isinstance(step, int) else found.get(step)
        if inner is not None and (isinstance(step, str) or inner.present.any()):
            deeper = {"": inner} | follow(inner, filter(None, rests.values()))
            for path, rest in rests.items():
                if rest in deeper:
                    found[path] = found[path].otherwise(deeper[rest]) if path in found else deeper[rest]
    return {path: found[path] for path in paths if path in found}


def every(values: Spans, paths: Sequence[str], rows: Rows | None = None) -> dict[str, Spans]:
    """The same, with no values for the paths that do not occur."""
    return dict.fromkeys(paths, values.only(np.zeros(len(values), bool))) | follow(values, paths, rows)


def scalars(values: Spans) -> Spans:
    """With no value in place of an array or an object."""
    return values.only(~(values.start_with(b"{") | values.start_with(b"[")))


def as_text(columns: dict[str, Spans], rows: Rows | None = None) -> dict[str, pl.Series]:
    """Strings without their quotes, and other values as written. With `rows`, arrays and objects are rejected."""
    found = dict(zip(columns, texts(list(columns.values())), strict=True))
    for name, column in columns.items():
        if rows is not None and found[name].has_brackets:
            nested = column.start_with(b"{") | column.start_with(b"[")
            rows.reject(nested, "malformed", f"{name} is an array or an object, not one value")
    escapes = any(b"\\" in column.data for column in list(columns.values())[:1])  # They share one buffer.
    return {name: _unescaped(text.cells) if escapes else text.cells for name, text in found.items()}


def as_numbers(columns: dict[str, Spans]) -> dict[str, pl.Series]:
    """Those columns in which the scan has read every value as a number."""
    read = {name: column for name, column in columns.items() if isinstance(column, _Values)}
    numbers = {name: pl.Series(column.numbers, nan_to_null=True) for name, column in read.items()}
    return {name: each for name, each in numbers.items() if each.count() == np.count_nonzero(read[name].present)}


def as_lists(arrays: Spans, paths: Sequence[str], rows: Rows) -> list[pl.Series]:
    """For each path, a list of what the items of each array have there ("" is the item). Null where no array is."""
    listed = arrays.start_with(b"[")
    found, counts = items(arrays.only(listed), rows)
    text = as_text(every(found, list(filter(None, paths))) | ({"": found} if "" in paths else {}))
    return [lists_of(text[path], counts, listed) for path in paths]


def lists_of(values: pl.Series, counts: Array, present: Array) -> pl.Series:
    offsets = np.concatenate(([0], np.cumsum(counts)))
    flat = values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(pa.LargeListArray.from_arrays(offsets, flat, mask=pa.array(~present)))


def paths_in(text: str | bytes) -> list[str]:
    """The paths to the values in one JSON message, to show people what there is."""

    def walk(value: Any, path: str) -> list[str]:
        if isinstance(value, dict):
            return [found for key, inner in value.items() for found in walk(inner, f"{path}.{key}" if path else key)]
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return walk(value[0], f"{path}[0]" if path else "")
        if isinstance(value, list) and not path:
            return [found for index, inner in enumerate(value) for found in walk(inner, f"[{index}]")]
        return [path] if path else []

    try:
        return walk(json.loads(text), "")[:MAX_COLUMNS]
    except ValueError, RecursionError:
        return []


@functools.lru_cache(maxsize=256)
def _plan(paths: tuple[str, ...]) -> tuple[list[str], dict[str | int, dict[str, str]]]:
    """The keys to look for, and for each key or index that leads further, the rest of each path through it."""
    keys: list[str] = []
    branches: dict[str | int, dict[str, str]] = {}
    for path in paths:
        step, rest = _first_step(path)
        keys += [path, step] if isinstance(step, str) else []
        if step != path:
            branches.setdefault(step, {})[path] = rest
    return keys, branches


def _first_step(path: str) -> tuple[str | int, str]:
    if match := re.fullmatch(r"\[(\d+)\]\.?(.*)", path):
        return int(match[1]), match[2]
    match = re.fullmatch(r"(.+?)(?:\.|(?=\[\d+\]))(.+)", path)
    return (match[1], match[2]) if match else (path, "")


def _reject(rows: Rows | None, verdicts: Array) -> None:
    if rows is not None and verdicts.any():
        for verdict, (reason, why) in _VERDICTS.items():
            rows.reject(verdicts == verdict, reason, why)


def _unescaped(text: pl.Series) -> pl.Series:
    def plain(written: str) -> str | None:
        try:
            return msgspec.json.decode(f'"{written}"', type=str)
        except msgspec.DecodeError:  # Half of a surrogate pair is no character.
            return None

    escaped = text.filter(text.str.contains("\\", literal=True)).unique()
    return text.replace(escaped, pl.Series(map(plain, escaped), dtype=pl.String)) if len(escaped) else text


@functools.lru_cache(maxsize=256)
def _table(names: tuple[str, ...]) -> Array:
    """The hash table that `find_fields` looks keys up in."""
    table = np.full((1 << (16 * len(names)).bit_length(), 2), ABSENT, np.int64)
    for field, name in enumerate(names):
        for written in {name.encode(), json.dumps(name)[1:-1].encode()}:
            for key in scan.key_hashes(np.frombuffer(written, np.uint8), 0, len(written)):
                slot = (key >> 24) % len(table)
                while table[slot, 1] != ABSENT:
                    slot = (slot + 1) % len(table)
                table[slot] = key, field
    return table
