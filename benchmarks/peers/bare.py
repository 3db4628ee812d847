"""Consuming alone, with confluent-kafka: the floor for any Python worker. Arguments: SERVERS TOPIC MESSAGES."""

import sys
import uuid

from confluent_kafka import Consumer


def main(servers, topic, messages):
    settings = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer, remaining = Consumer({"bootstrap.servers": servers, **settings}), int(messages)
    consumer.subscribe([topic])
    while remaining > 0:
        remaining -= len([message.value() for message in consumer.consume(10_000, 0.1)])
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
