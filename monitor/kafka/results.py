"""Reading the output topics back."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from monitor.errors import MonitorError
from monitor.kafka.clients import connect
from monitor.kafka.messages import TopicPartition
from monitor.kafka.result_rows import rows_of
from monitor.kafka.stream import Stream
from monitor.kafka.topics import OF_MESSAGES, checked_name, is_visible
from monitor.ops.health import Health
from monitor.settings.config import Config

log = logging.getLogger(__name__)

DISCOVERY_SECONDS = 2  # How often it looks for new topics and partitions.


@dataclass(frozen=True)
class Outputs:
    """Frames like the replay's files. `windows` and `neurons` have no columns when they have no rows."""

    windows: pl.DataFrame
    alerts: pl.DataFrame
    neurons: pl.DataFrame
    rejected: pl.DataFrame
    notices: pl.DataFrame
    message_windows: pl.DataFrame
    activity: pl.DataFrame


class OutputReader:
    """Follows what workers of one name have committed. It joins no group; use it in `with`.

    It starts at the beginning, or at an earlier reader's `position`.
    """

    def __init__(
        self,
        name: str,
        config: Config,
        only: Collection[str] = tuple(Outputs.__annotations__),
        position: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self._names = [f"{checked_name(name)}.{suffix}" for suffix in only]
        self.position = {topic: [topic_id, list(offsets)] for topic, (topic_id, offsets) in (position or {}).items()}
        """For each topic, its id and each partition's next offset."""
        self.strays: Counter[str] = Counter()
        """By topic, the messages that no worker wrote, which are skipped."""
        self.restarts = 0
        """How often it went back to the beginning, because a topic was deleted and made again."""
        with ExitStack() as stack:
            self._client = stack.enter_context(connect(config.kafka))
            self._stream, self._broken = self._open(self._topics()), False
            self._first_ends = self._stream.ends
            stack.callback(lambda: self._stream.close())
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def caught_up(self) -> bool:
        """Whether it has given all that the topics held when it began to read them."""
        return all(self._stream.positions.get(tp, end) >= end for tp, end in self._first_ends.items())

    def follow(self, timeout: float, health: Health) -> Outputs | None:
        """As `advance`, but it outlasts an outage: it then gives None, and connects anew at the next call."""
        before = dict(self._stream.positions)
        try:
            outputs = self.advance(timeout)
        except MonitorError as error:
            log.warning("%s; trying again", error)
            health.failed(str(error))
            time.sleep(timeout)
            return None
        if self._stream.caught_up or self._stream.positions != before:
            health.beat()
        else:
            health.blocked("results do not arrive")
        return outputs

    def advance(self, timeout: float) -> Outputs:
        """As `poll`, and it takes up topics that have appeared."""
        broken, self._broken = self._broken, True
        if broken:
            self._client.reconnect()
        if broken or time.monotonic() - self._discovered > DISCOVERY_SECONDS:
            topics, restarts = self._topics(), self.restarts
            if broken or topics != self._reading:
                old, self._stream = self._stream, self._open(topics)
                old.close()
            if self.restarts != restarts:
                self._first_ends = self._stream.ends
        self._stream.look()
        outputs, self._broken = self.poll(timeout), False
        return outputs

    def poll(self, timeout: float) -> Outputs:
        lines: defaultdict[str, list[bytes]] = defaultdict(list)
        for messages in self._stream.poll(timeout):
            lines[messages.tp.topic] += messages.values.fill_null(b"").to_pylist()
        for tp, offset in self._stream.positions.items():
            self.position[tp.topic][1][tp.partition] = offset
        frames = {suffix: rows_of(suffix, []) for suffix in Outputs.__annotations__}
        for topic, values in lines.items():
            suffix = topic.rpartition(".")[2]
            frames[suffix] = rows_of(suffix, values)
            if strays := len(values) - len(frames[suffix]):
                log.warning("%s: skipped messages that no worker wrote: %d", topic, strays)
                self.strays[topic] += strays
        return Outputs(**frames)

    def _topics(self) -> dict[str, tuple[str, int]]:
        """The id and the number of partitions of those that exist."""
        self._discovered = time.monotonic()
        described = {
            topic: self._client.describe(topic)
            for topic in self._names
            if topic.rpartition(".")[2] not in OF_MESSAGES or is_visible(self._client, topic)
        }
        if found := {topic: (info.id, info.partitions) for topic, info in described.items() if info.partitions}:
            return found
        raise MonitorError(
            f"there is no topic {self._names[0]} at {self._client.settings.bootstrap_servers}: "
            "start `monitor run` first, or give the --name that it runs under"
        )

    def _open(self, topics: dict[str, tuple[str, int]]) -> Stream:
        tps = [TopicPartition(topic, number) for topic, (_, count) in topics.items() for number in range(count)]
        starts = self._client.offsets(tps, "earliest")
        remade = any(topics[topic][0] != self.position[topic][0] for topic in topics.keys() & self.position.keys())
        position = {} if remade else self.position
        for tp in tps:
            known = position.get(tp.topic, ("", []))[1][tp.partition : tp.partition + 1]
            if known and known[0] < starts[tp]:
                log.warning("%s: offsets %d to %d expired before they were read", tp, known[0], starts[tp] - 1)
            starts[tp] = max([starts[tp], *known])
        stream = Stream(self._client, starts)
        self.position = position | {
            topic: [topic_id, [starts[TopicPartition(topic, number)] for number in range(count)]]
            for topic, (topic_id, count) in topics.items()
        }
        self._reading, self.restarts = topics, self.restarts + remade
        return stream
