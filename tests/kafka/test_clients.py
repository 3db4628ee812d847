"""One suite for both clients."""

import gc
import socket
import tracemalloc
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import TopicPartition as ClientPartition

from monitor.errors import MonitorError
from monitor.kafka.clients import connect
from monitor.kafka.clients.protocol import Committed, InterruptedKafkaError
from monitor.kafka.messages import MAX_POLL_RECORDS, TopicPartition
from monitor.kafka.stream import Stream
from tests.kafka.rig import CLIENTS, done, until


@pytest.fixture
def client(bare_rig, client_name):
    with connect(bare_rig.config.kafka.model_copy(update={"client": client_name})) as connected:
        yield connected


def read_all(client, tps):
    found = defaultdict(list)
    with closing(Stream(client, dict.fromkeys(tps, 0), client.offsets(tps, "high_watermark"))) as stream:
        for messages in stream.drain():
            found[messages.tp] += zip(messages.keys.to_pylist(), messages.values.to_pylist(), strict=True)
    return found


@contextmanager
def joined(client, topic, member):
    with closing(client.group(topic, member, f"label-{member}")) as group:
        group.join([topic])
        yield group
        group.leave()


def test_topics_are_created_once_with_their_options(bare_rig, client):
    assert client.partitions(bare_rig.topic) == 0
    client.create_topic(bare_rig.topic, 3, {"cleanup.policy": "compact"})
    client.create_topic(bare_rig.topic, 5, {})
    assert until(lambda: client.partitions(bare_rig.topic), "the topic") == 3
    assert client.topic_option(bare_rig.topic, "cleanup.policy") == "compact"


def test_keys_go_where_java_puts_them(bare_rig, client):
    # The hashes are those of Kafka's own tests of Utils.murmur2, and that of no bytes.
    hashes = {b"21": -973932308, b"foobar": -790332482, b"a-little-bit-long-string": -985981536, b"": 275646681}
    tps = bare_rig.create(partitions=7)
    with closing(client.writer()) as writer:
        writer.send(bare_rig.topic, list(hashes), [b"value"] * len(hashes))
        writer.flush()
    found = {key: tp.partition for tp, records in read_all(client, tps).items() for key, _ in records}
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


def test_a_poll_is_bounded_in_bytes_and_the_next_goes_on_from_there(bare_rig, client, monkeypatch):
    (tp,) = bare_rig.create(partitions=1)
    bare_rig.send([None] * 9000, values := [b"%09d" % number for number in range(9000)])
    monkeypatch.setattr("monitor.kafka.messages.MAX_BATCH_BYTES", 20_000)
    with closing(Stream(client, {tp: 0}, {tp: 9000})) as stream:
        polls = list(stream.drain())
    assert max(map(len, polls)) <= 2 * MAX_POLL_RECORDS + 1
    assert [value for messages in polls for value in messages.values.to_pylist()] == values
    assert [offset for messages in polls for offset in messages.offsets] == list(range(9000))


def test_what_was_read_is_freed_without_the_collector_which_seldom_runs(bare_rig):
    (tp,) = bare_rig.create(partitions=1)
    bare_rig.send([None] * 400, [bytes(100_000)] * 400)
    with connect(bare_rig.config.kafka) as client, closing(Stream(client, {tp: 0})) as stream:
        until(stream.poll, "the first messages")
        gc.disable()
        tracemalloc.start()
        try:
            until(lambda: stream.poll() and stream.caught_up, "the rest")
            assert tracemalloc.get_traced_memory()[0] < 15e6
        finally:
            tracemalloc.stop()
            gc.enable()


def test_a_bootstrap_server_that_never_answers_stops_no_reader(bare_rig):
    settings = bare_rig.config.kafka
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"127.0.0.1:{silent.getsockname()[1]},{settings.bootstrap_servers}"
        with connect(
            settings.model_copy(update={"bootstrap_servers": servers, "timeout": timedelta(seconds=10)})
        ) as client:
            for _ in range(10):
                client.reader().close()


