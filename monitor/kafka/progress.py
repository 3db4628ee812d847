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

    def committed(
        self,
        offsets: Mapping[TopicPartition, int],
        ends: Mapping[TopicPartition, int],
        obstacle: Callable[[TopicPartition], str],
    ) -> None:
        stuck = [tp for tp, offset in offsets.items() if offset < ends[tp] and offset == self._at_last_beat.get(tp)]
        if stuck:
            self._health.blocked(f"{stuck[0]} {obstacle(stuck[0])}")
        else:
            self._health.beat()
            self._at_last_beat = offsets

    def restored_some(self) -> None:
        """A first restore may take as long as it needs. One that follows a failure only repeats work."""
        if not self._health.failure:
            self._health.beat()
