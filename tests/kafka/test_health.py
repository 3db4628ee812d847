"""A worker that makes no progress fails /healthz, says why, and passes again when the cause is gone."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.kafka.clients.protocol import InterruptedKafkaError, within
from monitor.kafka.progress import Progress
from monitor.ops.health import Health
from tests.kafka import hooks
from tests.kafka.rig import IMPATIENT, assert_same_as_replay, read_events, until


def test_an_idle_worker_is_healthy_and_one_stuck_in_a_batch_is_not(rig, fills):
    rig.create()
    worker = rig.worker(setup=hooks.halt_in_batch, environment=IMPATIENT).says("serving").becomes_healthy()
    time.sleep(3)
    worker.becomes_healthy()
    (rig.folder / "gate").touch()
    rig.publish(fills[:100])
    worker.stalls("stuck in a batch")
    (rig.folder / "at-gate").unlink()
    worker.becomes_healthy()


def test_one_partition_behind_a_producers_open_transaction_is_a_stall(rig, fills):
    rig.create()
    with closing(rig.client.writer(f"{rig.topic}-hung")) as writer:
        writer.begin()
        writer.send(rig.topic, [b"k"], [b"v"], 2)
        writer.flush()
        worker = rig.worker(environment=IMPATIENT).stalls(f"{rig.topic}[2] is held up")
    worker.becomes_healthy()


def test_fills_that_wait_long_for_a_feed_are_a_stall(rig, fills):
    rig.create(books := f"{rig.topic}-books", 1)
    rig.publish(fills[:100])
    rig.worker("--books-topic", books, join_wait="1h", environment=IMPATIENT).stalls("waits for quotes or books")


def test_fills_that_wait_for_a_feeds_backlog_are_no_stall(rig, fills, market):
    quotes, topic = read_events(market / "quotes.parquet", "quotes"), f"{rig.topic}-quotes"
    rig.publish(quotes[:20_000], topic, "quotes", 1)
    rig.publish(fills[-100:])
    worker = rig.worker("--quotes-topic", topic, join_wait="1h", setup=hooks.slow_feeds, environment=IMPATIENT)
    until(lambda: worker.says("serving").total("monitor_rows_total", input="quotes") > 5000, "quotes", [worker])
    assert (worker.get("/healthz")[0], worker.total("monitor_fills_total")) == (200, 0)


def test_a_commit_that_lands_unanswered_is_still_announced_and_counted(rig, fills, expected):
    rig.publish(fills)
    worker = rig.run_to_end(setup=hooks.lose_answers_to_commits)
    assert_same_as_replay(results := rig.results(), expected)
    assert "no answer, on purpose" in worker.log
    assert f"rows={len(fills)}," in worker.log
    assert len(worker.output.splitlines()) == len(results.alerts) > 0


def test_commits_that_always_fail_are_a_stall_although_state_is_restored_each_time(rig, fills):
    rig.publish(fills[:1000])
    (rig.folder / "gate").touch()
    worker = rig.worker(setup=hooks.refuse_results, environment=IMPATIENT).stalls("refused on purpose")
    until(lambda: worker.log.count("going back") > 3, "more attempts", [worker])
    assert worker.get("/healthz")[0] == 503
    (rig.folder / "gate").unlink()
    rig.await_consumed(worker.becomes_healthy())


def test_a_reader_that_silently_gets_nothing_is_replaced(rig, fills):
    rig.publish(fills[:1000])
    worker = rig.worker(setup=hooks.deaf_first_reader, timeout="2s")
    rig.await_consumed(worker)
    assert "has not come for 6 s" in worker.log


def test_a_partitions_first_report_is_no_progress():
    health = Health()
    health.failed("an outage")
    progress = Progress(health)
    progress.committed({"p": 5}, {"p": 9}, str)
    assert health.failure == "an outage"
    progress.committed({"p": 6}, {"p": 9}, str)
    assert health.failure == ""


def test_restoring_the_same_state_again_is_no_progress():
    beats = []
    progress = Progress(SimpleNamespace(failure="", beat=lambda: beats.append(1)))
    for offset in (1, 2, 1, 2, 3):
        progress.restored("p", offset)
    assert len(beats) == 3


def test_a_call_that_never_returns_is_left_behind():
    with pytest.raises(InterruptedKafkaError, match=r"no answer within 0\.1 s"):
        within(0.1, lambda: time.sleep(5))


def test_a_slow_call_is_awaited_while_answers_come():
    finished, unanswered = [], iter(range(10_000, 0, -1))
    within(0.02, lambda: finished.append(time.sleep(0.2)), lambda: next(unanswered))
    assert finished