def test_messages_of_several_topics_keep_their_places_and_order(bare_rig, client):
    tps = bare_rig.create(partitions=2) + bare_rig.create(f"{bare_rig.topic}-other", 2)
    sent = {tp: [(b"%d" % i, None if i == 5 else f"{tp}{i}".encode()) for i in range(500)] for tp in tps}
    with closing(client.writer()) as writer:
        for tp, records in sent.items():
            writer.send(tp.topic, *zip(*records, strict=True), tp.partition)
        writer.flush()
    assert read_all(client, tps) == sent


def test_a_reader_sees_committed_messages_only_and_passes_a_final_abort(bare_rig, client):
    (tp,) = bare_rig.create(partitions=1)
    with closing(client.group(tp.topic)) as group, closing(client.writer(tp.topic)) as first:
        first.begin()
        first.send(tp.topic, [b"k"], [b"kept"], 0)
        first.commit({tp: Committed(1, "note")}, group.outsider())
        first.begin()
        first.send(tp.topic, [b"k"], [b"aborted"], 0)
        first.flush()
        assert client.offsets([tp], "end") == {tp: 2}
        assert client.offsets([tp], "high_watermark") == {tp: 3}
        with closing(client.writer(tp.topic)), pytest.raises(InterruptedKafkaError):
            first.commit({tp: Committed(2)}, group.outsider())
    for name in CLIENTS:
        with connect(client.settings.model_copy(update={"client": name})) as any_client:
            group = any_client.group(tp.topic)
            assert group.committed([tp]) == {tp: Committed(1, "note")}
            group.close()
    assert read_all(client, [tp]) == {tp: [(b"k", b"kept")]}


def test_a_held_partition_resumes_where_it_was(bare_rig, client):
    (tp,) = bare_rig.create(partitions=1)
    values = [b"%d" % number for number in range(1000)]
    bare_rig.send(values, values)
    read = []
    with closing(Stream(client, {tp: 0})) as stream:
        while not stream.caught_up:
            stream.hold([])
            if found := stream.poll(1, limit=300):
                read += found[0].values.to_pylist()
                stream.hold([tp])
                assert not stream.poll(0.05)
    assert read == values


def test_offsets_by_time_and_after_deletion(bare_rig, client):
    (tp,) = bare_rig.create(partitions=1)
    bare_rig.send([b"k"] * 10, [b"v"] * 10)
    with closing(client.reader()) as reader:
        done(bare_rig.admin.delete_records([ClientPartition(*tp, 4)]))
        assert client.offsets([tp], "earliest") == {tp: 4}
        assert client.offsets([tp], datetime.now(UTC) + timedelta(hours=1)) == {tp: -1}
        assert client.offsets([tp], datetime.now(UTC) - timedelta(hours=1)) == {tp: 4}
        reader.add({tp: 2})
        with pytest.raises(MonitorError, match="no longer holds offset 2"):
            until(lambda: reader.poll(10, 0.1), "the error")


def test_members_share_partitions_and_an_outdated_assignment_cannot_commit(bare_rig, client):
    topic, tps = bare_rig.topic, set(bare_rig.create())
    with joined(client, topic, "a") as first, closing(client.writer(topic)) as writer:
        alone = until(first.poll, "an assignment")
        assert alone.tps == tps
        assert first.poll() is alone
        assert first.committed(tps) == {}
        with connect(bare_rig.config.kafka) as other, joined(other, topic, "b") as second:
            until(lambda: all([first.poll() not in (None, alone), second.poll()]), "a rebalance")
            assert first.poll().tps == tps - second.poll().tps == {TopicPartition(topic, 0), TopicPartition(topic, 1)}
            assert client.members(topic) == {"a": "label-a", "b": "label-b"}
            writer.begin()
            with pytest.raises(InterruptedKafkaError):
                writer.commit({TopicPartition(topic, 3): Committed(9)}, alone)
        assert client.members(topic) == {"a": "label-a"}
    assert client.members(topic) == {}
