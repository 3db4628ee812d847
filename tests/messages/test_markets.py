"""The simulator's faults and ASX brokers, from files to alerts."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.cli.printing.evaluation import print_evaluation
from monitor.engine import Engine
from monitor.events import only_fills
from monitor.replay.feeds import Files
from monitor.settings.config import Config
from offline.evaluation import detection, messages
from offline.evaluation.pipeline import Scope, evaluate_model
from offline.history import read_history
from tests.kafka.rig import read_events
from tests.messages.support import EVENT, assert_true_of_its_periods, loop, merged, message_alerts, ns, with_lives
from tests.streams import in_batches


def test_each_fault_is_caught_within_200_events_and_no_open_or_close_alerts(faulty):
    faults = faulty.truth["faults"]
    assert sorted(fault["kind"] for fault in faults) == ["loop", "loop", "rejects", "stale"]
    assert sorted(faulty.results.alerts["agent"]) == sorted(fault["agent"] for fault in faults)
    for fault in faults:
        alert = faulty.alert_of(fault["agent"])
        since = pl.col("time").is_between(ns(fault["time"]), ns(alert["time"]))
        assert 0 < len(faulty.events.filter(since, agent=fault["agent"])) <= 200
        assert {"loop": "within 7 ms", "rejects": "rejected", "stale": "cancels"}[fault["kind"]] in alert["summary"]
        assert_true_of_its_periods(alert, faulty.events)
    quoter = faulty.results.agents.filter(agent=faulty.truth["never_trades"])
    assert quoter["orders", "passive_fills", "status"].rows() == [(0, 0, "watched")]


def test_message_windows_equal_a_plain_group_by(faulty):
    events = with_lives(faulty.events).with_columns(window=pl.int_range(pl.len()).over("agent") // 50)
    names = {"fills": "fill", "new": "new", "amends": "amend", "cancels": "cancel", "rejects": "reject"}
    plain = events.group_by("agent", "window").agg(
        pl.len(),
        start_time=pl.min("time"),
        end_time=pl.max("time"),
        **{name: (event == EVENT).sum() for name, event in names.items()},
        life=pl.median("life"),
    )
    found = faulty.results.message_windows.drop("score").with_columns(pl.col("^.*_time$").dt.epoch("ns"))
    expected = plain.filter(len=50).sort("agent", "window").drop("window", "len")
    assert_frame_equal(found.sort("agent", maintain_order=True), expected, check_dtypes=False, rel_tol=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_batches_and_restarts_change_nothing(faulty, model, seed):
    rng, pieces, outputs = np.random.default_rng(seed), [], []
    for batch in in_batches(faulty.events, rng, cuts=25):
        engine = Engine(model, Config())
        for piece in pieces:
            engine.restore(piece)
        outputs.append(engine.process(batch))
        pieces = list(engine.snapshot()) if rng.random() < 0.3 else pieces + engine.changes()
    for name in ("message_windows", "alerts"):
        tables = pl.concat(getattr(output, name) for output in outputs), getattr(faulty.results, name)
        assert_frame_equal(*(table.sort("agent", maintain_order=True) for table in tables), check_exact=False)


def test_a_daily_job_gives_the_same_also_if_its_first_day_has_only_fills(faulty, model, tmp_path):
    days = (
        pl.read_parquet(faulty.path).with_columns(day=pl.col("time").dt.date()).partition_by("day", include_key=False)
    )
    days[0] = only_fills(days[0])
    for day in days:
        model.replay_to(tmp_path, day, append=True, report=False)
        assert (tmp_path / "message_windows.parquet").exists() == (day is not days[0])
    daily, whole = monitor.load_results(tmp_path), model.replay(pl.concat(days))
    assert len(whole.alerts) == 4
    for name in ("message_windows", "alerts"):
        assert_frame_equal(getattr(daily, name), getattr(whole, name), check_exact=False)


def test_evaluate_reports_changes_planted_in_messages(faulty, model, monkeypatch, capsys):
    monkeypatch.setattr(detection, "CASES", 1)
    monkeypatch.setattr(messages, "CASES", 20)
    later = pl.read_parquet(faulty.path).with_columns(pl.col("time") + pl.duration(days=70))
    results = evaluate_model(model, Files.of(later, None, None), Config(clusters={"tsne_windows": 0}), Scope()).results
    found = results["messages"]
    assert (found["events"], found["alerts"]) == (len(later), 4)
    caught = {row["change"]: row["caught_pct"] for row in found["changes"]}
    assert min(caught["loop"], caught["rejects"]) >= 90 and caught["swap"] >= 30 and caught["nothing"] <= 10
    print_evaluation(results, [])
    assert "Changes planted in messages" in capsys.readouterr().out


@pytest.fixture(scope="module")
def asx(real_data):
    return real_data / "asx" / "train.parquet"


@pytest.mark.parametrize("broker", ["150", "210", "297", "366"])
def test_a_loop_added_to_a_real_brokers_flow_is_caught(asx, model, broker):
    own, start = read_events(asx).filter(agent=broker), ns("2013-02-05T01:30:00")
    added = loop(0, agent=broker).with_columns(
        pl.col("time") - pl.col("time").first() + start, instrument=pl.lit("BHP")
    )
    flow = merged(own, added)
    (alert,) = message_alerts(model, flow).to_dicts()
    assert 0 < len(flow.filter(pl.col("time").is_between(start, ns(alert["time"])))) <= 200
    assert abs(flow["time"].search_sorted(ns(alert["onset"]), "left") - flow["time"].search_sorted(start, "left")) <= 5
    assert "typically within 7 ms" in alert["summary"]
    assert_true_of_its_periods(alert, flow)


def test_real_brokers_seldom_alert_and_most_planted_loops_do(asx, model):
    """The one alert is of a broker that did send 200 new orders and cancellations in four seconds."""
    history = read_history([asx], Config())
    found = messages.evaluate_messages(
        history.messages, model.behavior.calibration, set(history.orders["day"]), Config()
    )
    caught = {row["change"]: row["caught_pct"] for row in found["changes"]}
    assert found["alerts"] == 1
    assert caught["loop"] > 90 and caught["rejects"] > 95 and caught["swap"] > 10 > 5 * caught["nothing"]
