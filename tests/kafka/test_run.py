"""`monitor run` as an operator meets it."""

import json
import signal
import time
from datetime import UTC, datetime

import polars as pl
import pytest

from monitor.formats import encode
from tests.kafka import hooks
from tests.kafka.broker import free_port
from tests.kafka.rig import assert_same_as_replay, assert_same_windows, replay_alerts, slices, until


def test_results_equal_the_replays_and_alerts_reach_standard_output(rig, market, expected, client_name):
    published = rig.command("publish", market / "orders.parquet", "--topic", rig.topic, client=client_name)
    summary = json.loads((expected / "summary.json").read_text())
    assert published.succeeded().output == f"Published {summary['rows']:,} fills to {rig.topic}\n"
    worker = rig.run_to_end(client=client_name)
    assert_same_as_replay(rig.results(), expected)
    assert f"orders={summary['orders']}, windows={summary['windows']}," in worker.log
    announced = [json.loads(line)["id"] for line in worker.output.splitlines()]
    assert sorted(announced) == sorted(replay_alerts(expected)["id"]) != []
    assert rig.client.topic_option(f"{rig.topic}.windows", "retention.ms") == str(90 * 86_400_000)


def test_a_muted_agents_alerts_are_recorded_but_not_announced(rig, fills, expected):
    agent = replay_alerts(expected)["agent"][0]
    (rig.folder / "config.yaml").write_text(json.dumps({"alerts": {"muted": {agent: "2099-01-01"}}}))
    rig.publish(fills)
    assert f'"agent":"{agent}"' not in rig.run_to_end().output
    assert rig.results().alerts.filter(agent=agent)["muted"].mean() == 1


def test_a_quiet_agents_last_order_completes_its_window(rig, fills, expected, client_name):
    window = pl.read_parquet(expected / "windows.parquet").head(1)
    own = fills.filter(pl.col("time") <= window["end_time"].cast(pl.Int64)[0], agent=window["agent"][0])
    rig.create()
    worker = rig.worker(client=client_name).says("serving")
    assert worker.get("/readyz")[0] == 200
    rig.publish(own)
    until(lambda: worker.total("monitor_windows_total") == 1, "the window", [worker])
    assert_same_windows(rig.results().windows, window)
    assert worker.total("monitor_latency_seconds_count") > 0
    until(lambda: [s.value for s in worker.metric("monitor_consumer_lag")] == [0] * 4, "no lag", [worker])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_and_splits_no_order(rig, fills, expected, number):
    continues = pl.col("aggressor") & pl.struct("agent", "time", "order_id").is_first_distinct().not_()
    middle = fills.select(continues).to_series().arg_true()[100]
    rig.publish(fills[:middle])
    worker = rig.worker(quiet_time="1h")
    rig.await_consumed(worker)
    worker.stop(number)
    assert rig.client.members(rig.topic) == {}
    rig.publish(fills[middle:])
    rig.run_to_end()
    assert_same_as_replay(rig.results(), expected)


def test_stop_at_end_leaves_later_messages(rig, fills):
    early, late = slices(fills, 2)
    rig.publish(early, partitions=1)
    (rig.folder / "gate").touch()
    worker = rig.worker("--stop-at-end", setup=hooks.halt_in_batch)
    until((rig.folder / "at-gate").exists, "a batch", [worker])
    rig.publish(late)
    (rig.folder / "at-gate").unlink()
    assert f"rows={len(early)}," in worker.succeeded().log


def test_start_applies_to_a_new_name_only(rig, fills):
    rig.publish(fills[:300])
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat()
    rig.publish(fills[300:500])
    assert "rows=0," in rig.run_to_end("--start", "latest").log
    assert "rows=200," in rig.run_to_end("--start", between, "--name", f"{rig.topic}-trial").log
    rig.publish(fills[500:550])
    assert "rows=50," in rig.run_to_end("--start", "latest").log
    assert "write earliest, latest, or a time" in rig.worker("--start", "noon").error()


def test_broken_messages_are_set_aside_and_change_nothing(rig, fills, expected):
    early, late = slices(fills, 2)
    negative = encode(early[:1].with_columns(side=1, quantity=-1.0), "fills")[0].encode()
    broken = [b"not json", b"\xff\xfe", b"[" * 900_000, b'{"agent": "x"}', negative]
    rig.publish(early)
    rig.send([None] * len(broken) + [b"x"], [*broken, None], partition=2)
    rig.publish(late)
    rig.run_to_end()
    results = rig.results()
    assert_same_as_replay(results, expected)
    assert len(results.rejected) == len(broken)
    assert results.rejected["input"][0] == "not json"
    assert results.rejected["where"][0].startswith(f"{rig.topic}[2], offset ")


def test_a_resend_changes_no_result_and_what_is_too_old_is_set_aside(rig, fills, expected):
    early, late = slices(fills, 2)
    rig.publish(early)
    rig.run_to_end()
    rig.publish(early[-5000:])
    worker = rig.worker()
    rig.await_consumed(worker)
    until(lambda: worker.total("monitor_fills_total") == 5000, "the resend to be counted", [worker])
    copies, too_old = (worker.total("monitor_fills_total", outcome=name) for name in ("duplicates", "too_old"))
    assert copies + too_old == 5000
    assert worker.total("monitor_rejected_total", reason="too_old") == too_old > 0
    worker.stop()
    rig.publish(late)
    rig.run_to_end()
    assert_same_as_replay(results := rig.results(), expected)
    assert results.rejected["reason"].to_list() == ["too_old"] * int(too_old)


def test_a_topic_of_mostly_broken_messages_stops_it_with_nothing_consumed(rig):
    rig.create(partitions=1)
    rig.send([None] * 50, [b"8=FIX.4.4"] * 50)
    assert "50 of 50 rows of fills were rejected" in rig.worker("--stop-at-end").error()
    assert [offset for offset, _ in rig.committed().values()] == [0]


def test_a_stream_without_the_models_columns_gives_no_window(rig, fills):
    rig.publish(fills.drop("bid", "ask", "bid_size", "ask_size"))
    assert "the model was trained with bid" in rig.worker().error()
    assert rig.results().windows.is_empty()


def test_an_absent_topic_or_broker_is_one_line(rig, client_name):
    absent = rig.worker(client=client_name)
    assert f"there is no topic {rig.topic}" in absent.error()
    assert rig.client.partitions(rig.topic) == 0
    servers = f"127.0.0.1:{free_port()}"
    unreachable = rig.worker("--bootstrap-servers", servers, client=client_name, timeout="1s")
    assert f"cannot connect to Kafka at {servers}" in unreachable.error()
    assert [len(process.log.splitlines()) for process in (absent, unreachable)] == [1, 1]
