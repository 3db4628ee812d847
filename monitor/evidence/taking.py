"""Evidence from an agent's aggressive orders."""

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.blocks import MEASURES
from monitor.behavior.flow import TAKING
from monitor.evidence.activity import Activity
from monitor.evidence.habits import Habit


class Taking(Habit):
    name = TAKING
    in_distances = tuple(name in ("value", "gap") for name in MEASURES)  # Not sizes, which a split changes.
    instruments = BLOCK_ORDERS

    def dimensions(self) -> int:
        return self._context.calibration.encoders[self.name].dimensions

    def blocks(self, activity: Activity) -> Array:
        return activity.blocks[self.name]
