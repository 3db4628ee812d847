"""Names as numbers, without a Python call for each."""

from typing import Any

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined, read_only
from monitor.texts import hashed, scattered


@inlined
def _cell(table: Array, known: Array, value: Any) -> Any:
    """Where a hash is in the table, or where it would go. Open addressing."""
    mask = np.uint64(len(table) - 1)
    cell = scattered(value) & mask
    while table[cell] >= 0 and known[np.uint64(table[cell])] != value:
        cell = (cell + np.uint64(1)) & mask
    return cell


@compiled
def _find(table: Array, known: Array, hashes: Array) -> Array:
    slots = np.empty(len(hashes), np.int64)
    for i in range(len(hashes)):
        slots[i] = table[_cell(table, known, hashes[i])]
    return slots


@compiled
def _enter(table: Array, known: Array, first: int, stop: int) -> None:
    for slot in range(first, stop):
        table[_cell(table, known, known[slot])] = slot


class Names:
    """Gives each distinct name a slot, counting from zero in order of appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._names, self._hashes = np.empty(0, object), np.empty(0, np.uint64)
        self._table = np.full(1, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, slots: Array | slice) -> pl.Series:
        return pl.Series(self.listed(slots), dtype=pl.String)

    def listed(self, slots: Array | slice) -> list[str]:
        names: list[str] = self._names[: self._count][slots].tolist()
        return names

    def find(self, hashes: Array) -> Array:
        """The slot of each hash, or -1."""
        return _find(self._table, self._hashes, read_only(hashes))

    def add(self, names: pl.Series, hashes: Array | None = None) -> tuple[Array, Array]:
        """Each name's slot and hash."""
        hashes = hashed(names) if hashes is None else hashes
        slots = self.find(hashes)
        unknown = np.flatnonzero(slots < 0)
        if len(unknown):
            new = unknown[np.sort(np.unique(hashes[unknown], return_index=True)[1])]
            self._append(names.gather(new).to_numpy(), hashes[new])
            slots[unknown] = self.find(hashes[unknown])
        return slots, hashes

    def _append(self, names: Array, hashes: Array) -> None:
        entered = first = self._count
        self._count += len(names)
        if self._count > len(self._hashes):
            capacity = 1 << self._count.bit_length()
            self._names, self._hashes = np.resize(self._names, capacity), np.resize(self._hashes, capacity)
            # Keep the table at most a quarter full, as collisions are what makes a look-up slow.
            self._table, entered = np.full(max(4 * capacity, 1 << 14), -1, np.int32), 0
        self._names[first : self._count], self._hashes[first : self._count] = names, hashes
        _enter(self._table, self._hashes, entered, self._count)
