import json
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from monitor.cli.evaluate import evaluate
from monitor.errors import MonitorError
from monitor.model import Model
from monitor.settings.config import load_config
from offline.days import days_of, on_days
from offline.history import read_history
from offline.training import pipeline
from offline.training.calibration import calibrate
from offline.training.clustering import sample_windows
from tests.offline.conftest import train_on
from tests.support import monitor

PAPER = Path(__file__).parents[3] / "paper.yaml"
pytestmark = pytest.mark.usefixtures("few_planted_cases")


def clusters_of_agents(study, model, capsys):
    capsys.readouterr()
    evaluate([study / "orders.parquet"], model, all_days=True, tsne=0, as_json=True)
    shares = pl.DataFrame(json.loads(capsys.readouterr().out)["agents"]["shares"])
    return dict(shares.filter(pl.col("share") > 0.5)["agent", "cluster"].rows())


def test_the_model_records_a_split_of_four_days_to_one(study):
    record = Model.load(study / "model").record
    days = [f"2025-01-{day:02}" for day in range(6, 11)]
    assert (len(record["days"]["train"]), len(record["days"]["validation"])) == (4, 1)
    assert sorted(record["days"]["train"] + record["days"]["validation"]) == record["books"]["days"] == days
    assert sorted(path.suffix for path in (study / "model").iterdir()) == [".html", ".json", ".safetensors"]


def test_the_same_seed_gives_the_same_model_whatever_lies_after_the_date(study, tmp_path, capsys):
    for name in ("orders", "books"):
        rows = pl.read_parquet(study / f"{name}.parquet")
        rows.filter(pl.col("time").dt.day() < 13).write_parquet(tmp_path / f"{name}.parquet")
    train_on(
        study, tmp_path / "m", orders=[tmp_path / "orders.parquet"], books=[tmp_path / "books.parquet"], before=None
    )
    model, said = Model.load(tmp_path / "m"), capsys.readouterr().out
    assert model.id == Model.load(study / "model").id
    assert all(name in said for name in model.behavior.clusters.names)
    assert "horizon 2h (picked from the data)" in said
    assert len(said.splitlines()) < 35


def test_k_is_changed_afterwards_without_training_the_encoder(study, brief_detector, tmp_path, capsys):
    folder = shutil.copytree(study / "model", tmp_path / "model")
    train_on(study, folder, clusters=3, keep_encoder=True, before=None)
    old, new = Model.load(study / "model"), Model.load(folder)
    assert "Training the encoder" not in capsys.readouterr().err
    assert (len(new.behavior.clusters.names), new.record["clusters"]["chosen_by"]) == (3, "hand")
    assert all(
        np.array_equal(w, new.behavior.encoder.weights[name]) for name, w in old.behavior.encoder.weights.items()
    )
    assert (new.record["days"], new.maps.keys()) == (old.record["days"], old.maps.keys())
    assert not (folder / "report.html").exists()


def test_a_kept_encoder_on_new_days_records_all_that_were_seen(study, brief_detector, tmp_path):
    orders = [study / "unseen.parquet"]
    train_on(study, tmp_path, orders=orders, earlier=study / "model", keep_encoder=True, before=None)
    record = Model.load(tmp_path).record
    assert (
        set() < set(record["validation"]["days"]) <= set(record["days"]["clusters"]) - set(record["days"]["validation"])
    )
    with pytest.raises(MonitorError, match="no day of orders to score"):
        evaluate([study / "orders.parquet"], tmp_path)


def test_retraining_from_a_model_keeps_numbers_and_names(study, brief_detector, tmp_path, capsys):
    train_on(study, tmp_path, earlier=study / "model", seed=5)
    assert "Every cluster matched" in capsys.readouterr().out
    old, new = Model.load(study / "model"), Model.load(tmp_path)
    assert (old.id != new.id, new.behavior.clusters.names) == (True, old.behavior.clusters.names)
    before, after = (clusters_of_agents(study, model, capsys) for model in (study / "model", tmp_path))
    assert len(before) >= 10
    assert before == after


