"""Columns of text as one buffer of bytes, so that no Python runs for each text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numba.extending import register_jitable

from monitor.arrays import Array, compiled

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def flattened(texts: pl.Series) -> tuple[bytes, Array]:
    """All the texts' bytes, and the offsets between which each lies. A null is empty."""
    filled = texts.fill_null("") if texts.has_nulls() else texts
    array = filled.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = array.buffers()
    return data.to_pybytes(), np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1].copy()


def distinct_bytes(data: bytes) -> bytes:
    """In ascending order."""
    return np.flatnonzero(_seen(np.frombuffer(data, np.uint8))).astype(np.uint8).tobytes()


def hashed(texts: pl.Series) -> Array:
    """64-bit FNV-1a of each text, and 0 for a null or empty one. State stores these, and polars' own may change."""
    data, offsets = flattened(texts)
    return _fnv(np.frombuffer(data, np.uint8), offsets)


@register_jitable
def scattered(hashes: Any) -> Any:
    """32 well-mixed bits of a uint64 or an array of them, also in a loop. Similar names' hashes are too alike."""
    return hashes * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)


def with_hashes(events: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The events with these columns' hashes beside them, so that `hashes_of` need not work them out again."""
    return events.hstack([pl.Series(f"#{name}", hashed(events[name])) for name in names if name in events])


def hashes_of(events: pl.DataFrame, name: str) -> Array:
    """Zeros if the events lack the column."""
    if f"#{name}" in events:
        return events[f"#{name}"].to_numpy()
    return hashed(events[name]) if name in events else np.zeros(len(events), np.uint64)


@compiled
def _seen(data: Array) -> Array:
    seen = np.zeros(256, np.bool_)
    for byte in data:
        seen[byte] = True
    return seen


@compiled
def _fnv(data: Array, offsets: Array) -> Array:
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        value = _FNV_OFFSET
        for at in range(offsets[row], offsets[row + 1]):
            value = (value ^ data[np.uint64(at)]) * _FNV_PRIME
        if offsets[row] < offsets[row + 1]:
            hashes[row] = value
    return hashes
