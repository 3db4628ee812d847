"""The plain loop: kafka-python, `json`, a list an agent, torch, river. Arguments: SERVERS TOPIC MESSAGES BATCH."""

import json
import sys
import uuid
from collections import defaultdict
from itertools import islice

from kafka import KafkaConsumer, KafkaProducer

from benchmarks.peers.job import Judge, add_fill, new_agent


def results(fills, batch):
    agents, judge = defaultdict(new_agent), Judge(batch)
    for fill in fills:
        if fill["aggressor"] and (window := add_fill(agents[fill["agent"]], fill)):
            yield from judge.add(fill["agent"], window)
    yield from judge.drain()


def main(servers, topic, messages, batch):
    group = uuid.uuid4().hex
    consumer = KafkaConsumer(topic, bootstrap_servers=servers, group_id=group, auto_offset_reset="earliest")
    producer = KafkaProducer(bootstrap_servers=servers, linger_ms=100)
    fills = (json.loads(message.value) for message in islice(consumer, int(messages)))
    for result in results(fills, int(batch)):
        producer.send("peer-results", json.dumps(result).encode(), result["agent"].encode())
    producer.close()
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
