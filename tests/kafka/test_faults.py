"""Junk, and messages with the wrong key: a burst is set aside, and a fault that lasts stops the worker."""

import time

import pytest
from confluent_kafka import Producer

from monitor.formats import encode
from tests.kafka.rig import assert_same_as_replay, slices, until

JUNK = 5000


def send(rig, keys, values, minutes_ago=0):
    producer = Producer({"bootstrap.servers": rig.broker.servers, "partitioner": "murmur2_random"})
    stamp = int((time.time() - 60 * minutes_ago) * 1000)
    for key, value in zip(keys, values, strict=True):
        producer.produce(rig.topic, value, key, timestamp=stamp)
    assert producer.flush(60) == 0


def send_fills(rig, fills, minutes_ago=0):
    send(rig, fills["agent"], encode(fills, "fills"), minutes_ago)


def send_junk(rig, minutes_ago=0):
    send(rig, [None] * JUNK, [b"junk"] * JUNK, minutes_ago)


def test_junk_that_waits_at_a_start_is_set_aside(rig, fills, expected):
    early, late = slices(fills, 2)
    rig.create()
    send_junk(rig)
    worker = rig.worker(quiet_time="1h")
    rig.await_consumed(worker)
    rig.publish(early)
    rig.await_consumed(worker)
    worker.stop()
    send_junk(rig)
    worker = rig.worker(quiet_time="1h")
    rig.await_consumed(worker)
    assert "setting them aside" in worker.stop().log
    rig.publish(late)
    rig.run_to_end()
    results = rig.results()
    assert_same_as_replay(results, expected)
    assert len(results.rejected) == 2 * JUNK


def test_bursts_with_good_fills_between_them_are_no_lasting_fault(rig, fills):
    rig.create()
    send_junk(rig, minutes_ago=2)
    send_fills(rig, fills[:3000], minutes_ago=0.5)
    send_junk(rig)
    assert f"rows={2 * JUNK + 3000}," in rig.run_to_end().log


def test_fills_with_no_key_or_another_are_set_aside(rig, fills, expected):
    rig.create()
    strays = encode(fills[:2], "fills").to_list()
    send(rig, [None, "somebody else"], strays)
    rig.publish(fills)
    rig.run_to_end()
    results = rig.results()
    assert_same_as_replay(results, expected)
    assert set(results.rejected["reason", "why", "input"].rows()) == {
        ("wrong_key", "it has no key", strays[0]),
        ("wrong_key", "its key is not the agent of each of its fills", strays[1]),
    }


@pytest.mark.parametrize("fault", ["format", "key"])
def test_a_fault_that_lasts_after_a_long_good_run_stops_it_until_the_producer_is_mended(rig, fills, expected, fault):
    early, late = slices(fills, 2)
    bad = [b"junk"] * JUNK if fault == "format" else encode(late[:JUNK], "fills")
    rig.create()
    send_fills(rig, early, minutes_ago=10)
    worker = rig.worker(quiet_time="1h")
    rig.await_consumed(worker)
    for minutes_ago in (5, 0):
        send(rig, [None] * JUNK, bad, minutes_ago)

    def stopped():
        send(rig, [None], bad[:1])
        return not worker.running

    until(stopped, "the worker to stop")
    committed = rig.committed()
    for error in (worker.error(), rig.worker().error()):
        assert "have been bad for over 60 s" in error
        assert ("--format" if fault == "format" else "--from-topic") in error
    assert [offset for offset, _ in rig.committed().values()] == [offset for offset, _ in committed.values()]
    send_fills(rig, late)
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


def test_rekeying_sets_a_burst_of_junk_aside(bare_rig, fills):
    rig, target = bare_rig, f"{bare_rig.topic}-keyed"
    rig.create(partitions=1)
    send_junk(rig)
    send_fills(rig, fills[:500])
    output = rig.command("publish", "--from-topic", rig.topic, "--topic", target, "--stop-at-end").succeeded().output
    assert output.startswith(f"Published 500 fills to {target}; 5,000 rejected")
