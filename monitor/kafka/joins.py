"""When live fills may be joined to quotes and books, and how much of those is kept."""

from collections.abc import Collection
from datetime import UTC, datetime

from monitor.books.market import Market
from monitor.errors import MonitorError
from monitor.events import Kind
from monitor.kafka.clients.protocol import Committed
from monitor.kafka.feeds import Delivery, Feed
from monitor.kafka.job import Job
from monitor.kafka.messages import TopicPartition
from monitor.kafka.partition import Partition
from monitor.kafka.state import note_of
from monitor.kafka.stream import BATCH, Stream
from monitor.kafka.topics import first_offsets
from monitor.kafka.waiting import AFTER_ALL, Waiting


class Joins:
    """The feeds of one assignment. It has none if the run has none, or if this worker has nothing to do."""

    def __init__(self, job: Job) -> None:
        self._job, self._wait = job, job.config.kafka.join_wait.total_seconds()
        self.market = Market(job.model.maps, job.config.books)
        self.feeds: list[Feed] = []

    def open(
        self, mine: Collection[TopicPartition], committed: dict[TopicPartition, Committed], fills: Collection[Partition]
    ) -> None:
        job = self._job
        for kind, tps in job.topics.inputs.items():
            read = [tp for tp in tps if fills or tp in mine]
            if kind != "fills" and read:
                owned = self._unwritten(kind, [tp for tp in tps if tp in mine], committed)
                needed = self._needed(read, fills) if fills else owned
                resumed = self._thinned_from(owned, committed) if job.config.input.books.every else owned
                starts = {tp: min(needed[tp], resumed.get(tp, AFTER_ALL)) for tp in read}
                self.feeds.append(Feed(kind, Stream(job.client, starts, job.stops), owned, self.market, job.config))

    def poll(self, partitions: Collection[Partition], fills: Stream) -> list[Delivery]:
        """Read on, but not so far ahead of a backlog of fills that what they need could not be kept."""
        deliveries, horizons = [], []
        passed = min((partition.waiting.passed for partition in partitions), default=AFTER_ALL)
        for feed in self.feeds:
            ahead = any(p.waiting.first_time <= feed.reached if p.waiting else fills.behind(p.tp) for p in partitions)
            horizons.append(feed.horizon(passed, may_shed=not ahead))
            if not (ahead and feed.full):
                deliveries += feed.poll(awaited=any(partition.waiting for partition in partitions))
        if horizons:
            self.market.forget(max(horizons))
            for feed in self.feeds:
                feed.forget(max(horizons))
        return deliveries

    def ready(self, waiting: Waiting) -> tuple[int, int]:
        """How many waiting messages may go on, and how many of those because their time to wait ran out."""
        joined = ready = len(waiting)
        for feed in self.feeds:
            passed = waiting.count_until(feed.reached)
            overdue = waiting.count_arrived_by(feed.current - self._wait)
            if len(waiting) >= BATCH and feed.current - feed.delivered > self._wait:
                overdue = len(waiting)  # A stalled feed must not slow a backlog to a batch a wait.
            joined, ready = min(joined, passed), min(ready, max(passed, overdue))
        return ready, ready - joined

    def rewind(self) -> list[tuple[str, int, int]]:
        return [entry for feed in self.feeds for entry in feed.rewind()]

    def close(self) -> None:
        for feed in self.feeds:
            feed.stream.close()

    def _unwritten(
        self, kind: Kind, tps: list[TopicPartition], committed: dict[TopicPartition, Committed]
    ) -> dict[TopicPartition, int]:
        job, new = self._job, [tp for tp in tps if tp not in committed]
        if kind == "books":
            ends = job.client.offsets([job.topics.output("neurons", tp) for tp in new], "end")
            for tp in new:
                # A partition's first commit writes no neuron, so any neuron shows that there was an offset.
                if ends.get(TopicPartition(f"{job.topics.name}.neurons", tp.partition)):
                    raise MonitorError(
                        f"the offset of group {job.topics.name} in {tp} has expired or was deleted: "
                        "set one with kafka-consumer-groups.sh --reset-offsets (--to-earliest, if the topic was made "
                        "again), or start again with a new --name"
                    )
        known = {tp: committed[tp].offset for tp in tps if tp in committed}
        return known | first_offsets(job.client, new, job.start)

    def _thinned_from(
        self, owned: dict[TopicPartition, int], committed: dict[TopicPartition, Committed]
    ) -> dict[TopicPartition, int]:
        """Whether a book is sampled depends on the one before it, so an owner starts earlier."""
        earliest = self._job.client.offsets(owned, "earliest")
        notes = {tp: note for tp in owned if (note := note_of(committed.get(tp)))}
        return owned | {p: min(owned[p], max(earliest[p], note.read_from)) for p, note in notes.items()}

    def _needed(self, tps: list[TopicPartition], partitions: Collection[Partition]) -> dict[TopicPartition, int]:
        """The oldest offsets that these partitions' joins need, as far as the feed still has them."""
        job, start = self._job, self._job.start
        if start != "earliest":
            start = (datetime.now(UTC) if start == "latest" else start) - job.config.books.max_age
        fresh, earliest = first_offsets(job.client, tps, start), job.client.offsets(tps, "earliest")
        saved = [{TopicPartition(topic, number): at for topic, number, at in p.checkpoint.feeds} for p in partitions]
        return {p: max(earliest[p], min(offsets.get(p, fresh[p]) for offsets in saved)) for p in tps}
