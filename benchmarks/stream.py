"""`monitor run` against its peers, on the same topics of real fills in a real broker."""

import subprocess
import uuid
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import framed, inputs
from benchmarks.measure import MONITOR, Process, monitor, peer, table
from tests.formats.registry.support import serving
from tests.kafka.broker import jars

PARTITIONS = 4
STREAMS = Path(__file__).parent / "peers" / "streams"
QUIX = inputs.FOLDER.parent / "quix" / "bin" / "python"  # `make bench` installs it.


def worker(servers, topic, *arguments, name=None, model=None, **settings):
    place = "--topic", topic, "--name", name or uuid.uuid4().hex, "--bootstrap-servers", servers
    model = model or inputs.model(market_name=topic)
    return Process(*MONITOR, "run", *place, "--model", model, *arguments, **settings)


def drain(servers, topic, **options):
    return worker(servers, topic, "--stop-at-end", **options).finish()


def create_topic(servers, topic):
    admin = AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()


def committed(servers, topic):
    """How many messages the topic holds."""
    reader = Consumer({"bootstrap.servers": servers, "group.id": "counter", "enable.partition.eof": True})
    partitions = reader.list_topics(topic).topics[topic].partitions
    reader.assign([TopicPartition(topic, partition, 0) for partition in partitions])
    count, ended = 0, set()
    while len(ended) < len(partitions):
        errors = [(message.partition(), message.error()) for message in reader.consume(10_000, 0.1)]
        ended |= {partition for partition, error in errors if error and error.code() == KafkaError._PARTITION_EOF}
        count += sum(error is None for _, error in errors)
    reader.close()
    return count


def kafka_streams(*arguments):
    with inputs.scratch() as folder:
        classes = f"{jars(STREAMS / 'pom.xml')}/*:{folder}"
        subprocess.run(["javac", "-cp", classes, "-d", folder, STREAMS / "Windows.java"], check=True)
        # Of Java's collectors, this one takes the least CPU.
        return Process("java", "-XX:+UseSerialGC", "-cp", classes, "Windows", *arguments, folder / "state").finish()


PEERS = {
    "Kafka Streams": kafka_streams,
    "A loop on confluent-kafka and msgspec": lambda *arguments: peer("loop", *arguments),
    "Quix Streams": lambda *arguments: peer("quix", *arguments, python=QUIX),
}


def peer_rows(servers, market, ours, name):
    messages, rates, more = inputs.count(market, "fills"), {}, {}

    def note(title, usage, windows=None):
        rates[title] = messages / usage.cpu
        written = f"{committed(servers, windows):,}" if windows else ""
        more[title] = f"{usage.wall:.1f}", f"{usage.megabytes:,.0f}", written

    for title, run in PEERS.items():
        for topic in (out := uuid.uuid4().hex), f"{out}.state":
            create_topic(servers, topic)
        note(title, usage := run(servers, market, messages, out), out)
        if run is kafka_streams:
            rates[f"{title}, once warm"] = float(usage.printed.split()[-1])
    best = max(rates.values())
    note("`monitor run`", ours, f"{name}.windows")
    note("Consuming alone, in Python", peer("bare", servers, market, messages))
    for title, rate in rates.items():
        yield title, f"{rate:,.0f}", f"{rate / best:.2f}", *more.get(title, [""] * 3)


def variant_rows(servers, market, usual, variants):
    def row(title, usage):
        return title, f"{inputs.count(market, 'fills') / usage.cpu:,.0f}", f"{usual.cpu / usage.cpu:.2f}"

    yield row("JSON", usual)
    for variant in variants:
        if variant == "LSTM":
            yield row(variant, drain(servers, market, model=inputs.model("lstm", market)))
        elif variant in ("confluent-kafka", "kafka-python"):
            yield row(variant, drain(servers, market, kafka__client=variant))
        else:
            with serving() as registry:
                create_topic(servers, topic := uuid.uuid4().hex)
                inputs.apart(framed.publish, servers, topic, market, variant, framed.opening(registry, market, variant))
                model = inputs.model(market_name=market)
                yield row(variant, drain(servers, topic, model=model, input__registry__url=registry.url))


def main(markets=inputs.REAL_MARKETS, variants=("Avro", "Protobuf", "confluent-kafka", "kafka-python", "LSTM")):
    """The variants run on the first market."""
    monitor("compile")
    with inputs.kafka(*markets) as servers:
        for market in markets:
            ours = drain(servers, market, name=(name := uuid.uuid4().hex))
            fills = f"{inputs.count(market, 'fills'):,} real fills of {market}, one a message"
            title = f"{fills}: copies of its days end to end, with a model from its training days"
            header = "With start-up", "messages a CPU-second", "x the best peer", "clock, s", "peak MB", "windows"
            table(title, header, peer_rows(servers, market, ours, name))
            if market == markets[0]:
                rows = variant_rows(servers, market, ours, variants)
                table(f"`monitor run` on the same fills of {market}", [*header[:2], "x JSON"], rows)
