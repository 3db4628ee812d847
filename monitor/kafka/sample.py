"""A look at a topic, which commits nothing and joins no group."""

from collections.abc import Iterator
from contextlib import closing

from monitor.events import Batch, Kind
from monitor.formats import Decoder
from monitor.kafka.clients import connect
from monitor.kafka.stream import Stream
from monitor.kafka.topics import partitions_of
from monitor.settings.config import Config

SAMPLE: dict[Kind, int] = {"fills": 1_000_000, "quotes": 1_000_000, "books": 50_000}


def sample_topic(topic: str, kind: Kind, config: Config) -> Iterator[Batch]:
    """The oldest messages, as many from each partition. A batch is of one partition, in its order."""
    decoder = Decoder(kind, config)
    with connect(config.kafka, bool(config.input.registry.url)) as client:
        tps = partitions_of(client, topic)
        starts, ends = client.offsets(tps, "earliest"), client.offsets(tps, "end")
        stops = {tp: min(ends[tp], starts[tp] + SAMPLE[kind] // len(tps)) for tp in tps}
        with closing(Stream(client, starts, stops)) as stream:
            for messages in stream.drain():
                yield decoder.decode(messages.values, messages.where)
