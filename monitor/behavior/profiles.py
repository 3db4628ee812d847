"""What each agent has done over its whole history, in sums of a fixed size. Look-alikes are found from these."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined, runs
from monitor.behavior import EMBEDDING_SIZE
from monitor.behavior.flow import MAKING, ROLES, Completed
from monitor.events import SECOND
from monitor.state import State
from monitor.texts import scattered

# Histograms of an agent's orders, with the number of bins in each. Instruments and sizes share theirs by a hash.
COUNTED = {"instruments": 256, "sizes": 128, "values": 48, "amounts": 48, "hours": 24, "seconds": 60, "sides": 4}
EMBEDDED = ("windows", *ROLES)  # Sums of the embeddings of windows, and of each role's blocks.
FACETS = (*EMBEDDED, *COUNTED)

_BINS = np.array(list(COUNTED.values()))
_FIRST_BINS = np.cumsum(_BINS) - _BINS
_UNCOUNTED = np.dtype([("bins", "u1", (len(COUNTED),))])
_COUNTS = np.dtype([("counts", "u4", (int(_BINS.sum()),))])
_SUM = np.dtype([("sum", "f4", (EMBEDDING_SIZE,))])
# Orders wait in a list until it is as large as the histograms. So a quiet agent has none, and a commit seldom does.
_COUNT_AT = _COUNTS.itemsize // _UNCOUNTED.itemsize


class Profiles(NamedTuple):
    """A row for each of some agents."""

    counts: Array  # float32 (agents, all bins of COUNTED)
    sums: Array  # float32 (agents, EMBEDDED, EMBEDDING_SIZE)

    @property
    def orders(self) -> Array:
        orders: Array = self.counts[:, -COUNTED["sides"] :].sum(axis=1)
        return orders

    def facets(self) -> list[Array]:
        """In the order of FACETS."""
        return [*self.sums.swapaxes(0, 1), *np.split(self.counts, _FIRST_BINS[1:], axis=1)]

    def of(self, rows: Array) -> Profiles:
        return Profiles(self.counts[rows], self.sums[rows])


class Profiler:
    """With `of_model` false, it reads the state of any model."""

    def __init__(self, state: State, of_model: bool = True) -> None:
        self._uncounted = state.log("profile_orders", _UNCOUNTED, of_model=False)
        self._counts = state.log("profile_counts", _COUNTS, of_model=False)
        self._sums = [state.log(f"profile_{name}", _SUM, of_model) for name in EMBEDDED]

    def add(self, orders: Mapping[str, Completed], embedded: Mapping[str, Array]) -> None:
        """`orders` are by role. `embedded` has, by the names of EMBEDDED, arrays with `slot` and `embedding`."""
        log = self._uncounted
        for role, (slots, _, rows) in orders.items():
            if len(slots):
                agents, sizes = runs(slots)
                log.reserve(agents, sizes)
                _list_orders(rows, slots, role == MAKING, log.rows["bins"], log.end)
                if len(due := agents[log.end[agents] - log.start[agents] >= _COUNT_AT]):
                    rows_of_due = self._counts.only_row(due)
                    _count(log.rows["bins"], log.start[due], log.end[due], self._counts.rows["counts"], rows_of_due)
                    log.clear(due)
        for name, sums in zip(EMBEDDED, self._sums, strict=True):
            if name in embedded and len(events := embedded[name]):
                agents, owners = np.unique(events["slot"], return_inverse=True)
                rows = sums.only_row(agents)[owners]
                _add_rows(np.ascontiguousarray(events["embedding"]), sums.rows["sum"], rows)

    def read(self, slots: Array, owners: Array | None = None) -> Profiles:
        """`owners` has the row that each slot adds to, where an agent has several."""
        owners = np.arange(len(slots)) if owners is None else owners
        agents, log = owners.max(initial=-1) + 1, self._uncounted
        counts = np.zeros((agents, _BINS.sum()), np.float32)
        sums = np.zeros((agents, len(EMBEDDED), EMBEDDING_SIZE), np.float32)
        for table, target in zip((self._counts, *self._sums), (counts, *sums.swapaxes(0, 1)), strict=True):
            has_row = table.end[slots] > table.start[slots]
            field = "counts" if table is self._counts else "sum"
            _add_rows(table.rows[field][table.start[slots[has_row]]], target, owners[has_row])
        _count(log.rows["bins"], log.start[slots], log.end[slots], counts, owners)
        return Profiles(counts, sums)


@compiled
def _list_orders(orders: Array, slots: Array, passive: bool, listed: Array, end: Array) -> None:
    for i in range(len(orders)):
        order, bins = orders[i], listed[end[slots[i]]]
        end[slots[i]] += 1
        second, value = order.time // SECOND, _decades(order.notional)
        bins[0] = _mixed(order.instrument) % 256
        bins[1] = _mixed(np.uint64(round((_decades(order.quantity) + 40) * 1e6))) % 128
        bins[2] = int(np.floor(4 * value)) % 48
        # The value's leading digits. Round amounts fall in the middle of a bin, since a price never gives them exactly.
        bins[3] = round(48 * value) % 48
        bins[4], bins[5], bins[6] = second // 3600 % 24, second % 60, 2 * passive + (order.side > 0)


@inlined
def _decades(amount: float) -> float:
    return float(np.log10(min(max(amount, 1e-30), 1e30)))


@inlined
def _mixed(number: Any) -> Any:
    return np.int64(scattered(number) >> np.uint64(8))


@compiled
def _count(listed: Array, start: Array, end: Array, counts: Array, rows: Array) -> None:
    for k, row in enumerate(rows):
        for order in range(start[k], end[k]):
            for facet, first in enumerate(_FIRST_BINS):
                counts[row, first + listed[order, facet]] += 1


@compiled
def _add_rows(values: Array, sums: Array, rows: Array) -> None:
    for i, row in enumerate(rows):
        for column in range(values.shape[1]):
            sums[row, column] += values[i, column]
