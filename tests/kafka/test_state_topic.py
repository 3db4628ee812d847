"""What a worker finds in the state topic and in its group's offsets: more rows of the failure table."""

import dataclasses
import json
import signal
from contextlib import closing

import polars as pl
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from monitor.kafka.state import CHECKPOINT
from monitor.kafka.topics import STATE_OPTIONS
from monitor.model import Model
from tests.kafka import hooks
from tests.kafka.rig import assert_same_as_replay, assert_same_windows, done, replay_alerts, slices, until


def records(rig):
    """(offset, key, value) of the first state partition."""
    own = [messages for messages in rig.messages(rig.state().topic) if messages.tp == rig.state()]
    return [row for m in own for row in zip(m.offsets.tolist(), m.keys.to_pylist(), m.values.to_pylist(), strict=True)]


def reset_to_earliest(rig):
    earliest = rig.client.offsets(rig.create(partitions=1), "earliest")
    parts = [TopicPartition(*tp, offset) for tp, offset in earliest.items()]
    done(rig.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(rig.topic, parts)]))


@pytest.fixture
def halfway(rig, fills):
    """One partition, of which a worker has read the first half. The second is published but unread."""
    early, late = slices(fills, 2)
    rig.publish(early, partitions=1)
    rig.run_to_end(setup=hooks.frequent_snapshots)
    rig.publish(late)
    return rig


@pytest.fixture(scope="module")
def retrained(model_folder, tmp_path_factory):
    """Another model id, with the same windows."""
    model, folder = Model.load(model_folder), tmp_path_factory.mktemp("retrained")
    dataclasses.replace(model, maps={}).save(folder)
    assert Model.load(folder).id != model.id
    return folder


def test_an_empty_state_topic_and_empty_partitions(rig, fills, expected, client_name):
    rig.create()
    rig.run_to_end(client=client_name)
    assert rig.results().windows.is_empty()
    rig.publish(fills)
    rig.run_to_end(client=client_name)
    assert_same_as_replay(rig.results(), expected)


def test_state_stays_bounded_and_restores_over_the_gaps_of_compaction(rig, fills, expected, client_name):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "100"}
    rig.create(rig.state().topic, 1, STATE_OPTIONS | eager)
    rig.create(partitions=1)
    *early, late = slices(fills, 12)
    worker = rig.worker(setup=hooks.frequent_snapshots)
    for part in early:
        rig.publish(part)
        rig.await_consumed(worker)
    worker.stop()
    written = rig.client.offsets([rig.state()], "end")[rig.state()]
    until(lambda: len(records(rig)) < written / 2, "compaction")
    live = {key: value for _, key, value in records(rig)}
    checkpoint = json.loads(live.pop(CHECKPOINT))
    assert {key for key, value in live.items() if value} == {b"%d" % n for n in range(checkpoint["records"])}
    assert (checkpoint["format"], checkpoint["model"]) == (1, Model.load(rig.model).id)
    rig.publish(late)
    rig.run_to_end(client=client_name)
    assert_same_as_replay(rig.results(), expected)


def test_a_commit_writes_only_what_changed(rig, fills):
    rig.publish(fills[:-1], partitions=1)
    rig.run_to_end()
    before = records(rig)
    rig.publish(fills[-1:])
    rig.run_to_end()
    added = records(rig)[len(before) :]
    assert 0 < sum(len(value) for *_, value in added) < sum(len(value) for *_, value in before) / 10
    assert max(len(value) for *_, value in before) < 1_000_000


@pytest.mark.parametrize("ending", ["aborted", "left open"])
def test_state_that_ends_on_an_uncommitted_transaction(halfway, expected, client_name, ending):
    """In every other test it ends on a commit marker."""
    rig, state = halfway, halfway.state()
    with closing(rig.client.writer(f"{rig.topic}.dead")) as writer:
        writer.begin()
        writer.send(state.topic, [b"0", CHECKPOINT], [b"\1nonsense", b"nonsense"], 0)
        writer.flush()
        if ending == "aborted":
            rig.client.writer(f"{rig.topic}.dead").close()
        worker = rig.worker("--stop-at-end", client=client_name)
        if ending == "left open":
            until(lambda: "restoring" in worker.get("/readyz")[1], "the restore to wait", [worker])
            assert not worker.partitions
    worker.succeeded()
    assert_same_as_replay(rig.results(), expected)


def test_lost_state_stops_the_worker(halfway):
    rig, state = halfway, halfway.state()
    rig.send([b"1"], [None], state.topic, 0)
    rig.send([CHECKPOINT], [json.dumps(json.loads(records(rig)[-2][2]) | {"records": 999}).encode()], state.topic, 0)
    assert "lacks state that was committed" in rig.worker().error()
    done(rig.admin.delete_topics([state.topic]))
    until(lambda: not rig.client.partitions(state.topic), "the deletion")
    assert "lacks state that was committed" in rig.worker().error()


