"""The names behind the hashes in any table's field `counterparty`.

There may be as many as there are traders in the world, so only those that some agent's rows still mention are stored.
"""

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.state.names import Names
from monitor.state.tables import Columns


class Counterparties:
    def __init__(self) -> None:
        self._names, self._saved = Names(), np.zeros(0, bool)

    def add(self, names: pl.Series, hashes: Array | None = None, saved: bool = False) -> Array:
        """Each name's hash."""
        slots, hashes = self._names.add(names, hashes)
        if len(self._saved) < len(self._names):
            self._saved = np.pad(self._saved, (0, 2 * len(self._names) - len(self._saved)))
        if saved:
            self._saved[slots] = True
        return hashes

    def names(self, hashes: Array) -> pl.Series:
        return self._names[self._names.find(hashes)]

    def mentioned(self, columns: Columns) -> pl.Series:
        return self._names[self._slots(columns)]

    def save(self, columns: Columns) -> list[str]:
        """The names that must be stored with these columns, as no earlier piece has them."""
        slots = self._slots(columns)
        slots = slots[~self._saved[slots]]
        self._saved[slots] = True
        return self._names.listed(slots)

    def mark_unsaved(self) -> None:
        self._saved[:] = False

    def forget_unsaved(self) -> None:
        """After a snapshot, those are the ones that no row mentions."""
        kept = self._names[np.flatnonzero(self._saved)]
        self._names, self._saved = Names(), np.zeros(0, bool)
        self.add(kept, saved=True)

    def _slots(self, columns: Columns) -> Array:
        parts = [column.ravel() for key, column in columns.items() if key.rpartition("/")[2] == "counterparty"]
        hashes = np.concatenate([np.zeros(0, np.uint64), *(part for part in parts if part.dtype == np.uint64)])
        slots = np.unique(self._names.find(hashes[hashes > 0]))
        return slots[slots >= 0]
