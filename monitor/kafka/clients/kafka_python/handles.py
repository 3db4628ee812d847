"""Group membership and writing on kafka-python."""

from collections.abc import Collection, Mapping
from functools import partial
from operator import attrgetter, countOf
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.structs import OffsetAndMetadata
from kafka.structs import TopicPartition as ClientPartition

from monitor.kafka.clients import protocol
from monitor.kafka.clients.kafka_python.connection import CONSUMER, Connection, translating
from monitor.kafka.clients.protocol import (
    Assignment,
    Committed,
    Values,
    milliseconds,
    tidy_up,
    within,
)
from monitor.kafka.messages import TopicPartition
from monitor.settings.kafka import KafkaSettings

_IS_DONE = attrgetter("is_done")
_SEND_CHUNK = 50_000
_NUL = "\0"  # confluent-kafka ends an offset's note with it, and reads past the end of one that lacks it.


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    @translating()
    def __init__(
        self, connection: Connection, name: str, member_id: str | None, label: str, settings: KafkaSettings
    ) -> None:
        session = milliseconds(settings.session_timeout)
        needed = {
            "group_id": name,
            "group_instance_id": member_id,
            "client_id": label,
            "partition_assignment_strategy": [RangePartitionAssignor],
            "session_timeout_ms": session,
        }
        tuning = {"heartbeat_interval_ms": min(session // 4, 1000), "max_poll_interval_ms": max(session, 300_000)}
        self._consumer = connection.open(KafkaConsumer, CONSUMER | needed, tuning)
        self._connection, self._timeout = connection, milliseconds(settings.timeout)
        self._assignment: Assignment | None = None

    @translating()
    def join(self, topics: list[str]) -> None:
        for topic in topics:  # A leader without metadata would assign nothing.
            within(self._timeout / 1000, partial(self._consumer.partitions_for_topic, topic))
        self._consumer.subscribe(topics, listener=self)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        for part in assigned:
            self._consumer.pause(part)
            self._consumer.seek(part, 0)
        self._assignment = Assignment(
            frozenset(TopicPartition(*part) for part in assigned), self._consumer.group_metadata()
        )

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._assignment = None

    @translating()
    def poll(self) -> Assignment | None:
        if self._assignment:
            self._consumer.poll(0)
        # When it is fenced, the library only stops its heartbeats, and has no public way to tell.
        coordinator = self._consumer._coordinator
        if self._assignment and not coordinator._heartbeat_enabled and coordinator.stable():
            raise protocol.replaced()
        if not self._assignment:  # The library drops a join that completes between two polls, so wait inside one.
            self._consumer.poll(250)
        return self._assignment

    def outsider(self) -> Assignment:
        return Assignment(frozenset(), self._consumer.group_metadata())

    @translating()
    def committed(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, Committed]:
        found = {p: self._consumer.committed(ClientPartition(*p), True, self._timeout) for p in tps}
        return {p: Committed(entry.offset, (entry.metadata or "").rstrip(_NUL)) for p, entry in found.items() if entry}

    def leave(self) -> None:
        def remove() -> None:
            with self._connection.admin() as admin:
                admin.remove_group_members(
                    member.group_id, [MemberToRemove(member.member_id, member.group_instance_id)]
                )

        member = self._consumer.group_metadata()
        self.close()
        if member.member_id and member.group_instance_id:  # A member with a fixed id does not leave by itself.
            tidy_up(self._timeout / 1000, remove)

    def close(self) -> None:
        tidy_up(2, lambda: self._consumer.close(autocommit=False, timeout_ms=1000))


class Writer:
    @translating()
    def __init__(
        self, connection: Connection, transactional_id: str | None, max_bytes: int, settings: KafkaSettings
    ) -> None:
        self.room = max_bytes - protocol.FRAMING_BYTES
        # A transaction can be done again on a new connection. Other messages cannot, so they wait for longer.
        self._timeout = (settings.timeout if transactional_id else settings.transaction_timeout).total_seconds()
        needed = {
            "enable_idempotence": True,  # Unless asked for, it is dropped when another option conflicts with it.
            "transactional_id": transactional_id,
            "transaction_timeout_ms": milliseconds(settings.transaction_timeout),
            "allow_auto_create_topics": False,
            "batch_size": min(connection.theirs.get("batch_size", 2**18), self.room),
            "max_request_size": protocol.MAX_MESSAGE_BYTES,  # Event Hubs hangs up on the default.
        }
        tuning = {
            "max_block_ms": milliseconds(settings.timeout),
            "metrics_enabled": False,
            "linger_ms": 5,
            "retry_backoff_ms": 10,
        }
        self._producer = connection.open(KafkaProducer, needed, tuning)
        self._failures: list[Exception] = []
        self._unflushed: list[Any] = []
        if transactional_id:
            try:
                self._producer.init_transactions()
            except errors.KafkaError:
                self.close()
                raise

    @translating()
    def send(self, topic: str, keys: Values, values: Values, partition: int | None = None) -> None:
        for key, value in zip(keys, values, strict=True):
            self._unflushed.append(sent := self._producer.send(topic, value, key, partition=partition))
            sent.add_errback(self._failures.append)
            if len(self._unflushed) >= _SEND_CHUNK:  # The library's buffer has no limit.
                self.flush()

    @translating()
    def flush(self) -> None:
        # The library can lose track of a partition's leader, and then waits for ever.
        within(self._timeout, self._producer.flush, lambda: countOf(map(_IS_DONE, self._unflushed), False))
        self._unflushed = []
        if self._failures:
            raise self._failures[0]

    @translating()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @translating()
    def commit(self, offsets: Mapping[TopicPartition, Committed], assignment: Assignment) -> None:
        parts = {ClientPartition(*tp): OffsetAndMetadata(at, note + _NUL, -1) for tp, (at, note) in offsets.items()}

        self.flush()
        # These two wait without a limit, and for ever if the library has lost track of a coordinator.
        within(self._timeout, lambda: self._producer.send_offsets_to_transaction(parts, assignment.proof))
        within(self._timeout, self._producer.commit_transaction)

    def close(self) -> None:
        def close_when_empty() -> None:
            self._producer.flush()  # With records waiting, `close` would raise and leave the sender running.
            self._producer.close(0)

        tidy_up(1, self._producer.abort_transaction)
        tidy_up(1, close_when_empty)
