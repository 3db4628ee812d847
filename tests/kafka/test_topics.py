"""Topics that are made again, and topics that take only small messages."""

import re

import polars as pl
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from monitor.events import TOP_OF_BOOK
from monitor.kafka.topics import KEPT_FOR_GOOD, STATE_OPTIONS
from tests.kafka.rig import CLIENTS, assert_same_as_replay, done, read_events, slices, until

SMALL = {"max.message.bytes": str(256 * 1024)}


def test_a_topic_made_again_is_read_from_its_start(rig, fills, expected):
    """First under a running worker, then between two runs, then with the offsets reset by hand as well."""
    parts = slices(fills, 10)
    first, second, third, fourth = parts[0], pl.concat(parts[1:3]), pl.concat(parts[3:6]), pl.concat(parts[6:])
    rig.publish(first)
    workers = [rig.worker(client=name, worker_id=name, quiet_time="1h", timeout="10s") for name in CLIENTS]
    until(lambda: all(len(worker.partitions) == 2 for worker in workers), "two partitions each", workers)
    rig.await_consumed(*workers)
    rig.delete(rig.topic)
    rig.publish(second)
    rig.await_consumed(*workers)
    assert all("was made again" in worker.stop().log for worker in workers)
    rig.delete(rig.topic)
    rig.publish(third)
    assert f"rows={len(third)}," in rig.run_to_end().log
    rig.delete(rig.topic)
    rig.publish(fourth)
    starts = [TopicPartition(*tp, 0) for tp in rig.create()]
    done(rig.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(rig.topic, starts)]))
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


def test_a_feed_made_again_is_read_from_its_start(rig, fills, market):
    quotes, topic = read_events(market / "quotes.parquet", "quotes"), f"{rig.topic}-quotes"
    first, second = slices(fills[-2000:], 2)
    second = second.drop(TOP_OF_BOOK)
    rig.publish(first)
    rig.publish(quotes, topic, "quotes", 1)  # The state now names an offset far into these.
    rig.run_to_end("--quotes-topic", topic)
    rig.delete(topic)
    rig.publish(second)
    rig.publish(quotes.filter(pl.col("time") >= first["time"][0]), topic, "quotes", 1)
    log = rig.run_to_end("--quotes-topic", topic).log
    assert f"rows={len(second)}," in log
    assert "unquoted=0" in log


def test_a_state_topic_made_again_under_a_worker_stops_it(rig, fills):
    rig.publish(fills[:1000])
    worker = rig.worker(transaction_timeout="5s").says("serving")
    rig.delete(rig.state().topic)
    assert "lacks state that was committed" in worker.error()


def test_everything_fits_in_messages_of_256_kb(rig, market, expected, client_name):
    rig.create(partitions=2, options=SMALL)
    for suffix, options in {"windows": {}, "rejected": {}, "agents": KEPT_FOR_GOOD}.items():
        rig.create(f"{rig.topic}.{suffix}", 2, options | SMALL)
    rig.create(rig.state().topic, 2, STATE_OPTIONS | {"max.message.bytes": "50000"})  # This market's state is small.
    rig.send([None], [b"\1" * 100_000])  # As JSON, six times as long.
    rig.command("publish", market / "orders.parquet", "--topic", rig.topic, client=client_name).succeeded()
    assert "going back" not in rig.run_to_end(client=client_name).log
    rig.run_to_end(client=client_name)
    results = rig.results()
    assert_same_as_replay(results, expected)
    assert results.rejected["input"].str.starts_with("\1" * 1000).to_list() == [True]
    assert max(len(value) for m in rig.messages(rig.state().topic) for value in m.values.to_pylist()) > 45_000


def test_publish_says_how_far_it_came(bare_rig, client_name):
    rig, sizes = bare_rig, [2] * 20 + [50_000]
    rig.create(partitions=1, options=SMALL)
    books = {
        "time": [f"2025-03-03T10:00:{second:02}Z" for second in range(len(sizes))],
        "instrument": "X",
        "bid_prices": [[100_000.5 - level for level in range(size)] for size in sizes],
        "ask_prices": [[100_001.5 + level for level in range(size)] for size in sizes],
        **{name: [[1.0] * size for size in sizes] for name in ("bid_sizes", "ask_sizes")},
    }
    pl.DataFrame(books).write_parquet(rig.folder / "books.parquet")
    error = rig.command("publish", "books.parquet", "--topic", rig.topic, client=client_name).error()
    assert re.search("too.?large", error, re.IGNORECASE)
    assert f"Published 20 books to {rig.topic} (the earliest, up to 2025-03-03T10:00:19" in error
    assert sum(map(len, rig.messages(rig.topic))) == 20


def test_the_state_topic_has_short_segments(bare_rig):
    bare_rig.create(partitions=1, options=STATE_OPTIONS)
    assert bare_rig.client.topic_option(bare_rig.topic, "segment.ms") == "600000"
