"""A look at a topic, which commits nothing and joins no group."""

from collections.abc import Iterator
from contextlib import closing

from monitor.config import Config
from monitor.events import Batch, Kind
from monitor.formats import Decoder
from monitor.kafka.clients import connect
from monitor.kafka.stream import Stream
from monitor.kafka.topics import places_of

SAMPLE: dict[Kind, int] = {"fills": 1_000_000, "quotes": 1_000_000, "books": 50_000}


def sample_topic(topic: str, kind: Kind, config: Config) -> Iterator[Batch]:
    """The oldest messages, as many from each partition. A batch is of one partition, in its order."""
    decoder = Decoder(kind, config)
    with connect(config.kafka) as client:
        places = places_of(client, topic)
        starts, ends = client.offsets(places, "earliest"), client.offsets(places, "end")
        stops = {place: min(ends[place], starts[place] + SAMPLE[kind] // len(places)) for place in places}
        with closing(Stream(client, starts, stops)) as stream:
            for messages in stream.drain():
                yield decoder.decode(messages.values, messages.where)