def test_clusters_without_a_match_are_reported(study, brief_detector, tmp_path, capsys):
    count = len(Model.load(study / "model").behavior.clusters.names)
    train_on(study, tmp_path / "more", earlier=study / "model", keep_encoder=True, clusters=count + 1)
    assert f"Did not match: cluster {count} (" in capsys.readouterr().out
    train_on(study, tmp_path / "fewer", earlier=tmp_path / "more", keep_encoder=True, clusters=2, report=True)
    clusters = Model.load(tmp_path / "fewer").behavior.clusters
    assert len(clusters.numbers) == 2
    assert capsys.readouterr().out.count("is retired") == len(clusters.retired) >= count - 1
    assert set(clusters_of_agents(study, tmp_path / "fewer", capsys).values()) == set(clusters.numbers)


def test_books_alone(study, tmp_path):
    train_on(study, tmp_path, orders=None, books=[study / "books.parquet"], report=True)
    model = Model.load(tmp_path)
    assert (model.behavior, len(model.maps)) == (None, 1)
    with pytest.raises(MonitorError, match="books alone"):
        evaluate([study / "orders.parquet"], tmp_path)


def test_books_too_few_for_a_map_do_not_stop_the_training_on_orders(study, brief_detector, tmp_path, capsys):
    pl.read_parquet(study / "books.parquet").head(20).write_parquet(tmp_path / "books.parquet")
    train_on(study, tmp_path, books=[tmp_path / "books.parquet"])
    assert "No book map is made" in capsys.readouterr().err
    assert Model.load(tmp_path).maps == {}


def test_quotes_give_plain_fills_their_top_of_book(study, brief_detector, tmp_path):
    orders = [tmp_path / "plain.csv"]
    pl.read_parquet(study / "orders.parquet").drop("bid", "ask", "bid_size", "ask_size").write_csv(orders[0])
    train_on(study, tmp_path / "model", orders=orders, quotes=[study / "quotes.parquet"])
    assert "bid" in Model.load(tmp_path / "model").behavior.encoder.columns
    with pytest.raises(MonitorError, match="which this input lacks"):
        evaluate(orders, tmp_path / "model")


def test_paper_yaml_repeats_the_published_study(study, brief_detector, tmp_path, monkeypatch, capsys):
    with pytest.raises(MonitorError, match="200 orders a day on 46 days"):
        train_on(study, tmp_path, config_file=PAPER)
    shortened = {"TRAINING__MIN_DAYS": 4, "TRAINING__EPOCHS": 1, "CLUSTERS__WINDOWS_PER_AGENT": 40}
    for name, value in (shortened | {"TRAINING__MIN_DAILY_ORDERS": 400, "CLUSTERS__TSNE_WINDOWS": 0}).items():
        monkeypatch.setenv(f"MONITOR_{name}", str(value))
    quick = load_config(study / "quick.yaml")  # For the detector, which is no part of the study.
    monkeypatch.setattr(pipeline, "calibrate", lambda *given: calibrate(*given[:-1], quick))
    train_on(study, tmp_path, config_file=PAPER)
    model = Model.load(tmp_path)
    selected, sizes = model.record["agents"], model.record["clusters"]["sizes"]
    assert (model.behavior.encoder.kind, model.windows.end_with_day, len(sizes)) == ("lstm", True, 7)
    assert 2 <= len(selected) < 12
    assert sum(size["windows"] for size in sizes) == 40 * len(selected)
    assert set(clusters_of_agents(study, tmp_path, capsys)) <= set(selected)


def test_busy_agents_give_no_more_than_their_share_to_kmeans(study):
    config = load_config(study / "quick.yaml", {"clusters.windows_per_agent": 50})
    history = read_history([study / "orders.parquet"], config)
    starts = sample_windows(history, np.ones(len(history.agents), bool), config)
    available = np.diff(history.bounds) // 50
    assert available.min() < 50 < available.max()
    assert np.bincount(history.agent_of(np.unique(starts))).tolist() == np.minimum(available, 50).tolist()


