"""The protocol on kafka-python."""

import logging
import ssl
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from operator import attrgetter, countOf
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, MemberToRemove, OffsetSpec
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.structs import OffsetAndMetadata
from kafka.structs import TopicPartition as ClientPartition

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

_FIELDS = Fields(attrgetter("key"), attrgetter("value"), attrgetter("offset"), attrgetter("timestamp"))
_CONSUMER = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
_LASTING = (
    errors.InconsistentGroupProtocolError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.KafkaConfigurationError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
)
_IS_DONE = attrgetter("is_done")
_SEND_CHUNK = 50_000
_NUL = "\0"  # confluent-kafka ends an offset's note with it, and reads past the end of one that lacks it.


class _LastFailure(logging.Handler):
    """The library logs why it cannot connect, and raises only a timeout. Its log is kept for that alone."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        causes = [argument for argument in record.args or () if isinstance(argument, Exception)]
        if causes:
            # A broker that has refused a login also hangs up on retries, or lets the last one time out.
            timed_out = isinstance(causes[0], errors.KafkaTimeoutError | errors.RequestTimedOutError)
            if not timed_out and not (self.cause and "disconnected" in str(causes[0])):
                self.cause = str(causes[0])


_last_failure = _LastFailure(logging.WARNING)
logging.getLogger("kafka").addHandler(_last_failure)
logging.getLogger("kafka").propagate = False


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        ((part, offset),) = error.args[0].items()
        raise protocol.expired(TopicPartition(*part), offset) from None
    except errors.KafkaError as error:
        text = f"Kafka: {error}"
        if "FencedInstanceId" in text:
            raise protocol.replaced() from None
        if "AuthorizationFailed" in text:
            raise protocol.DeniedError(text) from None
        raise (MonitorError if isinstance(error, _LASTING) else protocol.InterruptedKafkaError)(text) from None


def _open(kind: Callable[..., Any], **options: Any) -> Any:
    """A consumer, producer or admin client. One that fails to connect would leave its thread and sockets behind."""
    with ExitStack() as on_failure:

        def network(**settings: Any) -> Any:
            made = KafkaNetClient(**settings)
            on_failure.callback(tidy_up, 1, made.close)
            return made

        handle = kind(**options, kafka_client=network)
        on_failure.pop_all()
    return handle


class PythonClient(protocol.Client):
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings, self._timeout = settings, milliseconds(settings.timeout)
        self._admin: Any = None
        self.reconnect()

    def reconnect(self) -> None:
        settings = self.settings
        self._options = {
            "bootstrap_servers": settings.bootstrap_servers.replace(" ", "").split(","),
            "client_id": "monitor",
            "security_protocol": settings.security_protocol,
            "ssl_context": _tls(settings) if "SSL" in settings.security_protocol else None,
            "sasl_mechanism": settings.sasl_mechanism if "SASL" in settings.security_protocol else None,
            "sasl_plain_username": settings.username,
            "sasl_plain_password": protocol.password_of(settings),
            "bootstrap_timeout_ms": self._timeout,
            "reconnect_backoff_max_ms": 1000,
        }
        _last_failure.cause = ""
        try:
            admin = _open(KafkaAdminClient, **self._options, request_timeout_ms=self._timeout)
        except (errors.KafkaError, ValueError) as error:
            raise protocol.unreachable(settings, _last_failure.cause or str(error)) from None
        self.close()
        self._admin = admin

    @_translating()
    def describe(self, topic: str) -> TopicInfo:
        (described,) = self._admin.describe_topics([topic])
        if described["error_code"] not in (0, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(described["error_code"])(topic)
        topic_id, operations = described.get("topic_id") or "", described.get("authorized_operations") or ()
        return TopicInfo(len(described["partitions"]), topic_id.replace("-", ""), frozenset(operations))

    @_translating()
    def create_topic(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        replicas = self.settings.replication_factor or -1
        with suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics(
                {topic: {"num_partitions": partitions, "replication_factor": replicas, "configs": options}}
            )

    @_translating()
    def topic_option(self, topic: str, name: str) -> str:
        options = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
        if name not in options:  # The library drops the error code, so the cause is looked up.
            if "DESCRIBE_CONFIGS" in self.describe(topic).operations:
                raise protocol.InterruptedKafkaError(f"Kafka did not give the settings of topic {topic}")
            raise errors.TopicAuthorizationFailedError(topic)
        return str(options[name]["value"])

    @_translating()
    def offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        if isinstance(moment, datetime):
            spec = int(moment.timestamp() * 1000)
        else:
            spec = OffsetSpec.EARLIEST if moment == "earliest" else OffsetSpec.LATEST
        level = "read_uncommitted" if moment == "high_watermark" else "read_committed"
        answers = self._admin.list_partition_offsets({ClientPartition(*tp): spec for tp in tps}, level)
        return {TopicPartition(*part): answer.offset for part, answer in answers.items()}

    @_translating()
    def members(self, group: str) -> dict[str, str]:
        # A handle keeps the first coordinator that it finds, even when that broker is dead.
        with _open(KafkaAdminClient, **self._options, request_timeout_ms=self._timeout) as admin:
            members = admin.describe_groups([group])[group]["members"]
        return {member["group_instance_id"] or member["member_id"]: member["client_id"] for member in members}

    def reader(self) -> protocol.Reader:
        return _Reader(self._options)

    def group(self, name: str, member_id: str | None = None, label: str = "monitor") -> protocol.Group:
        session = milliseconds(self.settings.session_timeout)
        options = {
            "group_id": name,
            "group_instance_id": member_id,
            "client_id": label,
            "partition_assignment_strategy": [RangePartitionAssignor],
            "session_timeout_ms": session,
            "heartbeat_interval_ms": min(session // 4, 1000),
            "max_poll_interval_ms": max(session, 300_000),
        }
        return _Group(self._options, options, self._timeout)

    def writer(
        self, transactional_id: str | None = None, max_bytes: int = protocol.MAX_MESSAGE_BYTES
    ) -> protocol.Writer:
        return _Writer(self._options, transactional_id, max_bytes, self.settings)

    def close(self) -> None:
        if self._admin:
            tidy_up(1, self._admin.close)


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ca_file)
    if settings.certificate_file:
        context.load_cert_chain(settings.certificate_file, settings.key_file)
    return context


class _Reader:
    @_translating()
    def __init__(self, options: dict[str, Any]) -> None:
        self._consumer = _open(
            KafkaConsumer, **options, **_CONSUMER, fetch_max_wait_ms=250, max_partition_fetch_bytes=2**22
        )
        self.positions: dict[TopicPartition, int] = {}

    def add(self, offsets: Mapping[TopicPartition, int]) -> None:
        self.positions.update(offsets)
        self._consumer.assign([ClientPartition(*tp) for tp in {*self.positions, *self._consumer.assignment()}])
        for tp, offset in offsets.items():
            self._consumer.seek(ClientPartition(*tp), offset)
            self._consumer.resume(ClientPartition(*tp))

    def remove(self, tps: Collection[TopicPartition]) -> None:
        for tp in tps:
            del self.positions[tp]
            self._consumer.pause(ClientPartition(*tp))

    @_translating()
    def poll(self, limit: int, timeout: float) -> list[Messages]:
        found = by_partition(self._polls(limit, timeout))
        for tp, known in self.positions.items():  # The library's own position also steps over transaction markers.
            self.positions[tp] = self._consumer.position(ClientPartition(*tp), timeout_ms=0) or known
        return found

    def _polls(self, limit: int, timeout: float) -> Iterator[list[Messages]]:
        for taken in range(0, limit, MAX_POLL_RECORDS):
            polled = self._consumer.poll(0 if taken else timeout * 1000, min(MAX_POLL_RECORDS, limit - taken))
            yield [Messages.of(TopicPartition(*part), records, _FIELDS) for part, records in polled.items() if records]
            if sum(map(len, polled.values())) < MAX_POLL_RECORDS:
                return

    def close(self) -> None:
        tidy_up(1, self._consumer.close)


class _Group(ConsumerRebalanceListener):  # type: ignore[misc]
    @_translating()
    def __init__(self, connection: dict[str, Any], options: dict[str, Any], timeout_ms: int) -> None:
        self._consumer = _open(KafkaConsumer, **connection | options, **_CONSUMER)
        self._connection, self._timeout = connection, timeout_ms
        self._assignment: Assignment | None = None

    @_translating()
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

    @_translating()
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

    @_translating()
    def committed(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, Committed]:
        found = {p: self._consumer.committed(ClientPartition(*p), True, self._timeout) for p in tps}
        return {p: Committed(entry.offset, (entry.metadata or "").rstrip(_NUL)) for p, entry in found.items() if entry}

    def leave(self) -> None:
        def remove() -> None:
            with _open(KafkaAdminClient, **self._connection, request_timeout_ms=self._timeout) as admin:
                admin.remove_group_members(
                    member.group_id, [MemberToRemove(member.member_id, member.group_instance_id)]
                )

        member = self._consumer.group_metadata()
        self.close()
        if member.member_id and member.group_instance_id:  # A member with a fixed id does not leave by itself.
            tidy_up(self._timeout / 1000, remove)

    def close(self) -> None:
        tidy_up(2, lambda: self._consumer.close(autocommit=False, timeout_ms=1000))


class _Writer:
    @_translating()
    def __init__(
        self, options: dict[str, Any], transactional_id: str | None, max_bytes: int, settings: KafkaSettings
    ) -> None:
        self.room = max_bytes - protocol.FRAMING_BYTES
        # A transaction can be done again on a new connection. Other messages cannot, so they wait for longer.
        self._timeout = (settings.timeout if transactional_id else settings.transaction_timeout).total_seconds()
        self._producer = _open(
            KafkaProducer,
            **options,
            transactional_id=transactional_id,
            transaction_timeout_ms=milliseconds(settings.transaction_timeout),
            max_block_ms=milliseconds(settings.timeout),
            allow_auto_create_topics=False,
            metrics_enabled=False,
            batch_size=min(2**18, self.room),
            linger_ms=5,
            retry_backoff_ms=10,
        )
        self._failures: list[Exception] = []
        self._unflushed: list[Any] = []
        if transactional_id:
            try:
                self._producer.init_transactions()
            except errors.KafkaError:
                self.close()
                raise

    @_translating()
    def send(self, topic: str, keys: Values, values: Values, partition: int | None = None) -> None:
        for key, value in zip(keys, values, strict=True):
            self._unflushed.append(sent := self._producer.send(topic, value, key, partition=partition))
            sent.add_errback(self._failures.append)
            if len(self._unflushed) >= _SEND_CHUNK:  # The library's buffer has no limit.
                self.flush()

    @_translating()
    def flush(self) -> None:
        # The library can lose track of a partition's leader, and then waits for ever.
        within(self._timeout, self._producer.flush, lambda: countOf(map(_IS_DONE, self._unflushed), False))
        self._unflushed = []
        if self._failures:
            raise self._failures[0]

    @_translating()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translating()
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
