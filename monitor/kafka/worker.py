"""`monitor run`: a member of a consumer group that serves whatever partitions it is given.

Any failure that may pass is met in one way: forget what was not committed, connect anew, and take over from
Kafka again. Both clients cache which broker has which job, and may never find out that it has died.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from monitor.errors import MonitorError, OutageError
from monitor.kafka.clients.protocol import Assignment, Committed, Group, InterruptedKafkaError, ReplacedError, Writer
from monitor.kafka.job import Job
from monitor.kafka.messages import TopicPartition
from monitor.kafka.partition import Partition
from monitor.kafka.restore import restore
from monitor.kafka.session import Session
from monitor.kafka.state import note_of
from monitor.kafka.topics import check_inputs, existing, message_limit, patiently, prepare

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
# A refused commit is ordinary in a rebalance, so the connection to the group is kept after fewer failures than this.
FAILURES_TO_REJOIN = 2


class Worker:
    def __init__(self, job: Job) -> None:
        self._job, self._label = job, f"monitor-{job.model.id}"
        self._partitions: dict[TopicPartition, Partition] = {}
        self._tps: frozenset[TopicPartition] = frozenset()
        self._group: Group | None = None
        self._failures = 0  # since it joined, or last began to serve
        self._complete = False

    def run(self) -> None:
        """Until it is told to stop or, with `job.stops`, until the group has committed them all."""
        health, metrics = self._job.health, self._job.metrics
        health.beat()
        for kind in self._job.topics.inputs:
            metrics.expect(kind)
        if strangers := self._lasting(lambda: patiently(self._strangers), sessions=1):
            raise self._shared(strangers)
        try:
            while self._going():
                try:
                    self._be_a_member()
                except OutageError as error:
                    log.warning("%s; going back to the last commit", error)
                    health.failed(str(error))
                    metrics.count("interruptions")
                    self._failures += 1
        finally:
            self._drop_group(leave=True)

    def _be_a_member(self) -> None:
        try:
            if self._failures:
                self._pause()
                self._reconnect()
            job, group = self._job, self._group or self._join()
            limit = message_limit(job.client, job.topics.written)
            with closing(job.client.writer(f"{job.topics.name}.{job.worker_id}", limit)) as writer:
                while assignment := self._assignment(group):
                    self._serve(group, writer, assignment)
        except ReplacedError:
            self._job.health.set_ready(False, "fenced out of the consumer group")
            self._drop_group()
            # After an outage a client can fence itself. Only a real successor keeps the id alive.
            if self._lasting(lambda: {self._job.worker_id} & self._members().keys(), sessions=2):
                raise

    def _going(self) -> bool:
        return not (self._complete or self._job.stop.requested)

    def _pause(self) -> None:
        """Hear from the group first: if another worker has this one's id, a new writer would only fence it."""
        deadline = time.monotonic() + RETRY_SECONDS
        while self._going() and time.monotonic() < deadline:
            with suppress(InterruptedKafkaError):
                if self._group:
                    self._group.poll()
            time.sleep(0.05)

    def _reconnect(self) -> None:
        job, inputs = self._job, self._job.topics.input_names
        job.client.reconnect()
        for topic in inputs.values():
            existing(job.client, topic)
        topics = prepare(job.client, job.topics.name, inputs)
        if topics != job.topics:  # Offsets and engines may belong to a topic that is gone.
            stops = job.client.offsets(topics.tps, "end") if job.stops else None
            self._job, self._partitions = replace(job, topics=topics, stops=stops), {}
        if topics != job.topics or self._failures >= FAILURES_TO_REJOIN:
            self._drop_group()

    def _join(self) -> Group:
        job = self._job
        self._group = job.client.group(job.topics.name, job.worker_id, self._label)
        self._failures = FAILURES_TO_REJOIN  # If `join` fails, this connection is of no use.
        self._group.join(list(job.topics.input_names.values()))
        self._failures = 0
        return self._group

    def _drop_group(self, leave: bool = False) -> None:
        if self._group:
            if leave:
                self._group.leave()
            self._group.close()
        self._group = None

    def _assignment(self, group: Group) -> Assignment | None:
        """None if the worker is to stop. A rebalance may wait a session timeout for a dead member."""
        settings = self._job.config.kafka
        patience = (settings.session_timeout + settings.timeout).total_seconds()
        deadline = time.monotonic() + patience
        while self._going():
            if assignment := group.poll():
                return assignment
            self._job.health.set_ready(False, "waiting for the consumer group")
            if time.monotonic() > deadline:
                self._drop_group()
                raise InterruptedKafkaError(f"Kafka: the consumer group gave no assignment within {patience:g} s")
        return None

    def _serve(self, group: Group, writer: Writer, assignment: Assignment) -> None:
        def wanted() -> bool:
            return self._going() and group.poll() is assignment

        job, interval = self._job, self._job.config.kafka.commit_interval.total_seconds()
        job.health.set_ready(False, "restoring state")
        check_inputs(job.client, job.topics)
        self._require_same_model(group)
        committed = group.committed(assignment.tps)
        self._release(assignment.tps, committed)
        fills = [tp for tp in job.topics.inputs.get("fills", ()) if tp in assignment.tps]
        missing = [tp for tp in fills if tp not in self._partitions]
        self._partitions |= restore(job, group, missing, committed, wanted)
        if not wanted():
            return
        with closing(Session(job, writer, assignment, self._partitions, committed)) as session:
            log.info("serving %s", ", ".join(map(str, sorted(assignment.tps))) or "no partition: standing by")
            job.health.set_ready(True)
            self._failures = 0
            while wanted():
                began = time.monotonic()
                session.turn()
                if session.finished and self._all_at_end(group):
                    session.confirm()
                    self._complete = True
                else:
                    time.sleep(max(0.0, began + interval - time.monotonic()))

    def _release(self, kept: frozenset[TopicPartition], committed: dict[TopicPartition, Committed]) -> None:
        """An engine survives a rebalance if it holds exactly what was last committed."""
        for tp, partition in list(self._partitions.items()):
            if partition.work and tp in committed and partition.work.sent == committed[tp]:
                partition.report()  # Its commit landed, although no answer came.
            if partition.work is None and committed.get(tp) == partition.checkpoint.committed:
                partition.resume()
            else:
                del self._partitions[tp]
        inputs, metrics = self._job.topics.inputs, self._job.metrics
        for tp in self._tps - kept:
            if tp in inputs.get("fills", ()):
                metrics.drop_partition(tp.partition)
            elif tp in inputs.get("books", ()):
                metrics.drop_book_partition(tp.partition)
        self._tps = kept

    def _all_at_end(self, group: Group) -> bool:
        stops = self._job.stops or {}
        committed = group.committed(stops)
        return all(tp in committed and committed[tp].offset >= stop for tp, stop in stops.items())

    def _members(self) -> dict[str, str]:
        return self._job.client.members(self._job.topics.name)

    def _strangers(self) -> set[str]:
        """The labels of members that run another model. A member that takes over an id inherits its label."""
        return set(self._members().values()) - {self._label}

    def _lasting(self, find: Callable[[], set[str]], sessions: int) -> set[str]:
        """What `find` still finds after so many session timeouts: a dead worker stays a member for one."""
        deadline = time.monotonic() + sessions * self._job.config.kafka.session_timeout.total_seconds() + 2
        while self._going() and (found := find()):
            if time.monotonic() > deadline:
                return found
            time.sleep(0.25)
        return set()

    def _require_same_model(self, group: Group) -> None:
        """If two models meet all the same (one had been paused, say), the one that wrote the state keeps it."""
        if strangers := self._strangers():
            notes = map(note_of, group.committed(self._job.topics.tps).values())
            if {note.model if note else "" for note in notes} != {self._job.model.id}:
                raise self._shared(strangers)

    def _shared(self, strangers: set[str]) -> MonitorError:
        return MonitorError(
            f"group {self._job.topics.name} is in use by {', '.join(sorted(strangers))}, but this worker has model "
            f"{self._job.model.id}: stop the other workers to change the model, or choose another --name"
        )
