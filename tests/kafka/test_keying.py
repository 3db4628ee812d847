"""Topics that would split an agent's windows, and `publish --from-topic`, which mends them."""

import json
import random
import time

import polars as pl
import pytest
from confluent_kafka.admin import NewPartitions

from monitor.formats import encode
from tests.kafka import hooks
from tests.kafka.rig import assert_same_as_replay, done, slices, until


def as_bytes(column):
    return column.cast(pl.Binary).to_list()


def send(rig, fills, keys=None, topic=None, partition=None):
    rig.send(
        as_bytes(keys) if keys is not None else [None] * len(fills), as_bytes(encode(fills, "fills")), topic, partition
    )


def test_one_partition_needs_no_key(rig, fills, expected):
    rig.create(partitions=1)
    send(rig, fills)
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


@pytest.mark.parametrize("keying", ["none", "instrument", "many fills a message"])
def test_a_topic_not_keyed_by_agent_stops_before_any_window(rig, fills, keying):
    rig.create()
    if keying == "many fills a message":
        rows = [json.loads(row) for row in encode(fills[:5000], "fills")]
        groups = [rows[i : i + 20] for i in range(0, len(rows), 20)]
        rig.send([group[0]["agent"].encode() for group in groups], [json.dumps(group).encode() for group in groups])
    else:
        send(rig, fills, fills["instrument"] if keying == "instrument" else None)
    assert f"monitor publish --from-topic {rig.topic}" in rig.worker().error()
    assert rig.results().windows.is_empty()


def test_a_key_that_decides_the_agent_may_be_accepted(rig, fills, expected):
    rig.create()
    send(rig, fills, "account:" + fills["agent"])
    rig.run_to_end(key_is_agent=False)
    assert_same_as_replay(rig.results(), expected)


def test_an_agent_in_two_workers_partitions_stops_them(rig, fills):
    own = fills.filter(agent=fills["agent"][0])[:20]
    rig.create(partitions=2)
    workers = [rig.worker(), rig.worker(worker_id="b")]
    until(lambda: all(len(worker.partitions) == 1 for worker in workers), "a partition each", workers)
    for partition in (0, 1):
        send(rig, own, own["agent"], partition=partition)
    assert all("so its windows would be split" in worker.error() for worker in workers)


def test_a_topic_that_grows_stops_running_and_starting_workers(rig, fills):
    rig.publish(fills[:1000])
    worker = rig.worker().says("serving")
    rig.admin.create_partitions([NewPartitions(rig.topic, 6)])[rig.topic].result()
    for error in (worker.error(), rig.worker().error()):
        assert "has 6 partitions, but this name's state is for 4" in error
        assert "--from-topic" in error


def test_rekeying_merges_by_time_exactly_once_through_kills(rig, fills, expected, client_name):
    source, chance = f"{rig.topic}-by-instrument", random.Random(2)
    rig.create(source)
    rig.create()
    # An instant is written whole to one partition, so that only the merge can put an agent's fills in order.
    send(rig, fills, (fills["time"] // 1000 % 11).cast(pl.String), source)
    rig.send([None], [b"broken"], source)
    arguments = "publish", "--from-topic", source, "--topic", rig.topic

    def copied():
        return sum(rig.client.offsets(rig.create(), "high_watermark").values())

    for _ in range(3):
        process, before = rig.command(*arguments, client=client_name, setup=hooks.small_batches), copied()
        until(lambda: copied() > before + 500 or before > len(fills) - 500, "some to be copied", [process])  # noqa: B023
        time.sleep(chance.uniform(0, 0.05))
        process.kill()
    rig.command(*arguments, "--stop-at-end", client=client_name).succeeded()
    assert sum(map(len, rig.messages(rig.topic))) == len(fills)
    rig.run_to_end()
    results = rig.results()
    assert_same_as_replay(results, expected)
    assert results.rejected["input"].to_list() == ["broken"]


def test_rekeying_outlasts_failures_and_counts_each_fill_once(bare_rig, fills):
    rig, source = bare_rig, f"{bare_rig.topic}-raw"
    rig.create(source)
    send(rig, fills[:20_000], topic=source)
    arguments = "publish", "--from-topic", source, "--topic", rig.topic, "--stop-at-end"
    process = rig.command(*arguments, setup=hooks.refuse_every_other_copy).succeeded()
    assert "refused on purpose" in process.log
    assert process.output == f"Published 20,000 fills to {rig.topic}\n"
    assert sum(map(len, rig.messages(rig.topic))) == 20_000


def test_rekeying_follows_a_live_topic_and_notices_lost_offsets(bare_rig, fills):
    rig, source = bare_rig, f"{bare_rig.topic}-raw"
    rig.create(source)
    rig.create()
    arguments = "publish", "--from-topic", source, "--topic", rig.topic
    process, sent = rig.command(*arguments), 0
    for part in slices(fills[:3000], 3):
        send(rig, part, topic=source)
        sent += len(part)
        until(lambda: sum(map(len, rig.messages(rig.topic))) == sent, "the copy", [process])  # noqa: B023
    assert process.stop().output == f"Published 3,000 fills to {rig.topic}\n"
    done(rig.admin.delete_consumer_groups([f"{rig.topic}.rekey"]))
    assert "copying could repeat fills" in rig.command(*arguments).error()
