"""What release 0.1.0 stored must always open, whole. The files are from a simulated market; never make them anew.

`replay` is a replay of the market's first days, with its model. `state-topic.parquet` and `group-offset.json` are what
a worker left after the same fills. From either, that release made `later-windows.parquet` out of `later.parquet`,
and `swapped-alerts.jsonl` out of the same fills with each agent under the next one's name.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor import load, load_results
from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.migrations.results import RESULTS
from monitor.model import Model
from tests.kafka.rig import assert_same_windows, read_events, slices
from tests.released.topic import put_back
from tests.support import monitor

STORED = Path(__file__).parent / "format-1"
MODEL = STORED / "replay" / "model"


def without_scores(got, expected):
    """Those of 0.1.0's detector, which is gone."""
    return got.select(expected.columns).drop("drift", "watched"), expected.drop("drift", "watched")


def test_the_model_is_whole():
    model = Model.load(MODEL)
    assert (model.id, list(model.maps)) == (json.loads((STORED / "replay/summary.json").read_text())["model"], ["SIM1"])
    assert model.behavior.clusters.plane is not None


def test_a_warm_start_carries_on_as_it_did(tmp_path):
    monitor("replay", STORED / "later.parquet", "--model", MODEL, "--warm-start", STORED / "replay", "--out", tmp_path)
    got, expected = pl.read_parquet(tmp_path / "windows.parquet"), pl.read_parquet(STORED / "later-windows.parquet")
    assert_same_windows(*without_scores(got, expected))
    assert got.filter(pl.int_range(pl.len()).over("agent") > 0)["watched"].all()


def test_the_model_keeps_its_id_and_its_constants_when_it_is_saved_in_todays_format(tmp_path):
    stored = Model.load(MODEL)
    stored.save(tmp_path)
    again, manifest = Model.load(tmp_path), json.loads((tmp_path / "model.json").read_text())
    assert (again.id, again.behavior.calibration.rules) == (stored.id, stored.behavior.calibration.rules)
    assert manifest["format"] > 1


def test_it_still_alerts_on_swaps_and_says_what_retraining_adds(caplog):
    fills, model = pl.read_parquet(STORED / "later.parquet"), load(MODEL)
    assert "Retraining adds" in caplog.text
    agents, later = sorted(set(fills["agent"])), pl.col("time") >= pl.col("time").median()
    moved = pl.when(later).then(pl.col("agent").replace(agents, [*agents[1:], agents[0]])).otherwise("agent")
    found = model.replay(fills.with_columns(agent=moved)).alerts
    caught_then = pl.read_ndjson(STORED / "swapped-alerts.jsonl", schema=ALERTS)["agent"]
    assert found["agent"].is_unique().all() and found["agent"].is_in(caught_then.implode()).sum() >= 7
    assert model.replay(fills).alerts.is_empty()


def test_agents_keep_their_totals_and_warm_up_again():
    agents, stored = load(MODEL).stream(warm_start=STORED / "replay").flush().agents, STORED / "replay/agents.parquet"
    assert_frame_equal(agents.drop("status", "last_time"), pl.read_parquet(stored).drop("status").sort("agent"))
    assert set(agents["status"]) == {"warming_up"}


def test_the_results_open_whole_and_gain_the_new_columns():
    results, names = load_results(STORED / "replay"), Model.load(MODEL).behavior.clusters.names
    stored = pl.read_parquet(STORED / "replay/windows.parquet").sort("end_time", "agent")
    assert_frame_equal(results.windows.drop("cluster_name"), stored)
    assert results.windows["cluster_name"].to_list() == [names[number] for number in stored["cluster"]]
    assert results.alerts["evidence"].to_list() == ["taking"] * 2
    assert (len(results.books), len(results.agents)) == (50, 8)


def test_results_of_a_later_format_are_refused(tmp_path):
    summary = shutil.copytree(STORED / "replay", tmp_path / "replay") / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format": RESULTS.version + 1}))
    with pytest.raises(MonitorError, match="needs a newer monitor"):
        load_results(summary.parent)


def test_the_results_can_be_explained():
    alert = json.loads((STORED / "replay/alerts.jsonl").read_text().splitlines()[0])
    shown = monitor("explain", alert["agent"], "--from", STORED / "replay", fresh=True).stdout
    assert alert["summary"] in " ".join(shown.split())


def test_a_worker_carries_on_from_the_state_topic(bare_rig):
    put_back(rig := bare_rig, "format-1", STORED)
    # The second run restores a snapshot in format 1, followed by changes in today's.
    for fills in slices(read_events(STORED / "later.parquet"), 2):
        rig.publish(fills, partitions=1)
        rig.run_to_end(model=MODEL)
    expected = pl.read_parquet(STORED / "later-windows.parquet")
    assert_same_windows(*without_scores(rig.results().windows, expected))
