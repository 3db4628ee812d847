"""Questions to the cluster, and the making of its readers, groups and writers."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.structs import TopicPartition as ClientPartition

from monitor.kafka.clients import protocol
from monitor.kafka.clients.kafka_python.connection import Connection, translating
from monitor.kafka.clients.kafka_python.handles import Group, Writer
from monitor.kafka.clients.kafka_python.reader import Reader
from monitor.kafka.clients.login import Login
from monitor.kafka.clients.protocol import (
    Moment,
    TopicInfo,
    tidy_up,
)
from monitor.kafka.messages import TopicPartition
from monitor.settings.kafka import KafkaSettings


class PythonClient(protocol.Client):
    def __init__(self, settings: KafkaSettings, schema_headers: bool) -> None:
        self.settings, self._schema_headers = settings, schema_headers
        self._admin: Any = None
        self.reconnect()

    def reconnect(self) -> None:
        self._connection = Connection(self.settings, Login(self.settings))
        admin = self._connection.admin()
        self.close()
        self._admin = admin

    @translating()
    def describe(self, topic: str) -> TopicInfo:
        (described,) = self._admin.describe_topics([topic])
        if described["error_code"] not in (0, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(described["error_code"])(topic)
        topic_id, operations = described.get("topic_id") or "", described.get("authorized_operations") or ()
        return TopicInfo(len(described["partitions"]), topic_id.replace("-", ""), frozenset(operations))

    @translating()
    def create_topic(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        replicas = self.settings.replication_factor or -1
        with suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics(
                {topic: {"num_partitions": partitions, "replication_factor": replicas, "configs": options}}
            )

    @translating()
    def topic_option(self, topic: str, name: str) -> str:
        options = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
        if name not in options:  # The library drops the error code, so the cause is looked up.
            if not options and "DESCRIBE_CONFIGS" in self.describe(topic).operations:
                raise protocol.InterruptedKafkaError(f"Kafka did not give the settings of topic {topic}")
            raise protocol.hidden(topic, name)
        return str(options[name]["value"])

    @translating()
    def offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        if isinstance(moment, datetime):
            spec = int(moment.timestamp() * 1000)
        else:
            spec = OffsetSpec.EARLIEST if moment == "earliest" else OffsetSpec.LATEST
        level = "read_uncommitted" if moment == "high_watermark" else "read_committed"
        answers = self._admin.list_partition_offsets({ClientPartition(*tp): spec for tp in tps}, level)
        return {TopicPartition(*part): answer.offset for part, answer in answers.items()}

    @translating()
    def members(self, group: str) -> dict[str, str]:
        # A handle keeps the first coordinator that it finds, even when that broker is dead.
        with self._connection.admin() as admin:
            members = admin.describe_groups([group])[group]["members"]
        return {member["group_instance_id"] or member["member_id"]: member["client_id"] for member in members}

    def reader(self) -> protocol.Reader:
        return Reader(self._connection, self._schema_headers)

    def group(self, name: str, member_id: str | None = None, label: str = "monitor") -> protocol.Group:
        return Group(self._connection, name, member_id, label, self.settings)

    def writer(
        self, transactional_id: str | None = None, max_bytes: int = protocol.MAX_MESSAGE_BYTES
    ) -> protocol.Writer:
        return Writer(self._connection, transactional_id, max_bytes, self.settings)

    def close(self) -> None:
        if self._admin:
            tidy_up(1, self._admin.close)
