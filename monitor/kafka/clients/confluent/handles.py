"""Reading, group membership and writing on confluent-kafka."""

import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import compress, pairwise, repeat
from operator import not_
from typing import Any

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
)
from confluent_kafka import TopicPartition as ClientPartition

from monitor.kafka.clients import protocol
from monitor.kafka.clients.confluent.connection import Connection, translating
from monitor.kafka.clients.protocol import (
    Assignment,
    Committed,
    Values,
    milliseconds,
    tidy_up,
    within,
)
from monitor.kafka.messages import MAX_POLL_RECORDS, Fields, Messages, TopicPartition, by_partition
from monitor.settings.kafka import KafkaSettings

_FIELDS = Fields(Message.key, Message.value, Message.offset, lambda message: message.timestamp()[1])
_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
}
_SEND_CHUNK = 50_000


class Reader:
    def __init__(self, connection: Connection, group: str, schema_headers: bool) -> None:
        tuning = {
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "queued.min.messages": 200_000,
            "queued.max.messages.kbytes": 64_000,
        }
        self._consumer = connection.open(
            Consumer, _CONSUMER | {"group.id": group, "enable.partition.eof": True}, tuning
        )
        self._fields = _FIELDS._replace(headers=Message.headers) if schema_headers else _FIELDS
        self.positions: dict[TopicPartition, int] = {}

    @translating()
    def add(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._consumer.incremental_assign([ClientPartition(*tp, offset) for tp, offset in offsets.items()])
        self.positions.update(offsets)

    @translating()
    def remove(self, tps: Collection[TopicPartition]) -> None:
        self._consumer.incremental_unassign([ClientPartition(*tp) for tp in tps])
        for tp in tps:
            del self.positions[tp]

    @translating()
    def poll(self, limit: int, timeout: float) -> list[Messages]:
        found = by_partition(self._runs(self._without_events(polled)) for polled in self._polls(limit, timeout))
        for messages in found:
            self._advance(messages.tp, messages.offset(-1) + 1)
        # The library's own position also steps over transaction markers.
        for part in self._consumer.position([ClientPartition(*messages.tp) for messages in found]):
            self._advance(TopicPartition(part.topic, part.partition), part.offset)
        return found

    def _polls(self, limit: int, timeout: float) -> Iterator[list[Any]]:
        if first := self._consumer.consume(1, timeout):
            yield first
            for taken in range(1, limit, MAX_POLL_RECORDS):
                yield (records := self._consumer.consume(min(MAX_POLL_RECORDS, limit - taken), 0))
                if len(records) < MAX_POLL_RECORDS:
                    return

    def _without_events(self, records: list[Any]) -> list[Any]:
        if not any(map(Message.error, records)):
            return records
        errors = list(map(Message.error, records))
        for event in compress(records, errors):
            self._note(event)
        return list(compress(records, map(not_, errors)))

    def _note(self, event: Any) -> None:
        tp, error = TopicPartition(event.topic(), event.partition()), event.error()
        if error.name() == "_PARTITION_EOF":
            self._advance(tp, event.offset())
        elif error.name() == "_AUTO_OFFSET_RESET":
            raise protocol.expired(tp, self.positions[tp])
        elif error.name() != "GROUP_AUTHORIZATION_FAILED":
            raise KafkaException(error)

    def _advance(self, tp: TopicPartition, offset: int) -> None:
        self.positions[tp] = max(self.positions[tp], offset)

    def _runs(self, records: list[Any]) -> list[Messages]:
        """Messages come in long runs of one partition, so Python runs once a run."""
        if not records:
            return []
        marks = np.fromiter(map(Message.partition, records), np.int64, len(records))
        if len({tp.topic for tp in self.positions}) > 1:
            marks ^= np.fromiter(map(hash, map(Message.topic, records)), np.int64, len(records))
        starts = [0, *(np.flatnonzero(marks[1:] != marks[:-1]) + 1).tolist(), len(records)]
        runs = (records[start:end] for start, end in pairwise(starts))
        return [Messages.of(TopicPartition(run[0].topic(), run[0].partition()), run, self._fields) for run in runs]

    def close(self) -> None:
        tidy_up(1, self._consumer.close)


class Group:
    def __init__(
        self, connection: Connection, name: str, member_id: str | None, label: str, settings: KafkaSettings
    ) -> None:
        session = milliseconds(settings.session_timeout)
        needed = {
            "group.id": name,
            "client.id": label,
            "partition.assignment.strategy": "range",
            "session.timeout.ms": session,
            **({"group.instance.id": member_id} if member_id else {}),
        }
        tuning = {"heartbeat.interval.ms": min(session // 4, 1000), "max.poll.interval.ms": max(session, 300_000)}
        self._consumer = connection.open(Consumer, _CONSUMER | needed, tuning)
        self._timeout = settings.timeout.total_seconds()
        self._assignment: Assignment | None = None

    def join(self, topics: list[str]) -> None:
        self._consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)

    def _assigned(self, consumer: Any, parts: list[ClientPartition]) -> None:
        tps = frozenset(TopicPartition(part.topic, part.partition) for part in parts)
        self._assignment = Assignment(tps, consumer.consumer_group_metadata())
        consumer.assign([ClientPartition(*tp, OFFSET_END) for tp in tps])
        consumer.pause(parts)

    def _revoked(self, *_: object) -> None:
        self._assignment = None

    @translating()
    def poll(self) -> Assignment | None:
        event = self._consumer.poll(0 if self._assignment else 0.05)
        if event is not None and event.error():
            raise KafkaException(event.error())
        return self._assignment

    def outsider(self) -> Assignment:
        return Assignment(frozenset(), self._consumer.consumer_group_metadata())

    @translating()
    def committed(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, Committed]:
        parts = self._consumer.committed([ClientPartition(*tp) for tp in tps], self._timeout) if tps else []
        for part in parts:
            if part.error:
                raise KafkaException(part.error)
        return {
            TopicPartition(p.topic, p.partition): Committed(p.offset, p.metadata or "") for p in parts if p.offset >= 0
        }

    def leave(self) -> None:
        def unsubscribe() -> None:
            self._consumer.unsubscribe()
            while self._consumer.memberid() and time.monotonic() < deadline:
                self._consumer.poll(0.02)

        deadline = time.monotonic() + self._timeout
        tidy_up(self._timeout + 1, unsubscribe)

    def close(self) -> None:
        tidy_up(1, self._consumer.close)


class Writer:
    @translating()
    def __init__(
        self, connection: Connection, transactional_id: str | None, max_bytes: int, settings: KafkaSettings
    ) -> None:
        self._timeout, self.room = settings.transaction_timeout.total_seconds(), max_bytes - protocol.FRAMING_BYTES
        self._answer_timeout = settings.timeout.total_seconds()
        self._failures: list[KafkaError] = []
        failures = self._failures

        def keep_first(error: KafkaError, _: object) -> None:
            if not failures:  # The later ones say only that the queue was purged.
                failures.append(error)

        needed = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 4 * _SEND_CHUNK,
            "queue.buffering.max.kbytes": 2**31 - 1,
            "message.timeout.ms": milliseconds(settings.transaction_timeout),
            "delivery.report.only.error": True,
            "on_delivery": keep_first,
            "message.max.bytes": max_bytes,
        }
        if transactional_id:
            needed |= {"transactional.id": transactional_id, "transaction.timeout.ms": needed["message.timeout.ms"]}
        self._producer = connection.open(Producer, needed, {"batch.size": self.room})
        if transactional_id:
            self._producer.init_transactions(self._answer_timeout)

    @translating()
    def send(self, topic: str, keys: Values, values: Values, partition: int | None = None) -> None:
        partitions = repeat(-1 if partition is None else partition)
        for start in range(0, len(values), _SEND_CHUNK):
            while len(self._producer) > 2 * _SEND_CHUNK:
                self._producer.poll(0.005)
            part = slice(start, start + _SEND_CHUNK)
            deque(map(self._producer.produce, repeat(topic), values[part], keys[part], partitions), maxlen=0)
        self._producer.poll(0)
        if self._failures:
            raise KafkaException(self._failures[0])

    @translating()
    def flush(self) -> None:
        self._producer.flush()
        if self._failures:
            raise KafkaException(self._failures[0])

    @translating()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @translating()
    def commit(self, offsets: Mapping[TopicPartition, Committed], assignment: Assignment) -> None:
        parts = [ClientPartition(*tp, offset, note) for tp, (offset, note) in offsets.items()]
        producer = self._producer

        def commit() -> None:
            producer.send_offsets_to_transaction(parts, assignment.proof, self._timeout)
            producer.commit_transaction(self._timeout)

        # The first call ignores its timeout, and waits for ever if the coordinator that it has cached is dead.
        within(self._answer_timeout, commit, lambda: len(producer))

    def close(self) -> None:
        producer = self._producer
        del self._producer
        tidy_up(2, lambda: producer.abort_transaction(1))
        tidy_up(1, lambda: producer.purge(blocking=False))
        tidy_up(1, lambda: producer.poll(0))
