"""Live quotes and books."""

import dataclasses
import json

import polars as pl
import pytest

from monitor.events import SECOND, TOP_OF_BOOK
from monitor.formats import encode
from monitor.model import Model
from tests.kafka import hooks
from tests.kafka.rig import IMPATIENT, assert_same_as_replay, assert_same_neurons, read_events, slices, until
from tests.support import monitor


@pytest.fixture(scope="module")
def feeds(market):
    return {kind: read_events(market / f"{kind}.parquet", kind) for kind in ("quotes", "books")}


@pytest.fixture(scope="module")
def joined(market, model_folder, tmp_path_factory):
    """A replay of fills that get their quotes from the feeds."""
    folder = tmp_path_factory.mktemp("joined")
    pl.read_parquet(market / "orders.parquet").drop(TOP_OF_BOOK).write_parquet(folder / "orders.parquet")
    given = "--quotes", market / "quotes.parquet", "--books", market / "books.parquet"
    monitor(
        "replay", folder / "orders.parquet", *given, "--model", model_folder, "--out", folder / "out", "--no-report"
    )
    return folder / "out"


def feed_flags(rig, kinds=("quotes", "books")):
    for kind in kinds:
        rig.create(f"{rig.topic}-{kind}", 2)
    return [word for kind in kinds for word in (f"--{kind}-topic", f"{rig.topic}-{kind}")]


def publish_feeds(rig, feeds, start=0, end=2**62):
    for kind, events in feeds.items():
        rig.publish(events.filter(pl.col("time").is_between(start, end, "left")), f"{rig.topic}-{kind}", kind, 2)


def test_a_backlog_is_joined_as_in_the_replay_however_little_is_held(rig, fills, feeds, joined, client_name):
    rig.publish(fills.drop(TOP_OF_BOOK))
    publish_feeds(rig, feeds)
    worker = rig.run_to_end(*feed_flags(rig), client=client_name, setup=hooks.small_batches, commit_interval="1ms")
    assert "join_timeouts=0" in worker.log
    results = rig.results()
    assert_same_as_replay(results, joined)
    assert_same_neurons(results.neurons, joined)


def test_orders_wait_for_late_feeds_through_restarts_and_a_second_worker(rig, fills, feeds, joined):
    parts, flags = slices(fills.drop(TOP_OF_BOOK), 4), feed_flags(rig)
    borders = [0, *(part["time"][0] for part in parts[1:]), 2**62]
    rig.create()
    workers = {}
    for number, (part, worker_id) in enumerate(zip(parts, "aaba", strict=True)):
        if worker_id in workers:
            workers[worker_id].kill()
        workers[worker_id] = rig.worker(*flags, worker_id=worker_id, join_wait="1h").says("serving")
        rig.publish(part)
        publish_feeds(rig, feeds, borders[number], borders[number + 1])
        rig.await_consumed(*workers.values(), topic=f"{rig.topic}-books")
        until(lambda: windows_until(rig) > part["time"][len(part) // 2], "windows", workers.values())  # noqa: B023
    for worker in workers.values():
        worker.stop()
    rig.run_to_end(*flags)
    results = rig.results()
    assert_same_as_replay(results, joined)
    assert_same_neurons(results.neurons, joined)


def test_a_book_from_the_future_does_not_stop_orders_from_waiting(rig, fills, feeds, joined):
    """It is the last of its partition, in which the feed is then silent."""
    fills, topic = fills.drop(TOP_OF_BOOK), f"{rig.topic}-books"
    rig.create(topic, 3)
    future = encode(feeds["books"][:1].with_columns(time=4_070_908_800 * SECOND), "books")
    rig.send([None], [future[0].encode()], topic, 2)
    publish_feeds(rig, {"quotes": feeds["quotes"]})
    rig.publish(fills)
    flags = feed_flags(rig)
    worker = rig.worker(*flags, join_wait="1h", quiet_time="1h", environment=IMPATIENT)
    worker.stalls("waits for quotes or books")
    assert worker.total("monitor_orders_total") == 0
    rig.send([None] * len(feeds["books"]), encode(feeds["books"], "books").cast(pl.Binary).to_list(), topic, 0)
    until(lambda: windows_until(rig) > fills["time"][len(fills) // 2], "windows", [worker])
    worker.stop()
    rig.run_to_end(*flags)
    assert_same_as_replay(rig.results(), joined)


def windows_until(rig):
    windows = rig.results().windows
    return windows["end_time"].cast(pl.Int64).max() if len(windows) else 0


def test_orders_go_on_without_a_stalled_feed_and_a_metric_shows_it(rig, fills, feeds, expected):
    publish_feeds(rig, {"books": feeds["books"]}, end=fills["time"][len(fills) // 2])
    rig.publish(fills)
    worker = rig.worker(*feed_flags(rig, ["books"]), join_wait="300ms")
    rig.await_consumed(worker)
    stalled_at = feeds["books"].filter(pl.col("time") < fills["time"][len(fills) // 2])["time"].max()
    late = (fills["time"] > stalled_at).sum()
    until(lambda: worker.total("monitor_exceptions_total", kind="join_timeouts") == late, "the count", [worker])
    total = len(pl.read_parquet(expected / "windows.parquet"))
    until(lambda: worker.total("monitor_windows_total") == total, "all windows", [worker])


@pytest.mark.parametrize("every", [None, "30m"])
def test_books_alone_give_each_neuron_once(rig, market, feeds, model_folder, tmp_path, every):
    dataclasses.replace(Model.load(model_folder), behavior=None).save(tmp_path / "model")
    (tmp_path / "config.yaml").write_text(json.dumps({"input": {"books": {"every": every}}}))
    rig.command("replay", "--books", market / "books.parquet", "--out", "out", "--no-report").succeeded()
    arguments = "run", "--books-topic", rig.topic, "--port", 0, "--stop-at-end"
    for part in (feeds["books"][:1001], feeds["books"][1001:]):
        rig.publish(part, kind="books", partitions=2)
        rig.command(*arguments).succeeded()
    assert_same_neurons(rig.results().neurons, tmp_path / "out")
    rig.admin.delete_consumer_groups([rig.topic])[rig.topic].result()
    assert "has expired or was deleted" in rig.command(*arguments).error()
