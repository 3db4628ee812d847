"""What agents did in one batch, as every kind of evidence sees it."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior.duplicates import NEW
from monitor.behavior.flow import MAKING, TAKING, Completed
from monitor.behavior.intake import FORCED, Taken
from monitor.behavior.orders import ORDER, SEQUENCE_STEP

FILL = np.dtype(
    [
        ("time", "i8"),
        ("day", "i4"),  # in the market's time zone, from 1970
        ("instrument", "u8"),  # hash of its name
        ("order_id", "u8"),  # hash, or 0
        ("counterparty", "u8"),  # likewise
        ("aggressor", "?"),
        ("side", "i1"),  # 1 buys, -1 sells
        *((name, "f8") for name in ("quantity", "price", "notional")),
        *((name, "f8") for name in ("order_quantity", "bid", "ask", "bid_size", "ask_size")),  # NaN if missing
    ]
)

MESSAGE = np.dtype(
    [
        *((name, "i8") for name in ("slot", "sequence", "time")),
        ("instrument", "u8"),  # hash of its name
        ("event", "i1"),  # FILL, NEW, AMEND, CANCEL or REJECT, of `monitor.events`
        ("life", "f4"),  # seconds since its order was placed, for a cancel or a fill of one that is remembered; or NaN
    ]
)


class Latest(NamedTuple):
    """Where the batch's agents have their complete aggressive orders in the log: both new and old."""

    log: Array
    slots: Array
    starts: Array
    ends: Array


class Activity:
    """Structured arrays. Each has `slot` (the agent), `time` (ns, UTC) and `sequence`; any may be empty.

    An agent's rows are in order, and each row is given once. `sequence` orders an agent's rows across the arrays of one
    batch, and means nothing in another batch.
    """

    windows: Array
    """Finished windows, with the fields of `window_table.WINDOW`."""
    blocks: dict[str, Array]
    """Finished blocks by role, with the fields of `blocks.block_type`. Only roles that the model has learned."""

    def __init__(
        self,
        completed: dict[str, Completed],
        blocks: dict[str, Array],
        windows: Array,
        taken: Taken | None = None,
        latest: Latest | None = None,
    ) -> None:
        self.completed, self.blocks, self.windows = completed, blocks, windows
        self.taken, self._latest = taken, latest

    @cached_property
    def orders(self) -> Array:
        """Completed aggressive orders, with the fields of `orders.ORDER` but `follows`."""
        return _order_table(self.completed[TAKING])

    @cached_property
    def passive_orders(self) -> Array:
        """The same for passive ones: an order is the fills that it got at one instant."""
        return _order_table(self.completed[MAKING])

    @cached_property
    def fills(self) -> Array:
        """Aggressive and passive fills, less duplicates, with the fields of FILL."""
        names = FILL.names or ()
        if self.taken is None:
            none = np.zeros(0, np.int64)
            return _table(none, none, {name: np.zeros(0, FILL[name]) for name in names})
        fills, new = self.taken.fills, np.flatnonzero(self.taken.verdicts == NEW)
        columns = {name: getattr(fills, name)[new] for name in names}
        return _table(fills.slot[new], (new + 1) * SEQUENCE_STEP - 1, columns)

    @cached_property
    def messages(self) -> Array:
        """Order events, with the fields of MESSAGE, each agent's together. Its fills follow its first message."""
        return messages_of(self.taken)

    def latest_orders(self, slot: int) -> tuple[Array, Array]:
        """An agent's aggressive orders, from before the batch and in it, and the latter's sequence numbers."""
        assert self._latest
        (log, slots, starts, ends), new = self._latest, self.completed[TAKING]
        at, own = slots.searchsorted(slot), slice(*np.searchsorted(new.slots, [slot, slot + 1]))
        return log[starts[at] : ends[at]], new.sequence[own]


def messages_of(taken: Taken | None) -> Array:
    """`Activity.messages`."""
    if taken is None or taken.followed is None:
        return np.zeros(0, MESSAGE)
    fills, followed = taken.fills, taken.followed
    chosen = np.flatnonzero(followed.sends & (taken.verdicts[followed.rows] != FORCED))
    rows = followed.rows[chosen]
    columns = {name: getattr(fills, name)[rows] for name in ("time", "instrument")}
    columns |= {"event": followed.event[chosen], "life": followed.life[chosen]}
    return _table(fills.slot[rows], (rows + 1) * SEQUENCE_STEP - 1, columns)


def _order_table(completed: Completed) -> Array:
    columns = {name: completed.rows[name] for name in ORDER.names or () if name != "follows"}
    return _table(completed.slots, completed.sequence, columns)


def _table(slots: Array, sequence: Array, columns: Mapping[str, Array]) -> Array:
    columns = {"slot": slots, "sequence": sequence, **columns}
    table = np.empty(len(slots), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table
