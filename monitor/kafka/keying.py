"""Making sure that no agent's fills are spread over several partitions."""

from collections import defaultdict

import msgspec
import polars as pl

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Client, Writer
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.state import CHUNK
from monitor.kafka.stream import Stream
from monitor.kafka.topics import rekeying_advice
from monitor.state.names import Names


class _Claim(msgspec.Struct):
    partition: int
    agents: list[str]


class Keying:
    """Right keys are not enough: producers differ in their partitioners, and a topic may have grown long ago.

    So the first fill of an agent in a partition is noted in `NAME.agents`, which every worker reads.
    """

    def __init__(self, client: Client, topic: str, claims: TopicPartition) -> None:
        self._topic, self._claims, self._key_is_agent = topic, claims, client.settings.key_is_agent
        self._agents: defaultdict[int, set[str]] = defaultdict(set)
        self._met: defaultdict[int, Names] = defaultdict(Names)  # Finds the new ones with no Python call an agent.
        self._unwritten: list[_Claim] = []
        self._stream = Stream(client, client.offsets([claims], "earliest"))

    def check(self, messages: Messages, fills: pl.DataFrame) -> None:
        keys = pl.Series(messages.keys).gather(fills["message"])
        wrong = keys.ne_missing(fills["agent"].cast(pl.Binary)) if self._key_is_agent else keys.is_null()
        if wrong.any():
            row = wrong.arg_true()[0]
            found = "has no key" if keys[row] is None else "has a key that is not the agent of each of its fills"
            raise MonitorError(
                f"{messages.where(fills['message'][row])} {found}. A topic of several partitions must be keyed by "
                f"agent, or windows would be split: {rekeying_advice(self._topic)}"
            )
        partition = messages.tp.partition
        met, before = self._met[partition], len(self._met[partition])
        met.add(fills["agent"])
        if new := set(met.listed(slice(before, None))) - self._agents[partition]:
            self._claim(partition, new)
            names = list(new)
            step = max(1, CHUNK // (6 * max(map(len, names)) + 3))  # JSON may write a character as six.
            self._unwritten += [_Claim(partition, names[i : i + step]) for i in range(0, len(names), step)]

    def write(self, writer: Writer) -> None:
        values = [msgspec.json.encode(claim) for claim in self._unwritten]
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
        for value in messages.values.to_pylist():
            try:
                claim = msgspec.json.decode(value or b"", type=_Claim)
            except msgspec.DecodeError:
                raise MonitorError(f"{self._claims} holds something else than agents: choose another --name") from None
            self._claim(claim.partition, set(claim.agents))

    def _claim(self, partition: int, agents: set[str]) -> None:
        for other, theirs in self._agents.items():
            if other != partition and not agents.isdisjoint(theirs):
                raise MonitorError(
                    f"agent {min(agents & theirs)!r} has fills in partitions {other} and {partition} of {self._topic}, "
                    "so its windows would be split (the topic grew, or its producers differ in their partitioners): "
                    + rekeying_advice(self._topic)
                )
        self._agents[partition] |= agents
