"""The topics of one name, and their creation."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from monitor.errors import MonitorError, OutageError
from monitor.events import Kind
from monitor.kafka.clients.protocol import (
    MAX_MESSAGE_BYTES,
    Client,
    DeniedError,
    InterruptedKafkaError,
    RefusedError,
    TopicInfo,
    milliseconds,
)
from monitor.kafka.messages import TopicPartition

Start = Literal["earliest", "latest"] | datetime

SETTLING_SECONDS = 30
ASSUMED_MESSAGE_BYTES = 64 * 1024  # For a topic whose limit this user may not read.

STATE_OPTIONS = {"cleanup.policy": "compact"}
# Kafka compacts only closed segments. No result depends on this, and some managed services refuse it.
PROMPT_COMPACTION = {"segment.ms": str(milliseconds(timedelta(minutes=10)))}
KEPT_FOR_GOOD = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# What a worker does with the topics that it also reads. The others need Write alone.
OPERATIONS = {"state": ("Read", "Write", "DescribeConfigs"), "agents": ("Read", "Write")}
# Made when there is first something to write, so that users with fills alone need no permission on them.
OF_MESSAGES = ("message_windows", "activity")


@dataclass(frozen=True)
class Topics:
    """`inputs` holds the partitions of each input topic, and `outputs` the partition count of each NAME.suffix."""

    name: str
    inputs: dict[Kind, list[TopicPartition]]
    outputs: dict[str, int]
    ids: dict[str, str]  # of all of them, by name

    def output(self, suffix: str, source: TopicPartition) -> TopicPartition:
        """Output goes to the partition with its input's number, so it keeps its order whatever the partitioner."""
        return TopicPartition(f"{self.name}.{suffix}", source.partition % self.outputs[suffix])

    @property
    def written(self) -> list[str]:
        return [f"{self.name}.{suffix}" for suffix in self.outputs]

    @property
    def input_names(self) -> dict[Kind, str]:
        return {kind: tps[0].topic for kind, tps in self.inputs.items()}

    @property
    def tps(self) -> list[TopicPartition]:
        return [tp for tps in self.inputs.values() for tp in tps]


def described(client: Client, topic: str, operations: Iterable[str] = ()) -> TopicInfo:
    """It fails unless this user may do `operations` there: in mid-stream, a client may hide that cause."""
    try:
        info = client.describe(checked_name(topic))
    except DeniedError:
        raise DeniedError(f"Kafka allows this user nothing on topic {topic}") from None
    allowed = {operation.replace("_", "") for operation in info.operations}
    if missing := [operation for operation in operations if allowed and operation.upper() not in allowed]:
        raise DeniedError(f"Kafka allows this user no {' or '.join(missing)} on topic {topic}")
    return info


def is_visible(client: Client, topic: str) -> bool:
    try:
        return client.partitions(topic) > 0
    except DeniedError:
        return False


def message_limit(client: Client, topics: Iterable[str]) -> int:
    """The size of a batch of messages that all these topics take."""

    def limit(topic: str) -> int:
        try:
            return int(patiently(lambda: client.topic_option(topic, "max.message.bytes")))
        except DeniedError:
            return ASSUMED_MESSAGE_BYTES

    return min(MAX_MESSAGE_BYTES, *map(limit, topics))


def partitions_of(client: Client, topic: str) -> list[TopicPartition]:
    count = described(client, topic).partitions
    if not count:  # A broker that is starting may say so too, so a running worker tries again.
        raise OutageError(
            f"there is no topic {topic} at {client.settings.bootstrap_servers}: "
            "check its name, or create it with `monitor publish`"
        )
    return [TopicPartition(topic, number) for number in range(count)]


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", name) or name in (".", ".."):
        raise MonitorError(f"{name!r} cannot name a topic: use up to 230 letters, digits, '.', '_' and '-'")
    return name


def ensure_topic(client: Client, topic: str, partitions: int, options: dict[str, str] | None = None) -> int:
    """Create the topic unless it exists, and return how many partitions it has."""
    if count := described(client, topic).partitions:
        return count
    options = options or {"cleanup.policy": "delete", "retention.ms": str(milliseconds(client.settings.retention))}
    try:
        _create(client, topic, partitions, options)
    except RefusedError as error:
        asked = ", ".join(f"{name}={value}" for name, value in ({"partitions": partitions} | options).items())
        raise MonitorError(
            f"cannot create topic {topic} with {asked}: {error}. Change kafka.retention or kafka.replication_factor "
            "if either is the cause, or create the topic yourself"
        ) from None

    def served() -> int:
        tps = [TopicPartition(topic, number) for number in range(client.partitions(topic))]
        if not client.offsets(tps, "end"):
            raise InterruptedKafkaError(f"topic {topic} was created, but the brokers do not list it")
        return len(tps)

    return patiently(served)


def _create(client: Client, topic: str, partitions: int, options: dict[str, str]) -> None:
    if options == STATE_OPTIONS:
        with suppress(MonitorError):  # Services differ in how they refuse. Any other fault shows again below.
            return client.create_topic(topic, partitions, options | PROMPT_COMPACTION)
    return client.create_topic(topic, partitions, options)


