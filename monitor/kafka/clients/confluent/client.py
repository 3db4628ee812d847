"""Questions to the cluster, and the making of its readers, groups and writers."""

from collections import deque
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as ClientPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from monitor.kafka.clients import protocol
from monitor.kafka.clients.confluent.connection import Connection, translating
from monitor.kafka.clients.confluent.handles import Group, Reader, Writer
from monitor.kafka.clients.protocol import (
    Moment,
    TopicInfo,
)
from monitor.kafka.messages import TopicPartition
from monitor.settings.kafka import KafkaSettings


class ConfluentClient(protocol.Client):
    def __init__(self, settings: KafkaSettings, schema_headers: bool) -> None:
        self.settings, self._timeout = settings, settings.timeout.total_seconds()
        self._group_name = "monitor"  # A reader must name a group, though it joins none. Use one that ACLs allow.
        self._schema_headers = schema_headers
        self.reconnect()

    @translating()
    def reconnect(self) -> None:
        self._connection = Connection(self.settings)
        errors: deque[KafkaError] = deque(maxlen=10)
        self._admin = self._connection.open(AdminClient, {"error_cb": errors.append})
        try:
            self._brokers()
        except KafkaException:
            self._admin.poll(0)
            causes = [error.str() for error in errors if error.name() != "_ALL_BROKERS_DOWN"]
            cause = self._connection.login.blanked(causes[-1].split(" (after ")[0]) if causes else ""
            raise protocol.unreachable(self.settings, cause) from None

    def _brokers(self) -> list[str]:
        """The addresses of those that are up."""
        nodes = self._admin.describe_cluster(request_timeout=self._timeout).result().nodes
        return [f"[{node.host}]:{node.port}" if ":" in node.host else f"{node.host}:{node.port}" for node in nodes]

    @translating()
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

    @translating()
    def create_topic(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        new = NewTopic(topic, partitions, self.settings.replication_factor or -1, config=dict(options))
        answer = self._admin.create_topics([new])[topic]
        if answer.exception() and answer.exception().args[0].name() != "TOPIC_ALREADY_EXISTS":
            answer.result()

    @translating()
    def topic_option(self, topic: str, name: str) -> str:
        resource = ConfigResource("topic", topic)
        answer = self._admin.describe_configs([resource], request_timeout=self._timeout)[resource]
        if name not in answer.result():
            raise protocol.hidden(topic, name)
        return str(answer.result()[name].value)

    @translating()
    def offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        try:
            return self._offsets(tps, moment) if tps else {}
        except KafkaException as error:
            # A handle never refreshes what it has cached of a partition's leader, so a new leader needs a new handle.
            self._admin = self._connection.open(AdminClient, {})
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

    @translating()
    def members(self, group: str) -> dict[str, str]:
        # An older handle may have cached a coordinator that has restarted since, and then never gets an answer.
        admin = self._connection.open(AdminClient, {})
        described = admin.describe_consumer_groups([group], request_timeout=self._timeout)[group].result()
        return {member.group_instance_id or member.member_id: member.client_id for member in described.members}

    def reader(self) -> protocol.Reader:
        return Reader(self._connection, self._group_name, self._schema_headers)

    def group(self, name: str, member_id: str | None = None, label: str = "monitor") -> protocol.Group:
        self._group_name = name
        return Group(self._connection, name, member_id, label, self.settings)

    def writer(
        self, transactional_id: str | None = None, max_bytes: int = protocol.MAX_MESSAGE_BYTES
    ) -> protocol.Writer:
        return Writer(self._connection, transactional_id, max_bytes, self.settings)

    def close(self) -> None:
        del self._admin
