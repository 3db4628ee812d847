"""An agent's orders of both roles, from fills to blocks."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.blocks import cut_blocks, describe_blocks
from monitor.behavior.encoders import Encoder
from monitor.behavior.intake import Taken
from monitor.behavior.orders import Merged, Orders
from monitor.state import State

ROLES = TAKING, MAKING = "taking", "making"


class Step(NamedTuple):
    """What one batch of fills, or one flush, completed. Positions hold until the flow next takes fills."""

    merged: dict[str, Merged]  # by role
    blocks: dict[str, tuple[Array, Array]]  # by role: slots and positions
    counts: Counter[str]


class Completed(NamedTuple):
    """Orders of one role, each agent's together and in order."""

    slots: Array
    sequence: Array
    rows: Array  # of ORDER


class Flow:
    """Blocks are described for the roles that have an encoder."""

    def __init__(self, state: State, encoders: Mapping[str, Encoder]) -> None:
        self.orders = {role: Orders(state, role == TAKING) for role in ROLES}
        self._encoders = encoders

    def add(self, taken: Taken) -> Step:
        return self._step({role: orders.add(taken) for role, orders in self.orders.items()}, taken.counts)

    def flush(self, slots: Array) -> Step:
        return self._step({role: orders.flush(slots) for role, orders in self.orders.items()}, Counter())

    def waiting(self) -> Array:
        """The slots that have an open order."""
        return np.union1d(*(orders.waiting() for orders in self.orders.values()))

    def completed(self, step: Step) -> dict[str, Completed]:
        """Copies, which outlast the next batch."""
        return {
            role: Completed(
                np.repeat(merged.slots, merged.completed),
                merged.sequence,
                self.orders[role].log.rows.take(merged.positions),
            )
            for role, merged in step.merged.items()
        }

    def blocks(self, step: Step) -> dict[str, Array]:
        return {
            role: describe_blocks(self.orders[role], step.merged[role], *step.blocks[role], encoder)
            for role, encoder in self._encoders.items()
        }

    def _step(self, merged: dict[str, Merged], counts: Counter[str]) -> Step:
        blocks = {role: cut_blocks(self.orders[role], merged[role]) for role in self._encoders}
        # Windows say how long aggressive orders are kept. Of passive ones, an unfinished block and one more will do.
        passive, slots = self.orders[MAKING], merged[MAKING].slots[merged[MAKING].completed > 0]
        unfinished = passive.complete(slots) % BLOCK_ORDERS
        passive.forget_before(slots, passive.complete_end(slots) - unfinished - 1)
        counts.update(merged[TAKING].counts)
        counts.update(after_flush=merged[MAKING].counts["after_flush"])
        return Step(merged, blocks, counts)
