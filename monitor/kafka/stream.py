"""Reading partitions while knowing how far each is from its end."""

import time
from collections.abc import Collection, Iterator, Mapping

from monitor.kafka.clients.protocol import Client, expired
from monitor.kafka.messages import Messages, Place

BATCH = 100_000  # Messages: enough that a batch's fixed costs vanish under a backlog.


class Stream:
    """With `stops`, a partition ends at that offset, whatever is written later.

    `current[place]` is the latest `time.monotonic()` at which everything then in the partition has been read.
    """

    def __init__(self, client: Client, starts: Mapping[Place, int], stops: Mapping[Place, int] | None = None) -> None:
        for place, first in client.offsets(starts, "earliest").items():
            if starts[place] < first:
                raise expired(place, starts[place])
        self.positions = dict(starts)
        self.ends = client.offsets(starts, "end") if stops is None else {place: stops[place] for place in starts}
        self.current = dict.fromkeys(starts, -float("inf"))
        self.bounded, self.looked = stops is not None, time.monotonic()
        self._goals: dict[Place, tuple[int, float]] = {}
        self._client, self._reader = client, client.reader()
        self.hold(())

    def look(self) -> None:
        """Ask where the partitions end now."""
        self.looked = time.monotonic()
        if not self.bounded:
            self.ends = self._client.offsets(self.ends, "end")
            self._goals = {place: (end, self.looked) for place, end in self.ends.items()} | self._goals
            self._note_goals()

    def poll(self, timeout: float = 0, limit: int = BATCH) -> list[Messages]:
        found = self._reader.poll(limit, timeout)
        for place, position in self._reader.positions.items():
            self.positions[place] = min(position, self.ends[place]) if self.bounded else position
        if self.bounded:
            found = [m if self.behind(m.place) else m[: m.count_before(self.ends[m.place])] for m in found]
            self._reader.remove([place for place in self._reader.positions if not self.behind(place)])
        self._note_goals()
        return [messages for messages in found if messages]

    def drain(self) -> Iterator[Messages]:
        """Everything up to the ends last seen."""
        while not self.caught_up:
            yield from self.poll(0.25)

    def hold(self, places: Collection[Place]) -> None:
        """Fetch from all partitions but these."""
        wanted = {p for p in self.positions if p not in places and (self.behind(p) or not self.bounded)}
        if unwanted := self._reader.positions.keys() - wanted:
            self._reader.remove(unwanted)
        if missing := wanted - self._reader.positions.keys():
            self._reader.add({place: self.positions[place] for place in missing})

    def behind(self, place: Place) -> bool:
        return self.positions[place] < self.ends[place]

    @property
    def caught_up(self) -> bool:
        return not any(map(self.behind, self.positions))

    def close(self) -> None:
        self._reader.close()

    def _note_goals(self) -> None:
        for place, (end, when) in list(self._goals.items()):
            if self.positions[place] >= end:
                self.current[place] = when
                del self._goals[place]
