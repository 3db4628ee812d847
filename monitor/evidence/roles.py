"""Evidence from the share of an agent's orders that are passive. It sees a maker turn taker, or the reverse."""

import numpy as np

from monitor.arrays import Array, compiled, runs
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.blocks import block_type, middle
from monitor.behavior.flow import MAKING, TAKING, Completed
from monitor.events import DAY, SECOND
from monitor.evidence.activity import Activity
from monitor.evidence.desk import KEPT
from monitor.evidence.habits import Habit
from monitor.evidence.protocol import Context, Scores
from monitor.evidence.rules import SHARPNESS

# The block of orders of either role that an agent has begun.
UNFINISHED = np.dtype(
    [*((name, "i8") for name in ("before", "start", "time")), ("pause", "f4"), ("orders", "i1"), ("passive", "i1")],
    align=True,
)
_BLOCK = block_type(2, 2, 1)  # Its one instrument is always the same.


class Roles(Habit):
    name = "roles"
    lead = KEPT  # Its blocks come fastest, and other changes move the share too, if later.
    in_distances = (False, False)  # The measures are the share and the duration.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._unfinished = context.registers("unfinished", UNFINISHED)

    def dimensions(self) -> int:
        return 2

    def observe(self, activity: Activity) -> Scores:
        scores = super().observe(activity)
        return scores._replace(
            values=np.where(scores.values < 1, scores.values.clip(max=1) ** SHARPNESS, scores.values)
        )

    def blocks(self, activity: Activity) -> Array:
        for own in activity.completed.values():
            self._unfinished.edit(own.slots)
        return role_blocks(activity.completed, self._unfinished.rows)


def role_blocks(completed: dict[str, Completed], unfinished: Array) -> Array:
    """A block's embedding is the roots of its two shares, so that a first few orders of a role count for more."""
    most = sum(len(runs(own.slots)[0]) + len(own.slots) // BLOCK_ORDERS for own in completed.values())
    blocks = np.zeros(most, _BLOCK)
    return blocks[: _cut(completed[TAKING], completed[MAKING], unfinished, blocks)]


@compiled
def _cut(taking: Completed, making: Completed, unfinished: Array, blocks: Array) -> int:
    """Walk the two roles' orders together, by agent and then by sequence."""
    count = i = j = 0
    while i < len(taking.slots) or j < len(making.slots):
        passive = i == len(taking.slots) or (
            j < len(making.slots) and (making.slots[j], making.sequence[j]) < (taking.slots[i], taking.sequence[i])
        )
        slot, number = (making.slots[j], making.sequence[j]) if passive else (taking.slots[i], taking.sequence[i])
        time, block = making.rows[j].time if passive else taking.rows[i].time, unfinished[slot]
        i, j = i + (not passive), j + passive
        # As for other blocks, the start is the middle of three times: its first two orders' and the one before.
        if block.orders == 0:
            block.before, block.start = block.time or time, time
        elif block.orders == 1:
            block.start = middle(block.before, block.start, time)
        block.pause = max(block.pause, (time - block.time) / SECOND if block.time else 0.0)
        block.time = block.time if time < block.time < time + DAY else time  # A late order back-dates nothing.
        block.orders += 1
        block.passive += passive
        if block.orders == BLOCK_ORDERS:
            done, share = blocks[count], block.passive / BLOCK_ORDERS
            done.slot, done.sequence, done.start, done.time = slot, number, block.start, block.time
            done.embedding[0], done.embedding[1] = np.sqrt(share), np.sqrt(1 - share)
            done.pause, done.measures[0] = block.pause, 4 * share  # About as wide a range as the logs of other kinds.
            done.measures[1] = np.log(max((block.time - block.start) / SECOND - block.pause, 0) + 0.01)
            block.pause = block.orders = block.passive = 0
            count += 1
    return count
