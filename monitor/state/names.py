"""Names as numbers, without a Python call for each."""

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled


def hashed(texts: pl.Series) -> Array:
    """64-bit FNV-1a of each text, and 0 for a null or empty one. Stored state relies on these values."""
    array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    hashes = _fnv(ends, np.frombuffer(data, np.uint8))
    return hashes * texts.is_not_null().to_numpy() if texts.has_nulls() else hashes


@compiled
def _fnv(offsets: Array, data: Array) -> Array:
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[i] : offsets[i + 1]]:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
            hashes[i] = value
    return hashes


@compiled
def _probe(table: Array, known: Array, count: int, hashes: Array, insert: bool) -> tuple[Array, Array]:
    """Each hash's slot (-1 if it has none), and the rows that were given a new one. Open addressing."""
    slots, added, first_new = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64), count
    for i, value in enumerate(hashes):
        cell = np.int64((value * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & (len(table) - 1)
        while table[cell] >= 0 and known[table[cell]] != value:
            cell = (cell + 1) & (len(table) - 1)
        if table[cell] < 0 and insert:
            table[cell], known[count], added[count - first_new] = count, value, i
            count += 1
        slots[i] = table[cell]
    return slots, added[: count - first_new]


class Names:
    """Gives each distinct name a slot, counting from zero in order of appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._names, self._hashes = np.empty(0, object), np.empty(0, np.uint64)
        self._table = np.full(1, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, slots: Array | slice) -> pl.Series:
        return pl.Series(self._names[: self._count][slots].tolist(), dtype=pl.String)

    def find(self, hashes: Array) -> Array:
        """The slot of each hash, or -1."""
        return _probe(self._table, self._hashes, self._count, hashes, False)[0]

    def add(self, names: pl.Series) -> tuple[Array, Array]:
        """Each name's slot and hash."""
        hashes = hashed(names)
        slots = self.find(hashes)
        unknown = np.flatnonzero(slots < 0)
        if len(unknown):
            self._make_room(self._count + len(np.unique(hashes[unknown])))
            slots[unknown], added = _probe(self._table, self._hashes, self._count, hashes[unknown], True)
            self._names[self._count : self._count + len(added)] = names.gather(unknown[added]).to_numpy()
            self._count += len(added)
        return slots, hashes

    def _make_room(self, count: int) -> None:
        if count > len(self._hashes):
            old, capacity = self._hashes[: self._count], 1 << count.bit_length()
            self._names = np.resize(self._names, capacity)
            self._hashes, self._table = np.empty(capacity, np.uint64), np.full(2 * capacity, -1, np.int32)
            _probe(self._table, self._hashes, 0, old, True)
