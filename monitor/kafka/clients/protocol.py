"""What the monitor asks of a Kafka client. Every reader sees committed messages only."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, Protocol

from monitor.errors import MonitorError, OutageError
from monitor.kafka.messages import Messages, TopicPartition
from monitor.settings.kafka import KafkaSettings

# `end` stops at the first open transaction, as readers do; `high_watermark` counts its messages too.
Moment = Literal["earliest", "end", "high_watermark"] | datetime
Values = Sequence[bytes | None]

MAX_MESSAGE_BYTES = 1_000_000  # Both clients' own limit, just under the brokers' default.
FRAMING_BYTES = 1024  # Room for what Kafka adds to a key and a value.


class InterruptedKafkaError(OutageError):
    """A request or a transaction failed for a cause that may pass: an outage, a timeout, a rebalance."""


class DeniedError(MonitorError):
    """The brokers' access rules forbid it."""


class RefusedError(MonitorError):
    """The brokers, or the client, do not accept a setting."""


class ReplacedError(MonitorError):
    """The group knows another member by this one's id."""


class Committed(NamedTuple):
    offset: int
    note: str = ""


class TopicInfo(NamedTuple):
    partitions: int = 0  # zero if there is no such topic
    id: str = ""  # new each time a topic is made; empty if the brokers give none
    operations: frozenset[str] = frozenset()  # those that this user is allowed, such as READ; empty if not told


class Reader(Protocol):
    """Reads the partitions that it is told to, and belongs to no group."""

    positions: dict[TopicPartition, int]
    """The next offset of each partition being read. It moves past markers, aborted messages and gaps."""

    def add(self, offsets: Mapping[TopicPartition, int]) -> None: ...

    def remove(self, tps: Collection[TopicPartition]) -> None: ...

    def poll(self, limit: int, timeout: float) -> list[Messages]:
        """What has arrived, one item a partition. It waits only while there is nothing.

        If it fails, it may have dropped messages that `positions` does not count: go on with a new reader.
        """

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Assignment:
    """A member's partitions in one generation of its group. A commit that shows an outdated `proof` is refused."""

    tps: frozenset[TopicPartition]
    proof: Any


class Group(Protocol):
    """A consumer group's offsets and, after `join`, a share of its partitions. It fetches no message."""

    def join(self, topics: list[str]) -> None: ...

    def poll(self) -> Assignment | None:
        """Take part in any rebalance. The result is one object until the next, and None (after a pause) during it."""

    def outsider(self) -> Assignment:
        """What lets a process that has not joined commit offsets, while the group has no members."""

    def committed(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, Committed]:
        """Partitions without an offset are left out. An offset in an open transaction is waited for."""

    def leave(self) -> None:
        """Give the partitions up, so that the others need not wait for a timeout. Only `close` may follow."""

    def close(self) -> None:
        """A member with a fixed id keeps its partitions for a session timeout, for the next one with that id."""


class Writer(Protocol):
    """With a transactional id, making one fences the id's earlier writer and aborts what that left open."""

    room: int
    """The most bytes of key and value in one message."""

    def send(self, topic: str, keys: Values, values: Values, partition: int | None = None) -> None:
        """Without a partition, a key goes where Java's producer would put it (murmur2)."""

    def flush(self) -> None: ...

    def begin(self) -> None: ...

    def commit(self, offsets: Mapping[TopicPartition, Committed], assignment: Assignment) -> None: ...

    def close(self) -> None: ...


class Client(Protocol):
    settings: KafkaSettings

    def reconnect(self) -> None:
        """Log in again, and forget which broker has which job. Readers, groups and writers keep their connections."""

    def describe(self, topic: str) -> TopicInfo: ...

    def partitions(self, topic: str) -> int:
        """Zero if there is no such topic."""
        return self.describe(topic).partitions

    def create_topic(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        """It is no error if the topic exists."""

    def topic_option(self, topic: str, name: str) -> str:
        """It is denied, too, where the brokers keep that setting to themselves."""

    def offsets(self, tps: Collection[TopicPartition], moment: Moment) -> dict[TopicPartition, int]:
        """For a time, the first message stamped at or after it; -1 if there is none."""

    def members(self, group: str) -> dict[str, str]:
        """The label of each member of a group, by its id."""

    def reader(self) -> Reader: ...

    def group(self, name: str, member_id: str | None = None, label: str = "monitor") -> Group: ...

    def writer(self, transactional_id: str | None = None, max_bytes: int = MAX_MESSAGE_BYTES) -> Writer:
        """`max_bytes` bounds a batch of messages, as a topic's max.message.bytes does."""

    def close(self) -> None: ...


def milliseconds(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)


def within(seconds: float, request: Callable[[], object], unanswered: Callable[[], int] = lambda: 0) -> None:
    """Run a library's call that may never return. If it is late, it is left behind on its thread.

    It gets as long again each time that the number of `unanswered` messages has fallen.
    """
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except Exception as error:
            outcome.set_exception(error)

    before = unanswered()
    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], seconds).done:
        if (now := unanswered()) >= before:
            raise InterruptedKafkaError(f"Kafka: no answer within {seconds:g} s")
        before = now
    outcome.result()


def tidy_up(seconds: float, step: Callable[[], object]) -> None:
    """A step in closing a handle. The handle may be broken in any way, and must not hold up its successor."""
    with suppress(Exception):
        within(seconds, step)


def unreachable(settings: KafkaSettings, cause: str) -> InterruptedKafkaError:
    login = "the credentials, " if settings.security_protocol.startswith("SASL") else ""
    return InterruptedKafkaError(
        f"cannot connect to Kafka at {settings.bootstrap_servers} ({cause or 'no answer'}): "
        f"check that a broker runs there, --bootstrap-servers, {login}and kafka.security_protocol"
    )


def refused(cause: str) -> RefusedError:
    return RefusedError(f"the Kafka client refuses its settings ({cause}): check the kafka section, and kafka.options")


def hidden(topic: str, name: str) -> DeniedError:
    return DeniedError(f"Kafka does not show this user {name} of topic {topic}")


def expired(tp: TopicPartition, offset: int) -> MonitorError:
    return MonitorError(
        f"{tp} no longer holds offset {offset}: unread messages have expired or were deleted. Start again with "
        "a new --name, or accept the loss: reset the group's offsets with kafka-consumer-groups.sh --to-earliest"
    )


def replaced() -> ReplacedError:
    return ReplacedError("another worker has taken this one's id: give each worker its own kafka.worker_id")
