"""What agents did in one batch, as every kind of evidence sees it."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from monitor.arrays import Array
from monitor.behavior.duplicates import NEW
from monitor.behavior.orders import ORDER, SEQUENCE_STEP, Merged, Orders

FILL = np.dtype(
    [
        ("time", "i8"),
        ("day", "i4"),  # in the market's time zone, from 1970
        ("instrument", "u8"),  # hash of its name
        ("order_id", "u8"),  # hash, or 0
        ("aggressor", "?"),
        ("side", "i1"),  # 1 buys, -1 sells
        *((name, "f8") for name in ("quantity", "price")),
        *((name, "f8") for name in ("order_quantity", "bid", "ask", "bid_size", "ask_size")),  # NaN if missing
    ]
)


class Activity:
    """Three structured arrays. Each has `slot` (the agent), `time` (ns, UTC) and `sequence`; any may be empty.

    An agent's rows are in order, and each row is given once. `sequence` orders an agent's rows across the three arrays
    of one batch, and means nothing in another batch.
    """

    windows: Array
    """Finished windows, with the fields of `window_table.WINDOW`."""

    def __init__(self, merged: Merged, orders: Orders, windows: Array) -> None:
        self.windows, self._merged = windows, merged
        # Copied now, as the log may move its rows before anybody asks.
        self._orders, self._sequence = orders.log.rows.take(merged.positions), orders.sequence[merged.positions]

    @cached_property
    def orders(self) -> Array:
        """Completed aggressive orders, with the fields of `orders.ORDER` but `follows`."""
        columns = {name: self._orders[name] for name in ORDER.names or () if name != "follows"}
        return _table(np.repeat(self._merged.slots, self._merged.completed), self._sequence, columns)

    @cached_property
    def fills(self) -> Array:
        """Aggressive and passive fills, less duplicates, with the fields of FILL."""
        fills, names = self._merged.fills, FILL.names or ()
        if fills is None:
            none = np.zeros(0, np.int64)
            return _table(none, none, {name: np.zeros(0, FILL[name]) for name in names})
        new = np.flatnonzero(self._merged.verdicts == NEW)
        columns = {name: getattr(fills, name)[new] for name in names}
        return _table(fills.slot[new], (new + 1) * SEQUENCE_STEP - 1, columns)


def _table(slots: Array, sequence: Array, columns: Mapping[str, Array]) -> Array:
    columns = {"slot": slots, "sequence": sequence, **columns}
    table = np.empty(len(slots), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table
