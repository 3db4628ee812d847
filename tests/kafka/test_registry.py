"""What Confluent's serializers write, with the schema named in a header or in the value."""

import json

from confluent_kafka import Producer

from monitor.kafka.sample import sample_topic
from monitor.settings.config import load_config
from tests.formats.registry.support import EXPECTED, NAMES, SAMPLES, avro_record, serving
from tests.kafka.rig import PATIENCE, assert_same_windows


def produce(rig, messages):
    rig.create(partitions=1)
    producer = Producer({"bootstrap.servers": rig.settings["bootstrap_servers"]})
    for value, headers in messages:
        producer.produce(rig.topic, value, headers=headers)
    assert producer.flush(PATIENCE) == 0


def test_every_language_and_framing_in_one_topic(bare_rig, client_name):
    with serving() as registry:
        messages = [registry.sample(language, framing) for language in SAMPLES for framing in ("id", "header", "guid")]
        tombstone = None, messages[1][1]
        produce(bare_rig, [*((value, [("trace", b"1"), *headers]) for value, headers in messages), tombstone])
        config = load_config(None, {"kafka": bare_rig.settings | {"client": client_name}, "input": registry.settings()})
        batches = list(sample_topic(bare_rig.topic, "fills", config))
    assert [row for batch in batches for row in batch.events.select(NAMES).rows()] == [EXPECTED] * 9
    assert sum(batch.skipped["tombstone"] for batch in batches) == 1


def test_a_worker_waits_for_the_registry_and_loses_nothing(rig, fills):
    fills = fills[:3000]
    rig.publish(fills, plain := f"{rig.topic}-plain", partitions=1)
    rig.command("run", "--topic", plain, "--model", rig.model, "--port", 0, "--stop-at-end").succeeded()
    schema = avro_record("Fill", **{name: ["null", "boolean", "long", "double", "string"] for name in fills.columns})
    with serving() as registry:
        write = registry.writer("avro", schema, "header")
        produce(
            rig, [write(row | {"side": "buy" if row["side"] > 0 else "sell"}) for row in fills.iter_rows(named=True)]
        )
        answers, registry.answers = registry.answers, dict.fromkeys(registry.answers, (503, {"error_code": 50301}))
        environment = {"MONITOR_INPUT__REGISTRY": json.dumps({"url": registry.url, "options": {"max.retries": 0}})}
        worker = rig.worker("--stop-at-end", "--format", "avro", environment=environment)
        worker.says("Schema Registry failed (503)")
        registry.answers = answers
        worker.succeeded()
    assert_same_windows(rig.results().windows, rig.results(plain).windows)