def test_an_order_does_not_follow_one_that_was_left_out(study):
    history = read_history([study / "orders.parquet"], load_config(study / "quick.yaml"))
    days = days_of(history)[::2]
    kept = on_days(history, days)
    for agent in range(len(history.agents)):
        own = history.orders[history.bounds[agent] : history.bounds[agent + 1]]
        left = kept.orders[kept.bounds[agent] : kept.bounds[agent + 1]]
        assert left["time"].tolist() == [order["time"] for order in own if order["day"] in days]
        assert left["follows"].tolist() == [False, *(np.diff(left["day"]) == 0)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"orders": None}, "nothing to train on"),
        ({"before": datetime(2020, 1, 1)}, "no aggressive order before 2020-01-01"),
        ({"keep_encoder": True}, "no model here"),
        ({"keep_encoder": True, "encoder": "lstm"}, "trains no encoder"),
        ({"orders": None, "keep_encoder": True, "clusters": 3}, "give the files of orders"),
        ({"encoder": "gru"}, "training.encoder"),
        ({"horizon": "soon"}, "not a duration"),
        ({"clusters": 1}, "clusters.count"),
    ],
)
def test_a_mistake_names_its_cause_and_leaves_no_model(study, tmp_path, options, cause):
    with pytest.raises(MonitorError, match=cause):
        train_on(study, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_training_again_replaces_the_model_and_its_report_and_nothing_else(study, brief_detector, tmp_path):
    folder = shutil.copytree(study / "model", tmp_path / "model")
    (folder / ".checkpoints").mkdir()
    mine = [folder / "weights-0123456789ab.safetensors", folder / ".checkpoints" / "notes.txt"]
    for path in mine:
        path.write_text("mine")
    train_on(study, folder)
    assert all(path.read_text() == "mine" for path in mine)
    assert (len(list(folder.glob("*.safetensors"))), (folder / "report.html").exists()) == (2, False)


@pytest.mark.parametrize("name", ["report.html", "model.json"])
def test_a_file_of_the_users_with_one_of_our_names_is_not_replaced(study, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(MonitorError, match=name):
        train_on(study, tmp_path, report=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_name_for_a_cluster_that_is_not_found_leaves_the_old_model(study, tmp_path, monkeypatch):
    folder = shutil.copytree(study / "model", tmp_path / "model")
    monkeypatch.setenv("MONITOR_CLUSTERS__NAMES", '{"99": "nobody"}')
    with pytest.raises(MonitorError, match="no cluster 99"):
        train_on(study, folder)
    assert (Model.load(folder).id, (folder / "report.html").exists()) == (Model.load(study / "model").id, True)


def test_too_few_books_or_windows_are_refused(study, tmp_path):
    pl.read_parquet(study / "books.parquet").head(20).write_parquet(tmp_path / "books.parquet")
    pl.read_parquet(study / "orders.parquet").head(1000).write_parquet(tmp_path / "orders.parquet")
    with pytest.raises(MonitorError, match="no instrument has 200 usable books"):
        train_on(study, tmp_path / "model", orders=None, books=[tmp_path / "books.parquet"])
    with pytest.raises(MonitorError, match="give a file and not a pipe"):
        train_on(study, tmp_path / "model", books=[Path("-")])
    with pytest.raises(MonitorError, match="60 clusters need more"):
        train_on(study, tmp_path / "model", orders=[tmp_path / "orders.parquet"], clusters=60)


def test_a_model_folder_that_cannot_be_written_is_refused_at_once(study):
    done = monitor("train", study / "orders.parquet", "--model", study / "truth.json" / "model", check=False)
    assert done.returncode == 1
    assert done.stderr == f"error: {study / 'truth.json'}: not a folder that can be written; choose another --model\n"
