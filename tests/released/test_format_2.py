"""What release 0.2.0 stored must always open, whole. `make.py` says what the files are; never make them anew."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor import load_results
from monitor.model import Model
from tests.kafka.rig import CLOSE, assert_same_windows, read_events, slices
from tests.released.make import RESULTS, TOPIC
from tests.released.topic import put_back
from tests.support import monitor

STORED = Path(__file__).parent / "format-2"
MODEL, LATER = STORED / "replay" / "model", STORED / "later.parquet"


@pytest.fixture
def history(tmp_path):
    return shutil.copytree(STORED / "replay", tmp_path / "replay")


def appended(name):
    return pl.read_parquet(STORED / "appended" / f"{name}.parquet")


def assert_holds(got, expected):
    """A later release may add columns."""
    assert len(expected)
    assert_frame_equal(got.select(expected.columns), expected, **CLOSE)


def test_the_model_is_whole():
    model = Model.load(MODEL)
    assert model.id == json.loads((STORED / "replay/summary.json").read_text())["model"]
    assert list(model.maps) == ["SIM1", "SIM2"]
    assert set(model.behavior.calibration.judges) == {"taking", "making", "roles"} and not model.advice


def test_a_history_grows_as_it_did_and_knows_what_it_has_read(history):
    replay = "--model", MODEL, "--out", history, "--append", "--no-report"
    monitor("replay", LATER, *replay)
    pl.read_parquet(LATER).head(1000).write_parquet(again := history.parent / "again.parquet")
    monitor("replay", again, *replay)
    for name in RESULTS:
        assert_holds(getattr(load_results(history), name), appended(name))


def test_cases_keep_their_alerts_decisions_and_logs(history, database, monkeypatch):
    if database:
        monkeypatch.setenv("MONITOR_CASES__DATABASE", database)
    stored = json.loads((STORED / "cases.json").read_text())
    assert {case["verdict"] for case in stored.values()} == {"explained", None}
    for number, case in stored.items():
        shown = json.loads(
            monitor("cases", "show", number, "--json", "--from", history, fresh=number == min(stored)).stdout
        )
        assert {name: shown[name] for name in case} == case


def test_a_worker_carries_on_from_the_state_topic(bare_rig):
    put_back(bare_rig, TOPIC, STORED)
    for rows in slices(read_events(LATER), 2):
        bare_rig.publish(rows, partitions=1)
        bare_rig.run_to_end(model=MODEL)
    live, since = bare_rig.results(), pl.read_parquet(LATER)["time"].min()
    expected = appended("windows").filter(pl.col("end_time") >= since)
    assert_same_windows(live.windows.select(expected.columns), expected)
    new = set(appended("alerts")["id"]) - set(load_results(STORED / "replay").alerts["id"])
    assert new and set(live.alerts["id"]) == new
