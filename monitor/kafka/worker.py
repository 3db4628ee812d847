"""`monitor run`: a member of a consumer group that serves whatever partitions it is given.

Any failure that may pass is met in one way: forget what was not committed, and take over from Kafka again.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Assignment, Committed, InterruptedKafkaError, ReplacedError, Writer
from monitor.kafka.job import Job
from monitor.kafka.messages import TopicPartition
from monitor.kafka.partition import Partition
from monitor.kafka.restore import restore
from monitor.kafka.session import Session
from monitor.kafka.state import note_of
from monitor.kafka.topics import check_partition_counts, patiently

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5


class Worker:
    def __init__(self, job: Job) -> None:
        self._job, self._label = job, f"monitor-{job.model.id}"
        self._partitions: dict[TopicPartition, Partition] = {}
        self._tps: frozenset[TopicPartition] = frozenset()
        self._complete = False

    def run(self) -> None:
        """Until it is told to stop or, with `job.stops`, until the group has committed them all."""
        job = self._job
        for kind in job.topics.inputs:
            job.metrics.expect(kind)
        if strangers := self._lasting(self._strangers, sessions=1):
            raise self._shared(strangers)
        while self._going():
            try:
                self._be_a_member()
            except ReplacedError:
                # After an outage a client can fence itself. Only a real successor keeps the id alive.
                job.health.set_ready(False, "fenced out of the consumer group")
                if self._lasting(lambda: {job.worker_id} & self._members().keys(), sessions=2):
                    raise

    def _be_a_member(self) -> None:
        job = self._job
        with closing(job.client.group(job.topics.name, job.worker_id, self._label)) as self._group:
            self._group.join([tps[0].topic for tps in job.topics.inputs.values()])
            while self._going():
                try:
                    with closing(job.client.writer(f"{job.topics.name}.{job.worker_id}")) as writer:
                        self._serve_assignments(writer)
                except InterruptedKafkaError as error:
                    log.warning("%s; going back to the last commit", error)
                    job.health.set_ready(False, "Kafka does not answer, or refused a commit")
                    job.metrics.count("interruptions")
                    self._pause()

    def _going(self) -> bool:
        self._job.health.beat()
        return not (self._complete or self._job.stop.requested)

    def _pause(self) -> None:
        """Hear from the group first: if another worker has this one's id, a new writer would only fence it."""
        deadline = time.monotonic() + RETRY_SECONDS
        while self._going() and time.monotonic() < deadline:
            with suppress(InterruptedKafkaError):
                self._group.poll()
            time.sleep(0.05)

    def _serve_assignments(self, writer: Writer) -> None:
        while self._going():
            if assignment := self._group.poll():
                self._serve(writer, assignment)
            else:
                self._job.health.set_ready(False, "waiting for the consumer group")

    def _serve(self, writer: Writer, assignment: Assignment) -> None:
        def wanted() -> bool:
            return self._going() and self._group.poll() is assignment

        job, interval = self._job, self._job.config.kafka.commit_interval.total_seconds()
        job.health.set_ready(False, "restoring state")
        check_partition_counts(job.client, job.topics)
        self._require_same_model()
        committed = self._group.committed(assignment.tps)
        self._release(assignment.tps, committed)
        fills = [tp for tp in job.topics.inputs.get("fills", ()) if tp in assignment.tps]
        missing = [tp for tp in fills if tp not in self._partitions]
        self._partitions |= restore(job, self._group, missing, committed, wanted)
        if not wanted():
            return
        with closing(Session(job, writer, assignment, self._partitions, committed)) as session:
            log.info("serving %s", ", ".join(map(str, sorted(assignment.tps))) or "no partition: standing by")
            job.health.set_ready(True)
            while wanted():
                began = time.monotonic()
                session.turn()
                if session.finished and self._all_at_end():
                    session.confirm()
                    self._complete = True
                else:
                    time.sleep(max(0.0, began + interval - time.monotonic()))

    def _release(self, kept: frozenset[TopicPartition], committed: dict[TopicPartition, Committed]) -> None:
        """An engine survives a rebalance if it holds exactly what was last committed."""
        for tp, partition in list(self._partitions.items()):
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

    def _all_at_end(self) -> bool:
        stops = self._job.stops or {}
        committed = self._group.committed(stops)
        return all(tp in committed and committed[tp].offset >= stop for tp, stop in stops.items())

    def _members(self) -> dict[str, str]:
        return patiently(lambda: self._job.client.members(self._job.topics.name))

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

    def _require_same_model(self) -> None:
        """If two models meet all the same (one had been paused, say), the one that wrote the state keeps it."""
        if strangers := self._strangers():
            notes = map(note_of, self._group.committed(self._job.topics.tps).values())
            if {note.model if note else "" for note in notes} != {self._job.model.id}:
                raise self._shared(strangers)

    def _shared(self, strangers: set[str]) -> MonitorError:
        return MonitorError(
            f"group {self._job.topics.name} is in use by {', '.join(sorted(strangers))}, but this worker has model "
            f"{self._job.model.id}: stop the other workers to change the model, or choose another --name"
        )
