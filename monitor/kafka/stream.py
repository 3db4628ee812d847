"""Reading partitions while knowing how far each is from its end."""

import time
from collections.abc import Collection, Iterator, Mapping

from monitor.kafka.clients.protocol import Client, InterruptedKafkaError, expired
from monitor.kafka.messages import Messages, TopicPartition

BATCH = 100_000  # Messages: enough that a batch's fixed costs vanish under a backlog.
STUCK_TIMEOUTS = 3  # A reader that gets nothing of what is there, for so many `kafka.timeout`, is given up.


class Stream:
    """With `stops`, a partition ends at that offset, whatever is written later.

    `current[tp]` is the latest `time.monotonic()` at which everything then in the partition has been read.
    """

    def __init__(
        self, client: Client, starts: Mapping[TopicPartition, int], stops: Mapping[TopicPartition, int] | None = None
    ) -> None:
        for tp, first in client.offsets(starts, "earliest").items():
            if starts[tp] < first:
                raise expired(tp, starts[tp])
        self.positions = dict(starts)
        self.ends = client.offsets(starts, "end") if stops is None else {tp: stops[tp] for tp in starts}
        self.current = dict.fromkeys(starts, -float("inf"))
        self.bounded, self.looked = stops is not None, time.monotonic()
        self._goals: dict[TopicPartition, tuple[int, float]] = {}
        # By partition and offset: the first and the latest poll that did not bring it.
        self._awaited: dict[tuple[TopicPartition, int], tuple[float, float]] = {}
        self._client, self._reader = client, client.reader()
        self.hold(())

    def look(self) -> None:
        """Ask where the partitions end now."""
        self.looked = time.monotonic()
        if not self.bounded:
            self.ends = self._client.offsets(self.ends, "end")
            self._goals = {tp: (end, self.looked) for tp, end in self.ends.items()} | self._goals
            self._note_goals()

    def poll(self, timeout: float = 0, limit: int = BATCH) -> list[Messages]:
        self._require_progress()
        found = self._reader.poll(limit, timeout)
        for tp, position in self._reader.positions.items():
            self.positions[tp] = min(position, self.ends[tp]) if self.bounded else position
        self._note_awaited(full=sum(map(len, found)) >= limit)
        if self.bounded:
            found = [m if self.behind(m.tp) else m[: m.count_before(self.ends[m.tp])] for m in found]
            self._reader.remove([tp for tp in self._reader.positions if not self.behind(tp)])
        self._note_goals()
        return [messages for messages in found if messages]

    def drain(self) -> Iterator[Messages]:
        """Everything up to the ends last seen."""
        while not self.caught_up:
            yield from self.poll(0.25)

    def hold(self, tps: Collection[TopicPartition]) -> None:
        """Fetch from all partitions but these."""
        wanted = {p for p in self.positions if p not in tps and (self.behind(p) or not self.bounded)}
        if unwanted := self._reader.positions.keys() - wanted:
            self._reader.remove(unwanted)
        if missing := wanted - self._reader.positions.keys():
            self._reader.add({tp: self.positions[tp] for tp in missing})

    def behind(self, tp: TopicPartition) -> bool:
        return self.positions[tp] < self.ends[tp]

    @property
    def caught_up(self) -> bool:
        return not any(map(self.behind, self.positions))

    def close(self) -> None:
        self._reader.close()

    def _note_awaited(self, full: bool) -> None:
        """A full poll may just have had no room for some partitions."""
        now = time.monotonic()
        wanted = [(tp, self.positions[tp]) for tp in self._reader.positions if self.behind(tp) and not full]
        self._awaited = {place: (self._awaited.get(place, (now,))[0], now) for place in wanted}

    def _require_progress(self) -> None:
        """A client can lose track of a partition's leader without an error."""
        limit = STUCK_TIMEOUTS * self._client.settings.timeout.total_seconds()
        for (tp, offset), (first, last) in self._awaited.items():
            if last - first > limit:
                raise InterruptedKafkaError(
                    f"Kafka: offset {offset} of {tp} has not come for {limit:g} s, "
                    "as its broker does not answer or a transaction there is open"
                )

    def _note_goals(self) -> None:
        for tp, (end, when) in list(self._goals.items()):
            if self.positions[tp] >= end:
                self.current[tp] = when
                del self._goals[tp]
