"""`monitor run` against its peers, on a real broker."""

import uuid

from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import inputs
from benchmarks.measure import MONITOR, Process, median, peer, table

PEER_BATCH = 256


def worker(servers, topic, *arguments, name=None, encoder="pooled", **settings):
    name = name or uuid.uuid4().hex
    place = "--topic", topic, "--name", name, "--bootstrap-servers", servers
    return Process(*MONITOR, "run", *place, "--model", inputs.model(encoder), *arguments, **settings)


def drain(servers, topic, **options):
    return worker(servers, topic, "--stop-at-end", **options).finish()


def create_topic(servers, topic):
    admin = AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, 4)])[topic].result()


def main():
    with inputs.kafka("tiny", "large") as servers:
        create_topic(servers, "peer-results")

        def ours(**options):
            return lambda topic: median(lambda: drain(servers, topic, **options))

        def theirs(name, *batch):
            return lambda topic: peer(name, servers, topic, inputs.count(topic, "fills"), *batch)

        contenders = {
            "Plain loop": theirs("plain_loop", 1),
            "Quix Streams": theirs("quix", 1),
            "Plain loop, batched inference": theirs("plain_loop", PEER_BATCH),
            "Quix Streams, batched inference": theirs("quix", PEER_BATCH),
            "Consuming alone": theirs("bare"),
            "`monitor run`": ours(),
            "`monitor run`, LSTM": ours(encoder="lstm"),
            "`monitor run`, kafka-python": ours(kafka__client="kafka-python"),
        }
        drain(servers, "tiny")  # Compiles.
        title = f"Kafka: {inputs.count('large'):,} orders in {inputs.count('large', 'fills'):,} messages"
        header = "", "orders a CPU-second", "x plain loop", "x Quix", "start-up, CPU-s", "x plain loop with start-up"
        table(title, header, _rows(contenders))


def _rows(contenders):
    orders, rates, totals = inputs.count("large") - inputs.count("tiny"), {}, {}
    start_ups = {name: run("tiny").cpu for name, run in contenders.items()}
    for name, run in contenders.items():
        totals[name] = run("large").cpu
        rates[name] = orders / (totals[name] - start_ups[name])
    for name, rate in rates.items():
        ratios = (f"{rate / rates[other]:.1f}" for other in ("Plain loop", "Quix Streams"))
        yield name, f"{rate:,.0f}", *ratios, f"{start_ups[name]:.1f}", f"{totals['Plain loop'] / totals[name]:.1f}"
