"""The topics of one name, and their creation."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, TypeVar

from monitor.errors import MonitorError
from monitor.events import Kind
from monitor.kafka.clients.protocol import Client, DeniedError, InterruptedKafkaError, milliseconds
from monitor.kafka.messages import TopicPartition

Start = Literal["earliest", "latest"] | datetime
_Answer = TypeVar("_Answer")

SETTLING_SECONDS = 30

# Small segments that roll often, since Kafka compacts only closed ones.
STATE_OPTIONS = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 * 2**20),
    "segment.ms": str(milliseconds(timedelta(minutes=10))),
    "min.cleanable.dirty.ratio": "0.2",
    "max.message.bytes": "1048588",
}
KEPT_FOR_GOOD = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class Topics:
    """`inputs` holds the partitions of each input topic, and `outputs` the partition count of each NAME.suffix."""

    name: str
    inputs: dict[Kind, list[TopicPartition]]
    outputs: dict[str, int]

    def output(self, suffix: str, source: TopicPartition) -> TopicPartition:
        """Output goes to the partition with its input's number, so it keeps its order whatever the partitioner."""
        return TopicPartition(f"{self.name}.{suffix}", source.partition % self.outputs[suffix])

    @property
    def tps(self) -> list[TopicPartition]:
        return [tp for tps in self.inputs.values() for tp in tps]


def partitions_of(client: Client, topic: str) -> list[TopicPartition]:
    count = client.partitions(checked_name(topic))
    if not count:
        raise MonitorError(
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
    if count := client.partitions(checked_name(topic)):
        return count
    retention = {"cleanup.policy": "delete", "retention.ms": str(milliseconds(client.settings.retention))}
    client.create_topic(topic, partitions, options or retention)

    def served() -> int:
        tps = [TopicPartition(topic, number) for number in range(client.partitions(topic))]
        if not client.offsets(tps, "end"):
            raise InterruptedKafkaError(f"topic {topic} was created, but the brokers do not list it")
        return len(tps)

    return patiently(served)


def patiently(request: Callable[[], _Answer]) -> _Answer:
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
    wanted = {"windows": fills, "alerts": fills, "neurons": books, "rejected": 1, "state": fills, "agents": fills > 1}
    options = {"state": STATE_OPTIONS, "agents": KEPT_FOR_GOOD}
    outputs = {
        suffix: ensure_topic(client, f"{name}.{suffix}", int(count), options.get(suffix))
        for suffix, count in wanted.items()
        if count
    }
    if fills and outputs["state"] != fills:
        raise _repartitioned(inputs["fills"], outputs["state"], fills)
    if fills and patiently(lambda: client.topic_option(f"{name}.state", "cleanup.policy")) != "compact":
        raise MonitorError(f"topic {name}.state would lose state as it ages: set its cleanup.policy to compact")
    return Topics(name, tps, outputs)


def check_partition_counts(client: Client, topics: Topics) -> None:
    for kind, tps in topics.inputs.items():
        topic = tps[0].topic
        count = client.partitions(topic)
        if not count:  # A broker that is starting may say so too.
            raise InterruptedKafkaError(f"topic {topic} has vanished")
        if count != len(tps) and kind == "fills":
            raise _repartitioned(topic, len(tps), count)
        if count != len(tps):
            raise MonitorError(f"topic {topic} now has {count} partitions: restart the workers, to read them all")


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
        written = ", ".join(f"{name}.{suffix}" for suffix in ("windows", "alerts", "neurons", "rejected"))
        raise MonitorError(
            f"{str(error).rstrip('.')}. The monitor needs: Read on {', '.join(inputs.values())} and on group {name}; "
            f"Write on {written} and on transactional ids with the prefix '{name}.'; Read, Write and DescribeConfigs "
            f"on {name}.state (cleanup.policy=compact, as many partitions as the fills); Read and Write on "
            f"{name}.agents (retention.ms=-1); and Create on those of these topics that do not exist"
        ) from None
