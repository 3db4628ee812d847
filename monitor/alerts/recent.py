"""Each agent's latest orders and windows, kept so that an alert's figures can be those of the very orders."""

import numpy as np

from monitor.alerts.periods import RECENT, as_recent
from monitor.arrays import Array, runs
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.flow import ROLES
from monitor.behavior.orders import SEQUENCE_STEP
from monitor.evidence import Activity
from monitor.evidence.comparison import LONGEST_SPAN
from monitor.state import State

MARKET = ("spread", "queue_size", "opposite_queue_size")
_WINDOW = np.dtype([("time", "i8"), *((n, "f4") for n in MARKET), ("cluster", "i2"), ("neuron", "i2")])
_ORDERS = (2 * LONGEST_SPAN + 2) * BLOCK_ORDERS  # The longest span, as many orders before it, and a few to spare.
WINDOWS = "windows"
KEPT = dict.fromkeys(ROLES, _ORDERS) | {WINDOWS: 16}


class Recent:
    def __init__(self, state: State) -> None:
        self._logs = {name: state.log(f"recent:{name}", _WINDOW if name == WINDOWS else RECENT) for name in KEPT}
        self._new: dict[str, tuple[Array, Array]] = {}  # the slots and sequence numbers of the batch's rows

    def add(self, activity: Activity) -> None:
        for name, (slots, sequence, orders) in activity.completed.items():
            self._add(name, slots, sequence, as_recent(orders))
        windows = activity.windows.take(np.flatnonzero(activity.windows["judged"]))
        self._add(WINDOWS, windows["slot"], windows["sequence"], windows[list(_WINDOW.names or ())].astype(_WINDOW))

    def clear(self, slots: Array) -> None:
        for log in self._logs.values():
            log.clear(slots)

    def trim(self) -> None:
        for name, (slots, _) in self._new.items():
            if len(slots):
                self._logs[name].keep_last(runs(slots)[0], KEPT[name])

    def as_of(self, name: str, event: np.void) -> Array:
        """The rows of a role's orders, or of windows, that would be kept if the batch had ended with this event."""
        (slots, sequence), rows = self._new[name], self._logs[name].of(event["slot"])
        own = sequence[slice(*np.searchsorted(slots, [event["slot"], event["slot"] + 1]))]
        return rows[: len(rows) - later(own, event)][-KEPT[name] :]

    def known_after(self, role: str, event: np.void) -> int:
        """All of the role's orders after this time are among those."""
        orders = self.as_of(role, event)
        return int(orders["time"][0]) if len(orders) == KEPT[role] else -1

    def _add(self, name: str, slots: Array, sequence: Array, rows: Array) -> None:
        self._new[name] = np.ascontiguousarray(slots), sequence
        if len(slots):
            self._logs[name].append(*runs(slots), rows)


def later(sequence: Array, event: np.void) -> int:
    """How many came after the event. The orders of one instant are completed together, so they did not."""
    return int(np.count_nonzero(sequence // SEQUENCE_STEP > event["sequence"] // SEQUENCE_STEP))