def test_state_of_another_format_stops_the_worker(halfway):
    halfway.send([CHECKPOINT], [b'{"format": 2}'], halfway.state().topic, 0)
    assert "the state has format 2" in halfway.worker().error()


def test_a_state_topic_that_is_not_compacted_is_refused(rig):
    rig.create()
    rig.create(rig.state().topic)
    assert "set its cleanup.policy to compact" in rig.worker().error()


def test_expired_group_offsets_stop_the_worker_until_they_are_reset(halfway, expected):
    rig = halfway
    done(rig.admin.delete_consumer_groups([rig.topic]))
    assert "has expired or was deleted" in rig.worker("--start", "latest").error()
    reset_to_earliest(rig)
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


def test_expired_messages_stop_the_worker_until_the_loss_is_accepted(halfway):
    rig = halfway
    ((tp, (offset, _)),) = rig.committed().items()
    done(rig.admin.delete_records([TopicPartition(*tp, offset + 10)]))
    assert f"no longer holds offset {offset}" in rig.worker().error()
    reset_to_earliest(rig)
    assert f"skipping offsets {offset} to {offset + 10}" in rig.run_to_end().log


def test_another_model_is_refused_while_a_worker_runs(rig, fills, expected, retrained):
    early, late = slices(fills, 2)
    rig.publish(early)
    first = rig.worker().says("serving")
    assert "stop the other workers" in rig.worker(model=retrained, worker_id="b", session_timeout="1s").error()
    rig.publish(late)
    rig.await_consumed(first)
    assert first.stop().log.count("serving") == 1
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


def test_a_worker_that_wakes_after_a_change_of_model_stops(rig, fills, retrained):
    rig.create()
    old = rig.worker(session_timeout="3s", setup=hooks.freeze_in_transaction, transaction_timeout="5s").says("serving")
    (rig.folder / "gate").touch()
    rig.publish(fills[:1000])
    until(lambda: not rig.client.members(rig.topic), "the paused worker's session to end")
    new = rig.worker(model=retrained, worker_id="b").says("serving")
    old.send_signal(signal.SIGCONT)
    assert "stop the other workers" in old.error()
    rig.await_consumed(new)


def test_workers_of_a_new_model_follow_a_killed_one(rig, fills, retrained):
    rig.publish(fills[:1000])
    rig.worker(session_timeout="3s").says("serving").kill()
    workers = [rig.worker(model=retrained, worker_id=name).says("serving") for name in "ab"]
    rig.await_consumed(*workers)
    assert set(rig.client.members(rig.topic).values()) == {f"monitor-{Model.load(retrained).id}"}


def test_changing_the_model_loses_no_partial_window(halfway, expected, retrained):
    before = halfway.results()
    assert "partial windows are kept" in halfway.run_to_end(model=retrained).log
    after, columns = halfway.results(), ["agent", "start_time", "end_time", "cluster", "embedding"]
    assert_same_windows(after.windows[columns], pl.read_parquet(expected / "windows.parquet", columns=columns))
    # History starts anew: an agent whose window ends within 50 orders of either role is not watched yet.
    assert after.windows[len(before.windows) :].group_by("agent").first()["watched"].mean() < 0.7


def test_a_warm_start_catches_a_change_just_after_the_switch(rig, fills, market, expected, retrained, tmp_path):
    onset = replay_alerts(expected)["onset"].str.to_datetime(time_unit="ns", time_zone="UTC").cast(pl.Int64).max()
    early, late = fills.filter(pl.col("time") < onset), fills.filter(pl.col("time") >= onset)
    rows = pl.read_parquet(market / "orders.parquet")
    rows.filter(pl.col("time").cast(pl.Int64) < late["time"][0]).write_parquet(tmp_path / "early.parquet")
    for source, out in ((tmp_path / "early.parquet", "warm"), (market / "orders.parquet", "whole")):
        rig.command("replay", source, "--model", retrained, "--out", tmp_path / out, "--no-report").succeeded()
    rig.publish(early)
    rig.run_to_end()
    rig.publish(late)
    rig.run_to_end("--warm-start", tmp_path / "warm", model=retrained)
    live, switch = rig.results(), pl.col("end_time").cast(pl.Int64) >= late["time"][0]
    assert_same_windows(live.windows.filter(switch), pl.read_parquet(tmp_path / "whole/windows.parquet").filter(switch))
    wanted = set(replay_alerts(tmp_path / "whole")["id"]) - set(replay_alerts(tmp_path / "warm")["id"])
    assert set(live.alerts.filter(model_id=Model.load(retrained).id)["id"]) == wanted != set()
