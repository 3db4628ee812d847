"""Consuming alone, with confluent-kafka: the floor for a Python worker. Arguments: SERVERS TOPIC MESSAGES."""

import gc
import sys
import uuid

from confluent_kafka import Consumer, Message


def main(servers, topic, messages):
    settings = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer, remaining = Consumer({"bootstrap.servers": servers, **settings}), int(messages)
    consumer.subscribe([topic])
    gc.disable()
    while remaining:
        remaining -= len(list(map(Message.value, consumer.consume(min(2000, remaining), 0.1))))
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
