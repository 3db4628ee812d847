"""Live quotes and books: every worker reads them all, and a partition's owner writes its neurons and rejects."""

import heapq
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from monitor.books.market import Market
from monitor.events import Batch, Kind
from monitor.kafka.clients.protocol import Committed
from monitor.kafka.clock import FeedClock
from monitor.kafka.decoding import TopicDecoder
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.state import Note
from monitor.kafka.stream import Stream
from monitor.kafka.waiting import AFTER_ALL, BEFORE_ALL
from monitor.settings.base import nanoseconds
from monitor.settings.config import Config

# Events kept for a partition of fills that is silent, and may yet deliver old ones. A restart reads them again.
MAX_HELD: dict[Kind, int] = {"quotes": 2_000_000, "books": 200_000}
BATCHES: dict[Kind, int] = {"quotes": 100_000, "books": 10_000}
# Where a blank side of a quote stands for the previous one, a restart reads this much further back to find that.
CARRIED = timedelta(hours=1)


@dataclass(frozen=True)
class Delivery:
    """`fresh`: this worker owns the partition, and has not written these messages' results before."""

    kind: Kind
    tp: TopicPartition
    batch: Batch
    placed: Batch | None
    fresh: bool


class Feed:
    """`reached` is the time up to which fills can be joined: all that the feed holds before it has been read."""

    def __init__(
        self, kind: Kind, stream: Stream, owned: Mapping[TopicPartition, int], market: Market, config: Config
    ) -> None:
        self.kind, self.stream, self.reached = kind, stream, BEFORE_ALL
        self._owned, self._market = dict(owned), market
        self._decoders = {tp: TopicDecoder(kind, config) for tp in stream.positions}
        self._max_age = nanoseconds(config.books.max_age)
        self._memory = self._max_age + nanoseconds(config.input.books.every or timedelta(0))
        if kind == "quotes" and config.input.quotes.carries_blanks:
            self._memory += nanoseconds(CARRIED)
        self._clock = FeedClock(stream.positions, self._max_age)
        self._latest = self._clock.latest
        self._held: list[tuple[int, int]] = []  # a heap of runs of messages: last time, events
        self._held_events = 0
        self._needed: dict[TopicPartition, deque[tuple[int, int]]] = {
            tp: deque() for tp in stream.positions
        }  # last time, offset
        self.delivered = time.monotonic()

    @property
    def full(self) -> bool:
        return self._held_events > MAX_HELD[self.kind]

    @property
    def current(self) -> float:
        """The latest moment at which all that was then in the feed has been read."""
        return min(self.stream.current.values())

    def poll(self, awaited: bool) -> list[Delivery]:
        self.stream.hold([tp for tp, latest in self._latest.items() if self.full and latest > self.reached])
        live = self.stream.caught_up
        found = self.stream.poll(limit=BATCHES[self.kind])
        deliveries = [self._deliver(part, fresh) for messages in found for part, fresh in self._split(messages)]
        if live:
            self._clock.correct([delivery.tp for delivery in deliveries if len(delivery.batch.events)])
        if found or awaited:
            # A partition that is at its end now cannot hold anything older than what the others have just given.
            self.stream.look()
        behind = [latest for tp, latest in self._latest.items() if self.stream.behind(tp)]
        self.reached = min(behind, default=AFTER_ALL if self.stream.bounded else max(self._latest.values()))
        return deliveries

    def written(self, model_id: str) -> dict[TopicPartition, Committed]:
        """The offsets to commit for the partitions that this worker owns."""
        return {
            tp: Note(model_id, read_from=self._rewound(tp)).beside(max(offset, self.stream.positions[tp]))
            for tp, offset in self._owned.items()
        }

    def rewind(self) -> list[tuple[str, int, int]]:
        """Where a later owner of this worker's fills must start reading, to make the same joins."""
        return [(*tp, self._rewound(tp)) for tp in self._needed]

    def horizon(self, fills_passed: int, may_shed: bool) -> int:
        """No fill that is still to come is older than this. Late ones get a margin of `max_age`."""
        reached = min(self.reached, max(self._latest.values()))
        before = min(fills_passed, reached)
        while self._held and self._held[0][0] <= (reached if may_shed and self.full else before):
            last_time, events = heapq.heappop(self._held)
            before = max(before, last_time)
            self._held_events -= events
        return before - self._max_age

    def forget(self, before: int) -> None:
        for kept in self._needed.values():
            # A run that ends on an absurd time goes with the run after it.
            while kept and min(run[0] for run in islice(kept, 2)) < before - self._memory:
                kept.popleft()

    def _rewound(self, tp: TopicPartition) -> int:
        return self._needed[tp][0][1] if self._needed[tp] else self.stream.positions[tp]

    def _split(self, messages: Messages) -> Iterator[tuple[Messages, bool]]:
        old = messages.count_before(self._owned[messages.tp]) if messages.tp in self._owned else len(messages)
        return ((part, fresh) for part, fresh in ((messages[:old], False), (messages[old:], True)) if part)

    def _deliver(self, messages: Messages, fresh: bool) -> Delivery:
        batch, placed = self._decoders[messages.tp].decode(messages), None
        if len(batch.events):
            if self.kind == "books":
                placed = self._market.add_books(batch.events)
            else:
                self._market.add_quotes(batch.events)
            self._clock.add(messages.tp, batch.events["time"].tail(2).to_list())
            last_time = batch.events["time"][-1]
            heapq.heappush(self._held, (last_time, len(batch.events)))
            self._held_events += len(batch.events)
            self._needed[messages.tp].append((last_time, messages.offset(0)))
            self.delivered = time.monotonic()
        return Delivery(self.kind, messages.tp, batch, placed, fresh)