def patiently[Answer](request: Callable[[], Answer]) -> Answer:
    """For a few moments, brokers refuse requests about a new topic or about a new cluster's first group."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while time.monotonic() < deadline:
        with suppress(InterruptedKafkaError):
            return request()
        time.sleep(0.05)
    return request()


def prepare(client: Client, name: str, inputs: dict[Kind, str]) -> Topics:
    """Find the inputs, and create what `monitor run` writes."""
    tps = {kind: partitions_of(client, topic) for kind, topic in inputs.items()}
    fills, books = len(tps.get("fills", ())), len(tps.get("books", ()))
    wanted = {"windows": fills, "alerts": fills, "notices": fills, "neurons": books, "rejected": 1}
    wanted |= {"state": fills, "agents": fills > 1}
    wanted |= {suffix: fills for suffix in OF_MESSAGES if fills and is_visible(client, f"{name}.{suffix}")}
    options = {"state": STATE_OPTIONS, "agents": KEPT_FOR_GOOD}
    outputs = {
        suffix: ensure_topic(client, f"{name}.{suffix}", int(count), options.get(suffix))
        for suffix, count in wanted.items()
        if count
    }
    needs = dict.fromkeys(inputs.values(), ("Read",)) | {f"{name}.{s}": OPERATIONS.get(s, ("Write",)) for s in outputs}
    ids = {topic: described(client, topic, operations).id for topic, operations in needs.items()}
    if fills and outputs["state"] != fills:
        raise _repartitioned(inputs["fills"], outputs["state"], fills)
    if fills and patiently(lambda: client.topic_option(f"{name}.state", "cleanup.policy")) != "compact":
        raise MonitorError(f"topic {name}.state would lose state as it ages: set its cleanup.policy to compact")
    return Topics(name, tps, outputs, ids)


def with_message_topics(client: Client, topics: Topics) -> Topics:
    """Create and check those of OF_MESSAGES that `prepare` did not find."""
    outputs = dict(topics.outputs)
    for suffix in OF_MESSAGES:
        if suffix not in outputs:
            outputs[suffix] = ensure_topic(client, topic := f"{topics.name}.{suffix}", len(topics.inputs["fills"]))
            described(client, topic, ["Write"])
            if message_limit(client, [topic]) < message_limit(client, topics.written):
                raise InterruptedKafkaError(f"topic {topic} takes smaller messages than this worker writes")
    return replace(topics, outputs=outputs)


def check_inputs(client: Client, topics: Topics) -> None:
    """The input topics must still be those that `prepare` found."""
    for kind, tps in topics.inputs.items():
        count = unchanged(client, tps[0].topic, topics.ids[tps[0].topic]).partitions
        if count != len(tps) and kind == "fills":
            raise _repartitioned(tps[0].topic, len(tps), count)
        if count != len(tps):
            raise MonitorError(
                f"topic {tps[0].topic} now has {count} partitions: restart the workers, to read them all"
            )


def unchanged(client: Client, topic: str, topic_id: str) -> TopicInfo:
    info = existing(client, topic)
    if info.id != topic_id:
        raise InterruptedKafkaError(f"topic {topic} was deleted and made again")
    return info


def existing(client: Client, topic: str) -> TopicInfo:
    info = described(client, topic)
    if not info.partitions:  # A broker that is starting may say so too.
        raise InterruptedKafkaError(f"topic {topic} has vanished")
    return info


def first_offsets(client: Client, tps: list[TopicPartition], start: Start) -> dict[TopicPartition, int]:
    if isinstance(start, datetime):
        ends = client.offsets(tps, "end")
        return {tp: ends[tp] if at < 0 else at for tp, at in client.offsets(tps, start).items()}
    return client.offsets(tps, "earliest" if start == "earliest" else "end")


def rekeying_advice(topic: str) -> str:
    return f"re-key it with `monitor publish --from-topic {topic} --topic NEW`, and run on NEW"


def _repartitioned(topic: str, before: int, now: int) -> MonitorError:
    return MonitorError(
        f"topic {topic} has {now} partitions, but this name's state is for {before}, so agents have moved and their "
        f"windows would be split: {rekeying_advice(topic)}"
    )


@contextmanager
def explaining_permissions(name: str, inputs: dict[Kind, str]) -> Iterator[None]:
    try:
        yield
    except DeniedError as error:
        written = ", ".join(f"{name}.{suffix}" for suffix in ("windows", "alerts", "notices", "neurons", "rejected"))
        of_messages = " and ".join(f"{name}.{suffix}" for suffix in OF_MESSAGES)
        raise MonitorError(
            f"{str(error).rstrip('.')}. The monitor needs: Read on {', '.join(inputs.values())} and on group {name}; "
            f"Write on {written} and on transactional ids with the prefix '{name}.'; Read, Write and DescribeConfigs "
            f"on {name}.state (cleanup.policy=compact, as many partitions as the fills); Read and Write on "
            f"{name}.agents (retention.ms=-1); with order events, Write on {of_messages}; and Create on those of "
            "these topics that do not exist"
        ) from None
