"""How far a feed of quotes or books has come, although some of its times may be wrong."""

from collections.abc import Collection, Sequence

from monitor.kafka.messages import TopicPartition
from monitor.kafka.waiting import BEFORE_ALL


class FeedClock:
    """`latest` is each partition's time. In doubt it is the earlier one: orders then wait, and are not joined wrongly.

    A leap is a step of more than `leap` nanoseconds.
    """

    def __init__(self, tps: Collection[TopicPartition], leap: int) -> None:
        self.latest = dict.fromkeys(tps, BEFORE_ALL)
        self._last, self._leap = dict(self.latest), leap

    def add(self, tp: TopicPartition, times: Sequence[int]) -> None:
        """The times of a partition's new events, in their order. A leap counts once the next event confirms it."""
        *_, before, last = self._last[tp], *times
        self.latest[tp] = before if last - before > self._leap else last
        self._last[tp] = last

    def correct(self, delivered: Collection[TopicPartition]) -> None:
        """These partitions gave events after all had been read, so none of the others can be a leap ahead of them."""
        if delivered:
            now = max(self._last[tp] for tp in delivered)
            self.latest.update({tp: now for tp, time in self.latest.items() if time - now > self._leap})
