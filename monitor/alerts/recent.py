"""Each agent's latest orders, fills and windows, so that an alert's figures can be those of the very orders."""

from collections.abc import Sequence

import numpy as np

from monitor.alerts.periods import RECENT, as_recent
from monitor.arrays import Array, compiled, joined, runs
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.duplicates import NEW
from monitor.behavior.fills import Fills
from monitor.behavior.flow import ROLES, TAKING
from monitor.behavior.intake import Taken
from monitor.behavior.orders import SEQUENCE_STEP
from monitor.evidence import Activity
from monitor.evidence.comparison import LONGEST_SPAN
from monitor.state import State

MARKET = ("spread", "queue_size", "opposite_queue_size")
_WINDOW = np.dtype([("time", "i8"), *((n, "f4") for n in MARKET), ("cluster", "i2"), ("neuron", "i2")])
_ORDERS = (2 * LONGEST_SPAN + 2) * BLOCK_ORDERS  # The longest span, as many orders before it, and a few to spare.
WINDOWS = "windows"
# An order may have several counterparties, so they are kept by fill. A fill that names none takes no room.
FILLS = {role: f"{role}_fills" for role in ROLES}
_FILL = np.dtype([("time", "i8"), ("counterparty", "u8"), ("notional", "f4")])
_TYPES = dict.fromkeys(ROLES, RECENT) | dict.fromkeys(FILLS.values(), _FILL) | {WINDOWS: _WINDOW}
KEPT = dict.fromkeys(ROLES, _ORDERS) | dict.fromkeys(FILLS.values(), 800) | {WINDOWS: 16}
_NO_FILLS = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, _FILL)


class Recent:
    def __init__(self, state: State) -> None:
        self._logs = {name: state.log(f"recent:{name}", dtype) for name, dtype in _TYPES.items()}
        self._new: dict[str, tuple[Array, Array]] = {}  # the slots and sequence numbers of the batch's rows
        self._as_of: dict[tuple[str, int, int], Array] = {}  # One explanation asks for the same a dozen times.

    def add(self, activity: Activity) -> None:
        for name, (slots, sequence, orders) in activity.completed.items():
            self._add(name, slots, sequence, as_recent(orders))
        taken = activity.taken if activity.taken and activity.taken.fills.counterparty.any() else None
        for role, name in FILLS.items():
            self._add(name, *(_named_fills(taken, role) if taken else _NO_FILLS))
        windows = activity.windows.take(np.flatnonzero(activity.windows["judged"]))
        self._add(WINDOWS, windows["slot"], windows["sequence"], windows[list(_WINDOW.names or ())].astype(_WINDOW))

    def clear(self, slots: Array) -> None:
        for log in self._logs.values():
            log.clear(slots)

    def trim(self) -> None:
        self._as_of.clear()
        for name, (slots, _) in self._new.items():
            if len(slots):
                self._logs[name].keep_last(runs(slots)[0], KEPT[name])

    def as_of(self, name: str, event: np.void) -> Array:
        """The rows of one log that would be kept if the batch had ended with this event."""
        slot = event["slot"]
        if (key := (name, slot, event["sequence"])) not in self._as_of:
            (slots, sequence), log = self._new[name], self._logs[name]
            rows = log.rows[log.start[slot] : log.end[slot]]  # No copy, as they may be most of a large batch.
            own = sequence[slice(*slots.searchsorted([slot, slot + 1]))]
            self._as_of[key] = rows[: len(rows) - later(own, event)][-KEPT[name] :]
        return self._as_of[key]

    def known_after(self, name: str, event: np.void) -> int:
        """All of the rows after this time are among those."""
        rows = self.as_of(name, event)
        return int(rows["time"][0]) if len(rows) == KEPT[name] else -1

    def between(self, names: Sequence[str], event: np.void, start: int, end: int) -> Array | None:
        """Those from `start` to `end` inclusive, or None if they are not all known."""
        if any(self.known_after(name, event) >= start for name in names):
            return None
        return joined([within(self.as_of(name, event), start, end) for name in names])

    def _add(self, name: str, slots: Array, sequence: Array, rows: Array) -> None:
        self._new[name] = np.ascontiguousarray(slots), sequence
        if len(slots):
            self._logs[name].append(*runs(slots), rows)


def roles_of(evidence: str) -> Sequence[str]:
    """Those whose orders a kind of evidence is about."""
    return [evidence] if evidence in ROLES else ROLES


def within(rows: Array, start: int, end: int) -> Array:
    """The end is included."""
    times = rows["time"]
    return rows.compress((start <= times) & (times <= end))


def later(sequence: Array, event: np.void) -> int:
    """How many came after the event. The orders of one instant are completed together, so they did not."""
    return int(np.count_nonzero(sequence // SEQUENCE_STEP > event["sequence"] // SEQUENCE_STEP))


def _named_fills(taken: Taken, role: str) -> tuple[Array, Array, Array]:
    """Slots, sequence numbers and rows, each agent's together."""
    fills = taken.fills
    chosen = np.flatnonzero((taken.verdicts == NEW) & (fills.counterparty > 0) & (fills.aggressor == (role == TAKING)))
    sizes = np.bincount(fills.slot[chosen])
    sequence, rows = np.empty(len(chosen), np.int64), np.empty(len(chosen), _FILL)
    _by_agent(fills, chosen, np.cumsum(sizes) - sizes, sequence, rows)
    return np.repeat(np.arange(len(sizes)), sizes), sequence, rows


@compiled
def _by_agent(fills: Fills, chosen: Array, places: Array, sequence: Array, rows: Array) -> None:
    for i in chosen:
        at = places[fills.slot[i]]
        places[fills.slot[i]] += 1
        sequence[at] = (i + 1) * SEQUENCE_STEP  # After the orders that it completes, which a flush may do without it.
        row = rows[at]
        row.time, row.counterparty, row.notional = fills.time[i], fills.counterparty[i], min(fills.notional[i], 1e30)
