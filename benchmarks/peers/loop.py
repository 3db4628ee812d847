"""A loop on confluent-kafka, msgspec and NumPy. Arguments: SERVERS TOPIC MESSAGES OUT.

Each transaction holds the results, the open windows of the agents that traded, and the offsets.
"""

import gc
import sys
import uuid
from collections import defaultdict

import msgspec
from confluent_kafka import Consumer, Message, Producer

from benchmarks.peers.job import Agent, Fill, judge

TRANSACTION, CHUNK = 50_000, 2000  # Messages. A chunk's objects stay in the processor's cache.


def main(servers, topic, messages, out):
    name, remaining = uuid.uuid4().hex, int(messages)
    settings = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": servers, "group.id": name, **settings})
    producer = Producer({"bootstrap.servers": servers, "transactional.id": name, "linger.ms": 100})
    producer.init_transactions()
    consumer.subscribe([topic])
    decode, agents, previous = msgspec.json.Decoder(Fill).decode_lines, defaultdict(Agent), {}
    gc.disable()  # Nothing here makes a cycle.
    while remaining:
        held, traded, until = [], {}, max(remaining - TRANSACTION, 0)
        while remaining > until:
            values = list(map(Message.value, consumer.consume(min(CHUNK, remaining), 0.1)))
            remaining -= len(values)
            for fill in decode(b"\n".join(values)):
                if fill.aggressor:
                    agent = traded[fill.agent] = agents[fill.agent]
                    if window := agent.add(fill):
                        held.append((fill.agent, window))
        producer.begin_transaction()
        for result in judge(held, previous):
            producer.produce(out, msgspec.json.encode(result), result.agent)
        for key, agent in traded.items():
            producer.produce(f"{out}.state", msgspec.msgpack.encode(agent), key)
        producer.send_offsets_to_transaction(
            consumer.position(consumer.assignment()), consumer.consumer_group_metadata()
        )
        producer.commit_transaction()
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
