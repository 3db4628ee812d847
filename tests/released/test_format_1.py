"""What release 0.1.0 stored must always open, whole. The files are from a simulated market; never make them anew.

`replay` is a replay of the market's first days, with its model. `state-topic.parquet` and `group-offset.json` are what
a worker left after the same fills. From either, that release made `later-windows.parquet` out of `later.parquet`.
"""

import json
from contextlib import closing
from pathlib import Path

import polars as pl

from monitor.kafka.clients.protocol import Committed
from monitor.model import load_model
from tests.kafka.rig import assert_same_windows, read_events
from tests.support import monitor

STORED = Path(__file__).parent / "format-1"
MODEL = STORED / "replay" / "model"


def test_the_model_is_whole():
    model = load_model(MODEL)
    assert (model.id, list(model.maps)) == (json.loads((STORED / "replay/summary.json").read_text())["model"], ["SIM1"])
    assert model.behavior.clusters.plane is not None


def test_a_warm_start_carries_on_as_it_did(tmp_path):
    monitor("replay", STORED / "later.parquet", "--model", MODEL, "--warm-start", STORED / "replay", "--out", tmp_path)
    got, expected = pl.read_parquet(tmp_path / "windows.parquet"), pl.read_parquet(STORED / "later-windows.parquet")
    assert expected["watched"].all()  # So the detector's history is needed too.
    assert_same_windows(got.select(expected.columns), expected)


def test_the_results_can_be_explained():
    alert = json.loads((STORED / "replay/alerts.jsonl").read_text().splitlines()[0])
    shown = monitor("explain", alert["agent"], "--from", STORED / "replay").stdout
    assert alert["summary"] in " ".join(shown.split())


def test_a_worker_carries_on_from_the_state_topic(bare_rig):
    rig, committed = bare_rig, Committed(**json.loads((STORED / "group-offset.json").read_text()))
    rig.topic, records = "format-1", pl.read_parquet(STORED / "state-topic.parquet")
    (tp,) = rig.create(partitions=1)
    rig.create(rig.state().topic, 1, {"cleanup.policy": "compact"})
    rig.send([None] * committed.offset, [b"read already"] * committed.offset)
    rig.send(records["key"].to_list(), records["value"].to_list(), rig.state().topic)
    with closing(rig.client.writer("format-1-offset")) as writer:
        writer.begin()
        rig.commit(writer, rig.topic, {tp: committed})
    rig.publish(read_events(STORED / "later.parquet"), partitions=1)
    rig.run_to_end(model=MODEL)
    expected = pl.read_parquet(STORED / "later-windows.parquet")
    assert_same_windows(rig.results().windows.select(expected.columns), expected)
