"""The protocol on confluent-kafka (librdkafka)."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import compress, pairwise, repeat
from operator import not_
from typing import Any

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
)
from confluent_kafka import TopicPartition as ClientPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from monitor.errors import MonitorError
from monitor.kafka.clients import protocol
from monitor.kafka.clients.protocol import (
    Assignment,
    Committed,
    Moment,
    TopicInfo,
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
# Failures come back as exceptions and are reported once, so the library's own lines on standard error are dropped.
_UNHEARD = logging.Logger("librdkafka", logging.CRITICAL + 1)


def _translated(error: KafkaError) -> MonitorError:
    name = error.name()
    text = f"Kafka: {error.str().strip()} ({name.lstrip('_')})"
    if name == "FENCED_INSTANCE_ID" or "Static consumer fenced" in text:
        return protocol.replaced()
    if "AUTHORIZATION_FAILED" in name:
        return protocol.DeniedError(text)
    lasting = ("INVALID_ARG", "SESSION_TIMEOUT", "TRANSACTION_TIMEOUT", "REPLICATION_FACTOR", "POLICY")
    if any(word in name for word in (*lasting, "INCONSISTENT_GROUP_PROTOCOL", "TOPIC_EXCEPTION")):
        return MonitorError(text)
    return protocol.InterruptedKafkaError(text)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _translated(error.args[0]) from None


class ConfluentClient(protocol.Client):
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings, self._timeout = settings, settings.timeout.total_seconds()
        self._group_name = "monitor"  # A reader must name a group, though it joins none. Use one that ACLs allow.
        self.reconnect()

    @_translating()
    def reconnect(self) -> None:
        settings = self.settings
        options = {
            "bootstrap.servers": settings.bootstrap_servers,
            "client.id": "monitor",
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file,
            "sasl.mechanism": settings.sasl_mechanism if "SASL" in settings.security_protocol else None,
            "sasl.username": settings.username,
            "sasl.password": protocol.password_of(settings),
            "allow.auto.create.topics": False,
            "socket.nagle.disable": True,
            "retry.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "log_level": 0,
        }
        self._options: dict[str, Any] = {name: str(value) for name, value in options.items() if value is not None}
        self._options["logger"] = _UNHEARD
        errors: deque[KafkaError] = deque(maxlen=10)
        listening: dict[str, Any] = {"error_cb": errors.append}
        self._admin: Any = AdminClient(self._options | listening)
        try:
            self._admin.describe_cluster(request_timeout=self._timeout).result()
        except KafkaException:
            self._admin.poll(0)
            causes = [error.str() for error in errors if error.name() != "_ALL_BROKERS_DOWN"]
            raise protocol.unreachable(settings, causes[-1].split(" (after ")[0] if causes else "") from None

    @_translating()
    def describe(self, topic: str) -> TopicInfo:
        self._admin.poll(0)  # Or connection errors would pile up unread.
        answer = self._admin.describe_topics(
            TopicCollection([topic]), include_authorized_operations=True, request_timeout=self._timeout
        )[topic]
        if answer.exception() and answer.exception().args[0].name() == "UNKNOWN_TOPIC_OR_PART":
            return TopicInfo()
        found = answer.result()
        halves = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
        topic_id = b"".join(half.to_bytes(8, signed=True) for half in halves).hex() if any(halves) else ""
        return TopicInfo(len(found.partitions), topic_id, frozenset(o.name for o in found.authorized_operations or ()))

    @_translating()
    def create_topic(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        new = NewTopic(topic, partitions, self.settings.replication_factor or -1, config=dict(options))
        answer = self._admin.create_topics([new])[topic]
        if answer.exception() and answer.exception().args[0].name() != "TOPIC_ALREADY_EXISTS":
            answer.result()

    @_translating()
    def topic_option(self, topic: str, name: str) -> str:
        resource = ConfigResource("topic", topic)
        answer = self._admin.describe_configs([resource], request_timeout=self._timeout)[resource]
        return str(answer.result()[name].value)

    @_translating()
    def offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        try:
            return self._offsets(tps, moment) if tps else {}
        except KafkaException as error:
            # A handle never refreshes what it has cached of a partition's leader, so a new leader needs a new handle.
            self._admin = AdminClient(self._options)
            if "TIMED_OUT" in error.args[0].name():
                raise
            return self._offsets(tps, moment)

    def _offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        specs: Any = OffsetSpec
        if isinstance(moment, datetime):
            spec = specs.for_timestamp(int(moment.timestamp() * 1000))
        else:
            spec = specs.earliest() if moment == "earliest" else specs.latest()
        level = IsolationLevel.READ_UNCOMMITTED if moment == "high_watermark" else IsolationLevel.READ_COMMITTED
        asked = {ClientPartition(*tp): spec for tp in tps}
        answers = self._admin.list_offsets(asked, isolation_level=level, request_timeout=self._timeout)
        return {TopicPartition(key.topic, key.partition): answer.result().offset for key, answer in answers.items()}

    @_translating()
    def members(self, group: str) -> dict[str, str]:
        # An older handle may have cached a coordinator that has restarted since, and then never gets an answer.
        admin: Any = AdminClient(self._options)
        described = admin.describe_consumer_groups([group], request_timeout=self._timeout)[group].result()
        return {member.group_instance_id or member.member_id: member.client_id for member in described.members}

    def reader(self) -> protocol.Reader:
        return _Reader(self._options | {"group.id": self._group_name})

    def group(self, name: str, member_id: str | None = None, label: str = "monitor") -> protocol.Group:
        self._group_name = name
        session = milliseconds(self.settings.session_timeout)
        options = {
            "group.id": name,
            "client.id": label,
            "partition.assignment.strategy": "range",
            "session.timeout.ms": session,
            "heartbeat.interval.ms": min(session // 4, 1000),
            "max.poll.interval.ms": max(session, 300_000),
        }
        return _Group(self._options | options | ({"group.instance.id": member_id} if member_id else {}), self._timeout)

    def writer(
        self, transactional_id: str | None = None, max_bytes: int = protocol.MAX_MESSAGE_BYTES
    ) -> protocol.Writer:
        return _Writer(self._options, transactional_id, max_bytes, self.settings)

    def close(self) -> None:
        del self._admin


class _Reader:
    def __init__(self, options: dict[str, Any]) -> None:
        tuning = {
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "queued.min.messages": 200_000,
            "queued.max.messages.kbytes": 64_000,
        }
        self._consumer: Any = Consumer(options | _CONSUMER | tuning)
        self.positions: dict[TopicPartition, int] = {}

    @_translating()
    def add(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._consumer.incremental_assign([ClientPartition(*tp, offset) for tp, offset in offsets.items()])
        self.positions.update(offsets)

    @_translating()
    def remove(self, tps: Collection[TopicPartition]) -> None:
        self._consumer.incremental_unassign([ClientPartition(*tp) for tp in tps])
        for tp in tps:
            del self.positions[tp]

    @_translating()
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
        return [Messages.of(TopicPartition(run[0].topic(), run[0].partition()), run, _FIELDS) for run in runs]

    def close(self) -> None:
        tidy_up(1, self._consumer.close)


class _Group:
    @_translating()
    def __init__(self, options: dict[str, Any], timeout: float) -> None:
        self._consumer: Any = Consumer(options | _CONSUMER)
        self._timeout = timeout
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

    @_translating()
    def poll(self) -> Assignment | None:
        event = self._consumer.poll(0 if self._assignment else 0.05)
        if event is not None and event.error():
            raise KafkaException(event.error())
        return self._assignment

    def outsider(self) -> Assignment:
        return Assignment(frozenset(), self._consumer.consumer_group_metadata())

    @_translating()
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


class _Writer:
    @_translating()
    def __init__(
        self, options: dict[str, Any], transactional_id: str | None, max_bytes: int, settings: KafkaSettings
    ) -> None:
        self._timeout, self.room = settings.transaction_timeout.total_seconds(), max_bytes - protocol.FRAMING_BYTES
        self._answer_timeout = settings.timeout.total_seconds()
        self._failures: list[KafkaError] = []
        failures = self._failures

        def keep_first(error: KafkaError, _: object) -> None:
            if not failures:  # The later ones say only that the queue was purged.
                failures.append(error)

        options = options | {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 4 * _SEND_CHUNK,
            "queue.buffering.max.kbytes": 2**31 - 1,
            "message.timeout.ms": milliseconds(settings.transaction_timeout),
            "delivery.report.only.error": True,
            "on_delivery": keep_first,
            "message.max.bytes": max_bytes,
            "batch.size": self.room,
        }
        if transactional_id:
            options |= {"transactional.id": transactional_id, "transaction.timeout.ms": options["message.timeout.ms"]}
        self._producer: Any = Producer(options)
        if transactional_id:
            self._producer.init_transactions(self._answer_timeout)

    @_translating()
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

    @_translating()
    def flush(self) -> None:
        self._producer.flush()
        if self._failures:
            raise KafkaException(self._failures[0])

    @_translating()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translating()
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
