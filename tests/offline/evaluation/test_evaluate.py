import json
from datetime import datetime

import polars as pl
import pytest

from monitor.behavior.indicators import INDICATORS
from monitor.cli.evaluate import evaluate
from monitor.errors import MonitorError
from monitor.model import Model
from monitor.replay.feeds import Files
from monitor.settings.config import load_config
from offline.evaluation.pipeline import Scope, evaluate_model
from tests.offline.conftest import train_on, unseen
from tests.support import monitor

UNSEEN = ["2025-01-13", "2025-01-14"]
pytestmark = pytest.mark.usefixtures("few_planted_cases")


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("evaluation")
    files = study / "orders.parquet", "--books", study / "books.parquet"
    done = monitor("evaluate", *files, "--model", study / "model", "--tsne", 50, "--json", "--out", out, fresh=True)
    assert done.stdout.strip() == (out / "evaluation.json").read_text()
    assert (out / "report.html").stat().st_size
    return json.loads(done.stdout, parse_constant=pytest.fail)


def evaluated(study, orders=(), books=(), model=None, **scope):
    config = load_config(study / "quick.yaml", {"clusters.tsne_windows": 0})
    return evaluate_model(Model.load(model or study / "model"), Files(orders, (), books), config, Scope(**scope))


def aggressive_orders(fills):
    return fills.filter("aggressor").unique(["agent", "instrument", "side", "order_id", "time"])


def test_only_unseen_days_are_scored(study, results):
    assert results["days"]["scored"] == results["books"]["days"]["scored"] == UNSEEN
    assert len(results["days"]["left_out"]) == 5
    orders = aggressive_orders(pl.read_parquet(study / "unseen.parquet"))
    assert results["failure_rate"]["windows"] == (orders["agent"].value_counts()["count"] // 50).sum()
    books = len(pl.read_parquet(study / "books.parquet").filter(unseen()))
    assert [score["books"] for score in results["books"]["instruments"].values()] == [books]
    assert results["books"]["input"]["used"] == books


def test_failure_rates_stand_beside_a_baseline_with_an_interval(results):
    model, baseline = results["failure_rate"]["encoders"]
    assert (model["name"], baseline["name"]) == ("model", "plain indicators")
    assert model["interval"][0] < model["mean_over_agents"] < model["interval"][1] < 0.3
    failures = sum(agent["rate"] * agent["triplets"] for agent in model["agents"])
    assert failures / model["triplets"] == pytest.approx(model["overall"])


def test_every_analysis_is_in_the_json(study, results):
    windows, clusters = results["failure_rate"]["windows"], results["clusters"]
    assert results["indicators"] == list(INDICATORS)
    assert len(clusters["quartiles"]) == len(clusters["ratings"]) == 11 * len(clusters["sizes"])
    assert [point["k"] for point in clusters["curve"]] == list(range(1, 11))
    for view in ("shares", "by_time_of_day", "by_day"):
        assert sum(row["windows"] for row in results["agents"][view]) == windows
    assert len(results["tsne"]) == 50
    assert results["detection"]["detectors"][0]["name"] == "monitor"
    fills = pl.read_parquet(study / "orders.parquet")
    for row in results["agents"]["passive_ratios"]:
        own = fills.filter(agent=row["agent"])
        assert row["ratio"] == pytest.approx((~own["aggressor"]).sum() / len(aggressive_orders(own)))


def test_every_analysis_is_a_table_and_names_stay_text(study, tmp_path, capsys):
    hostile = "[red]\x1b[2J"
    fills = pl.read_parquet(study / "orders.parquet").with_columns(pl.col("agent").cast(pl.String))
    fills.with_columns(pl.col("agent").replace(fills["agent"][0], hostile)).write_parquet(tmp_path / "orders.parquet")
    (tmp_path / "names.yaml").write_text("clusters: {names: {0: our makers}, tsne_windows: 30}")
    evaluate(
        [tmp_path / "orders.parquet"],
        study / "model",
        books=[study / "books.parquet"],
        agent=[hostile, "nobody"],
        config_file=tmp_path / "names.yaml",
    )
    said = capsys.readouterr().out
    titles = "Failure rate per agent|Detection|The elbow|Ratings|Quartiles|by cluster|Passive to aggressive|t-SNE of 30"
    for expected in [*titles.split("|"), "median (quartiles)", "by hour", "by day", "Book maps", "our makers"]:
        assert expected in said
    assert "Agent [red]\\x1b[2J: medians" in said
    assert "Agent nobody has no window" in said
    assert "\x1b" not in said


def test_it_says_so_when_no_day_is_unseen(study, tmp_path):
    orders, books = [tmp_path / "orders.parquet"], [tmp_path / "books.parquet"]
    for path in orders + books:
        pl.read_parquet(study / path.name).filter(~unseen()).write_parquet(path)
    with pytest.raises(MonitorError, match=r"no day of orders to score.*2025-01-06 to 2025-01-10.*no day of books"):
        evaluated(study, orders, books)

    described = evaluated(study, orders, all_days=True).results
    assert {"failure_rate", "detection"}.isdisjoint(described)
    assert (len(described["days"]["described"]), len(described["notes"])) == (5, 1)

    only_books = evaluated(study, orders, [study / "books.parquet"]).results
    assert ("failure_rate" in only_books, only_books["books"]["days"]["scored"]) == (False, UNSEEN)


def test_another_time_zone_moves_the_tables_but_not_the_days_that_were_seen(study):
    config = load_config(study / "quick.yaml", {"time_zone": "Pacific/Kiritimati", "clusters.tsne_windows": 0})
    results = evaluate_model(Model.load(study / "model"), Files([study / "orders.parquet"]), config, Scope()).results
    assert results["days"]["scored"] == UNSEEN
    assert max(row["day"] for row in results["agents"]["by_day"]) == "2025-01-15"


def test_another_input_set_is_compared_on_days_that_neither_model_saw(study, tmp_path):
    train_on(study, tmp_path, inputs="basic", before=datetime(2025, 1, 14))
    basic = Model.load(tmp_path)
    results = evaluated(study, [study / "orders.parquet"], rivals={"basic": basic}).results
    assert {"modified", "bid_size"}.isdisjoint(basic.behavior.encoder.columns)
    assert results["days"]["scored"] == UNSEEN[1:]
    full, rival, _ = results["failure_rate"]["encoders"]
    assert (rival["name"], rival["triplets"]) == ("basic", full["triplets"])
    assert rival["overall"] != full["overall"]


def test_windows_without_a_triplet_are_still_described(study, tmp_path, capsys):
    fills = pl.read_parquet(study / "unseen.parquet")
    fills.filter("aggressor", agent=fills["agent"][0]).write_parquet(tmp_path / "one.parquet")
    evaluate([tmp_path / "one.parquet"], study / "model", tsne=0)
    said = capsys.readouterr().out
    assert all(line in said for line in ("No failure rate", "No passive-to-aggressive ratios", "Quartiles"))
    fills.head(40).write_parquet(tmp_path / "few.parquet")
    with pytest.raises(MonitorError, match="no agent to score has 50 orders"):
        evaluate([tmp_path / "few.parquet"], study / "model")
