"""Making sure that no agent's fills are spread over several partitions."""

import logging
from collections import defaultdict

import msgspec
import polars as pl

from monitor.agent_names import respelled
from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Client, Writer
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.stream import Stream
from monitor.kafka.topics import rekeying_advice
from monitor.state.names import Names

log = logging.getLogger(__name__)


class _Claim(msgspec.Struct):
    partition: int
    agents: list[str]


class Keying:
    """Right keys are not enough: producers differ in their partitioners, and a topic may have grown long ago.

    So the first fill of an agent in a partition is noted in `NAME.agents`, which every worker reads.
    """

    def __init__(self, client: Client, topic: str, claims: TopicPartition) -> None:
        self._topic, self._claims = topic, claims
        self._agents: defaultdict[int, set[str]] = defaultdict(set)
        self._met: defaultdict[int, Names] = defaultdict(Names)  # Finds the new ones with no Python call an agent.
        self._former: defaultdict[str, set[int]] = defaultdict(set)  # Where release 0.1.0 met another spelling.
        self._unwritten: list[_Claim] = []
        self._stream = Stream(client, client.offsets([claims], "earliest"))

    def note(self, partition: int, agents: pl.Series, hashes: Array | None = None) -> None:
        met, before = self._met[partition], len(self._met[partition])
        met.add(agents, hashes)
        if new := set(met.listed(slice(before, None))) - self._agents[partition]:
            self._claim(partition, new)
            self._warn_of_moves(partition, new)
            self._unwritten.append(_Claim(partition, list(new)))

    def write(self, writer: Writer) -> None:
        for claim in self._unwritten:
            names = claim.agents
            step = max(1, (writer.room - 64) // (6 * max(map(len, names)) + 3))  # JSON may write a character as six.
            values = [
                msgspec.json.encode(_Claim(claim.partition, names[i : i + step])) for i in range(0, len(names), step)
            ]
            writer.send(self._claims.topic, [None] * len(values), values, self._claims.partition)
        self._unwritten = []

    def read(self) -> None:
        """Learn which agents other workers have met."""
        for messages in self._stream.poll():
            self._learn(messages)

    def catch_up(self) -> None:
        self._stream.look()
        for messages in self._stream.drain():
            self._learn(messages)

    def close(self) -> None:
        self._stream.close()

    def _learn(self, messages: Messages) -> None:
        names, partitions = list[str](), list[int]()
        for value in messages.values.to_pylist():
            try:
                claim = msgspec.json.decode(value or b"", type=_Claim)
            except msgspec.DecodeError:
                raise MonitorError(f"{self._claims} holds something else than agents: choose another --name") from None
            self._claim(claim.partition, set(claim.agents))
            names += claim.agents
            partitions += [claim.partition] * len(claim.agents)
        for name, today, partition in zip(names, respelled(pl.Series(names, dtype=pl.String)), partitions, strict=True):
            if name != today:
                self._former[today].add(partition)

    def _warn_of_moves(self, partition: int, agents: set[str]) -> None:
        """State stays in its partition, so it carries over to a new spelling only if the key has not changed."""
        if moved := [agent for agent in agents & self._former.keys() if partition not in self._former[agent]]:
            log.warning(
                "%d agents, such as %r, begin a new history in partition %d of %s: their key was spelled otherwise "
                "before, and led to another. To keep their history, replay it and use --warm-start under a new --name",
                *(len(moved), min(moved), partition, self._topic),
            )

    def _claim(self, partition: int, agents: set[str]) -> None:
        for other, theirs in self._agents.items():
            if other != partition and not agents.isdisjoint(theirs):
                raise MonitorError(
                    f"agent {min(agents & theirs)!r} has fills in partitions {other} and {partition} of {self._topic}, "
                    "so its windows would be split (the topic grew, or its producers differ in their partitioners): "
                    + rekeying_advice(self._topic)
                )
        self._agents[partition] |= agents
