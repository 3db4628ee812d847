"""What counts as a worker's progress, for /healthz."""

from collections.abc import Callable, Mapping

from monitor.kafka.messages import TopicPartition
from monitor.ops.health import Health


class Progress:
    """Every partition must advance or be at its end, so that a busy one cannot hide a stuck one.

    It outlives sessions: taking over from Kafka again and again, at the same offsets, is no progress.
    """

    def __init__(self, health: Health) -> None:
        self._health = health
        self._at_last_beat: Mapping[TopicPartition, int] = {}
        self._restored: dict[TopicPartition, int] = {}

    def committed(
        self,
        offsets: Mapping[TopicPartition, int],
        ends: Mapping[TopicPartition, int],
        obstacle: Callable[[TopicPartition], str],
    ) -> None:
        self._at_last_beat = {**offsets, **self._at_last_beat}  # A partition seen for the first time has not advanced.
        stuck = [tp for tp, offset in offsets.items() if offset < ends[tp] and offset == self._at_last_beat[tp]]
        if stuck:
            self._health.blocked(f"{stuck[0]} {obstacle(stuck[0])}")
        else:
            self._health.beat()
            self._at_last_beat, self._restored = offsets, {}

    def restored(self, tp: TopicPartition, offset: int) -> None:
        """A restore may take as long as it needs, but one that failed or was cut short only repeats work."""
        if offset > self._restored.get(tp, -1) and not self._health.failure:
            self._restored[tp] = offset
            self._health.beat()
