"""One partition of fills: its engine, what waits for a join, and what is still to be committed."""

import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from monitor.books.market import Market
from monitor.engine import Engine, Output
from monitor.events import Batch
from monitor.kafka import outputs, state
from monitor.kafka.clients.protocol import Committed, Writer
from monitor.kafka.job import Job
from monitor.kafka.keying import Keying
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.waiting import Waiting
from monitor.replay.feeds import model_columns
from monitor.texts import hashes_of, with_hashes


@dataclass
class Work:
    """What a partition has done since its last commit."""

    batches: list[Batch] = field(default_factory=list)
    results: list[Output] = field(default_factory=list)
    activity: list[pl.DataFrame] = field(default_factory=list)
    timestamps: list[float] = field(default_factory=list)  # Kafka's, of some of the messages
    join_timeouts: int = 0
    sent: Committed | None = None  # what the group holds if this work's commit has landed

    @property
    def has_order_events(self) -> bool:
        return bool(self.activity) or any(
            result.counts["messages"] or len(result.message_windows) for result in self.results
        )


class Partition:
    """While `work` is not None the engine is ahead of Kafka, and worthless unless the commit succeeds."""

    def __init__(self, job: Job, tp: TopicPartition, engine: Engine, checkpoint: state.Checkpoint) -> None:
        self.tp, self.engine, self.checkpoint = tp, engine, checkpoint
        self._job, self._decoder = job, job.decoder("fills")
        self._needs_snapshot = not checkpoint.serial or checkpoint.model != job.model.id
        self.work: Work | None = None
        self.resume()

    def resume(self) -> None:
        """Start from the checkpoint, with a commit that pins the offset and names the model."""
        self.waiting, self.finished, self.saved = Waiting(), False, -float("inf")
        self._marks = deque([(time.monotonic(), self.engine.mark())])

    def started(self) -> Work:
        self.work = self.work or Work()
        return self.work

    def wait(self, messages: Messages) -> None:
        self.waiting.add(messages, self._decoder.decode(messages), time.monotonic())

    def process(self, messages: Messages, batch: Batch | None, keying: Keying | None, market: Market | None) -> None:
        """`batch` is what the messages decode to, if that is known."""
        work, now = self.started(), time.monotonic()
        batch = self._decoder.decode(messages) if batch is None else batch
        work.batches.append(batch)
        work.timestamps += messages.timestamps[:: 1 + len(messages) // 16].tolist()
        if not len(batch.events):
            return
        fills: pl.DataFrame = batch.events if market is None else market.join(batch.events)
        self.checkpoint.columns |= model_columns(fills)
        fills = with_hashes(fills, ["agent"])
        if keying:
            keying.note(self.tp.partition, fills["agent"], hashes_of(fills, "agent"))
        work.results.append(self.engine.process(fills))
        self._marks.append((now, self.engine.mark()))

    def flush_due(self, moment: float) -> bool:
        return bool(self._marks) and self._marks[0][0] <= moment - self._job.config.kafka.quiet_time.total_seconds()

    def flush_quiet(self, current: float) -> None:
        """`current`: all that the broker held at that moment has been read, so an agent's silence is its own."""
        if not self.flush_due(current) or (self.waiting and self.waiting.first_time <= self.waiting.passed):
            return
        while self.flush_due(current):
            _, mark = self._marks.popleft()
        self.started().results.append(self.engine.flush(quiet_since=mark))

    def finish(self) -> None:
        self.started().results.append(self.engine.flush())
        self.report_activity()
        self.finished = True

    def report_activity(self) -> None:
        if len(rows := self.engine.activity()):
            self.started().activity.append(rows)

    def save(self, writer: Writer, offset: int, feeds: list[tuple[str, int, int]]) -> Committed:
        checkpoint, tp = self.checkpoint, self._job.topics.output("state", self.tp)
        checkpoint.offset, checkpoint.feeds, checkpoint.model = offset, feeds, self._job.model.id
        checkpoint.topic_ids = {topic: self._job.topics.ids[topic] for topic in self._job.topics.input_names.values()}
        if self._needs_snapshot or checkpoint.snapshot_due:
            end = self._job.client.offsets([tp], "high_watermark")[tp]
            state.write_snapshot(writer, tp, checkpoint, self.engine, end)
        elif self.started().results or self.started().activity:
            state.write_changes(writer, tp, checkpoint, self.engine)
        state.write_checkpoint(writer, tp, checkpoint)
        self._needs_snapshot, self.saved = False, time.monotonic()
        self.started().sent = checkpoint.committed
        return checkpoint.committed

    def report(self) -> None:
        """The work is committed: announce its alerts, and count it."""
        work, self.work = self.started(), None
        metrics, tally = self._job.metrics, self._job.tally
        for batch in work.batches:
            metrics.observe_input(batch, "fills")
            metrics.count_fills(self.tp.partition, len(batch.events))
            tally.read(batch)
        for results in work.results:
            outputs.announce(results.alerts)
            metrics.observe_results(results, self.tp.partition)
            tally.counts += results.counts
        if work.timestamps:
            metrics.observe_latency(time.time() - np.array(work.timestamps))
        if len(self._job.topics.inputs) > 1:
            metrics.count("join_timeouts", work.join_timeouts)
            tally.counts["join_timeouts"] += work.join_timeouts
