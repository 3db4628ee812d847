"""The work of one assignment: read, process, and commit results, state and offsets in one transaction."""

import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.events import DAY, LATEST
from monitor.kafka import outputs
from monitor.kafka.clients.protocol import Assignment, Committed, Writer
from monitor.kafka.faults import Faults
from monitor.kafka.feeds import Delivery
from monitor.kafka.job import Job
from monitor.kafka.joins import Joins
from monitor.kafka.keying import Keying
from monitor.kafka.messages import TopicPartition
from monitor.kafka.partition import Partition
from monitor.kafka.stream import BATCH, Stream
from monitor.kafka.topics import check_inputs, unchanged, with_message_topics

LAG_SECONDS = 1
UPKEEP_SECONDS = 5
SAME_TOPIC_SECONDS = 0.25  # No topic is deleted, made again, filled and read as quickly as this.
REWIND_SECONDS = 30  # How stale a silent partition's position in the feeds may grow.


class Session:
    def __init__(
        self,
        job: Job,
        writer: Writer,
        assignment: Assignment,
        partitions: dict[TopicPartition, Partition],
        committed: dict[TopicPartition, Committed],
    ) -> None:
        self._job, self._writer, self._assignment, self._partitions = job, writer, assignment, partitions
        self._faults = {
            kind: Faults(job.client, kind, tps, partial(job.decoder, kind), job.stops)
            for kind, tps in job.topics.inputs.items()
        }
        self._high_watermarks: dict[TopicPartition, int] = {}
        self._feed_offsets: dict[TopicPartition, Committed] = {}
        self._upkept = self._inputs_checked = self._activity_sent = -float("inf")
        self._keying: Keying | None = None
        self._topics = job.topics  # and those of messages, once they are needed
        with ExitStack() as stack:
            starts = {tp: partition.checkpoint.offset for tp, partition in partitions.items()}
            self._fills = stack.enter_context(closing(Stream(job.client, starts, job.stops)))
            self._joins = stack.enter_context(closing(Joins(job)))
            self._joins.open(assignment.tps, committed, partitions.values())
            if partitions and "agents" in job.topics.outputs:
                first = job.topics.inputs["fills"][0]
                self._keying = Keying(job.client, first.topic, job.topics.output("agents", first))
                stack.enter_context(closing(self._keying)).catch_up()
            self._commit([])
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    @property
    def finished(self) -> bool:
        """With --stop-at-end: this worker's share is done."""
        streams = [self._fills, *(feed.stream for feed in self._joins.feeds)]
        return all(s.bounded and s.caught_up for s in streams) and all(p.finished for p in self._partitions.values())

    def turn(self) -> None:
        try:
            deliveries = self._work()
        except MonitorError:
            self._check_inputs()  # In a topic that was made again, an offset can be wrong in any way.
            raise
        self._commit(deliveries)
        self._report_progress(bool(deliveries) and not all(feed.stream.caught_up for feed in self._joins.feeds))

    def confirm(self) -> None:
        """The checks that need all workers' results, before a run is called complete."""
        self._check_inputs()
        if self._keying:
            self._keying.catch_up()

    def _work(self) -> list[Delivery]:
        now, fills, partitions = time.monotonic(), self._fills, self._partitions.values()
        if now - fills.looked > LAG_SECONDS:
            self._look_around()
        elif any(partition.flush_due(now) and not fills.behind(partition.tp) for partition in partitions):
            fills.look()
        deliveries = self._read_with_feeds() if self._joins.feeds else self._read_fills()
        for partition in partitions:
            if not fills.bounded:
                partition.flush_quiet(fills.current[partition.tp])
            elif not (partition.finished or partition.waiting or fills.behind(partition.tp)):
                partition.finish()
        if now - self._activity_sent > self._job.config.kafka.activity_interval.total_seconds():
            self._activity_sent = now
            for partition in partitions:
                partition.report_activity()
        self._check(deliveries)
        return deliveries

    def _read_fills(self) -> list[Delivery]:
        for messages in self._fills.poll():
            self._partitions[messages.tp].process(messages, None, self._keying, None)
        return []

    def _read_with_feeds(self) -> list[Delivery]:
        partitions = self._partitions.values()
        for messages in self._fills.poll():
            self._partitions[messages.tp].wait(messages)
        deliveries = self._joins.poll(partitions, self._fills)
        for partition in partitions:
            ready, timed_out = self._joins.ready(partition.waiting)
            if ready:
                partition.process(*partition.waiting.take(ready), self._keying, self._joins.market)
                partition.started().join_timeouts += timed_out
        self._fills.hold([partition.tp for partition in partitions if len(partition.waiting) >= BATCH])
        return deliveries

    def _check(self, deliveries: list[Delivery]) -> None:
        works = [partition.work for partition in self._partitions.values() if partition.work]
        if (works or deliveries) and time.monotonic() - self._inputs_checked > SAME_TOPIC_SECONDS:
            self._check_inputs()
        batches = [("fills", batch) for work in works for batch in work.batches]
        batches += [(delivery.kind, delivery.batch) for delivery in deliveries]
        for kind, faults in self._faults.items():
            faults.check(batch for its_kind, batch in batches if its_kind == kind)
        # An odd message may lack a column, but no window may be made from a stream that has never had it.
        if any(len(results.windows) for work in works for results in work.results):
            self._job.model.require_columns(set().union(*(p.checkpoint.columns for p in self._partitions.values())))

    def _check_inputs(self) -> None:
        check_inputs(self._job.client, self._job.topics)
        self._inputs_checked = time.monotonic()

    def _commit(self, deliveries: list[Delivery]) -> None:
        job, writer, rewind = self._job, self._writer, self._joins.rewind()
        changed = [partition for partition in self._partitions.values() if self._has_news(partition, rewind)]
        feed_offsets = {tp: at for feed in self._joins.feeds for tp, at in feed.written(job.model.id).items()}
        if changed or feed_offsets != self._feed_offsets:
            offsets = dict(feed_offsets)
            if any(partition.started().has_order_events for partition in changed):
                self._topics = with_message_topics(job.client, self._topics)
            writer.begin()
            for partition in changed:
                work = partition.started()
                outputs.write_results(writer, self._topics, partition.tp, work.results, work.batches)
                for rows in work.activity:
                    outputs.write_rows(writer, self._topics.output("activity", partition.tp), rows, "agent")
                offsets[partition.tp] = partition.save(writer, self._offset(partition), rewind)
            for delivery in deliveries:
                if delivery.fresh:
                    outputs.write_feed(writer, job.topics, delivery.tp, delivery.batch, delivery.placed)
            if self._keying:
                self._keying.write(writer)
            writer.commit(offsets, self._assignment)
            self._feed_offsets = feed_offsets
        for partition in changed:
            partition.report()
        for delivery in deliveries:
            self._report_delivery(delivery)

    def _has_news(self, partition: Partition, rewind: list[tuple[str, int, int]]) -> bool:
        checkpoint, age = partition.checkpoint, time.monotonic() - partition.saved
        stale = age == float("inf") or (age > REWIND_SECONDS and checkpoint.feeds != rewind)
        return stale or partition.work is not None or self._offset(partition) != checkpoint.offset

    def _offset(self, partition: Partition) -> int:
        return partition.waiting.first_offset if partition.waiting else self._fills.positions[partition.tp]

    def _report_progress(self, feeds_catching_up: bool) -> None:
        """Feeds count only where there are no fills, since they wait for a backlog of those."""
        streams = [self._fills] if self._partitions else [feed.stream for feed in self._joins.feeds]
        offsets = {tp: at for stream in streams for tp, at in stream.positions.items()}
        for tp, partition in self._partitions.items():
            offsets[tp] = self._offset(partition)
            if partition.waiting and feeds_catching_up:  # What it waits for is on its way.
                del offsets[tp]
        readable = {tp: end for stream in streams for tp, end in stream.ends.items()}

        def obstacle(tp: TopicPartition) -> str:
            if tp in self._partitions and self._partitions[tp].waiting:
                return "waits for quotes or books"
            if offsets[tp] < readable[tp]:
                return "has messages that do not arrive"
            return "is held up, most likely by a producer's open transaction"

        ends = {tp: max(end, self._high_watermarks.get(tp, 0)) for tp, end in readable.items()}
        self._job.progress.committed(offsets, ends, obstacle)

    def _report_delivery(self, delivery: Delivery) -> None:
        metrics, tally = self._job.metrics, self._job.tally
        metrics.observe_input(delivery.batch, delivery.kind)
        if delivery.fresh:
            tally.read(delivery.batch, delivery.kind)
            if delivery.placed:
                metrics.observe_neurons(delivery.placed, delivery.tp.partition)
                tally.skip(delivery.placed.skipped, delivery.kind)

    def _look_around(self) -> None:
        job, metrics = self._job, self._job.metrics
        self._fills.look()
        for tp, partition in self._partitions.items():
            metrics.set_lag(tp.partition, self._fills.ends[tp] - self._offset(partition))
        if self._keying:
            self._keying.read()
        if time.monotonic() - self._upkept > UPKEEP_SECONDS:
            self._check_inputs()
            if self._partitions:  # Changes written to a new state topic would have no snapshot before them.
                unchanged(job.client, state := f"{job.topics.name}.state", job.topics.ids[state])
            if not job.stops:
                self._high_watermarks = job.client.offsets(self._assignment.tps, "high_watermark")
            metrics.set_coverage(sum((_coverage(p.engine) for p in self._partitions.values()), Counter()))
            self._upkept = time.monotonic()


def _coverage(engine: Engine) -> Counter[str]:
    """Of the agents that traded in the last day of the data. Two agents with clocks far ahead do not move that day."""
    return engine.coverage(int(np.sort(engine.last_times())[-3:].min(initial=LATEST)) - DAY)
