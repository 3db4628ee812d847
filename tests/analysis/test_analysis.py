from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from monitor.analysis import agents
from monitor.analysis.clusters import present_indicators, quartiles, ratings
from monitor.analysis.names import name_clusters
from monitor.analysis.projection import project
from monitor.behavior.indicators import MEASURES
from offline.evaluation.scores import score_encoders

ZONE = "Asia/Kolkata"
START = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def windows():
    """Three clusters: fast, small and one-sided; middling; slow, large and two-sided."""
    rng = np.random.default_rng(0)
    cluster = np.repeat([0, 1, 2], 100)
    return pl.DataFrame(
        {
            "agent": rng.choice(["a", "b", "c"], 300),
            "start_time": [START + timedelta(hours=hours) for hours in rng.uniform(0, 60, 300)],
            "cluster": cluster,
            "frequency": np.array([100, 10, 1])[cluster] * rng.uniform(1, 2, 300),
            "trade_size": np.array([1, 10, 100])[cluster] * rng.uniform(1, 2, 300),
            "direction": np.array([0.9, 0.4, 0.0])[cluster] + rng.uniform(0, 0.1, 300),
            "fill_rate": np.ones(300),
            "modification": (cluster == 1) * 0.05,
            "spread": pl.Series([None] * 300, dtype=pl.Float64),
            "embedding": np.eye(8)[cluster] + rng.normal(0, 0.05, (300, 8)),
        }
    )


def test_an_indicator_that_the_data_lacks_is_absent(windows):
    present = ["frequency", "trade_size", "fill_rate", "direction", "modification"]
    assert present_indicators(windows) == present
    for table in (quartiles(windows), ratings(windows)):
        assert table.filter(cluster=0)["indicator"].to_list() == present


def test_quartiles_agree_with_numpy_and_leave_out_missing_values(windows):
    windows = windows.with_columns(spread=pl.when(pl.col("direction") > 0.45).then("frequency"))
    for row in quartiles(windows, ["agent", "cluster"]).iter_rows(named=True):
        values = windows.filter(agent=row["agent"], cluster=row["cluster"])[row["indicator"]].drop_nulls()
        assert row["windows"] == len(values)
        assert [row["q25"], row["median"], row["q75"]] == pytest.approx(np.quantile(values, [0.25, 0.5, 0.75]))


def test_ratings(windows):
    table = dict(ratings(windows).group_by("indicator").agg("rating").rows())
    assert table["frequency"] == ["+++", "++", "+"]
    assert table["fill_rate"] == ["++", "++", "++"]
    assert table["modification"] == ["", "+++", ""]


def test_names_say_what_stands_out(windows):
    assert name_clusters(ratings(windows)) == {
        0: "fast, small, one-sided",
        1: "14 a minute, size 15",
        2: "slow, large, two-sided",
    }


def test_the_least_balanced_of_balanced_clusters_is_not_called_one_sided(windows):
    assert name_clusters(ratings(windows.with_columns(pl.col("direction") / 5)))[0] == "fast, small"


def test_names_are_distinct(windows):
    twins = pl.concat([windows, windows.with_columns(pl.col("cluster") + 3)])
    names = name_clusters(ratings(twins), taken=["14 a minute, size 15"])
    assert len({*names.values(), "14 a minute, size 15"}) == 7


def test_clusters_with_the_same_ratings_are_told_apart_by_their_figures(windows):
    larger = windows.with_columns(pl.col("cluster") + 3, pl.col("trade_size") * 2)
    names = name_clusters(ratings(pl.concat([windows, larger])))
    assert (names[1], names[4]) == ("14 a minute, size 15", "14 a minute, size 31")
    assert (names[2], names[5]) == ("1.5 a minute, size 150, two-sided", "1.5 a minute, size 300, two-sided")


def test_names_tell_makers_from_takers_but_not_where_the_input_has_no_passive_fills(windows):
    def names(passive_fills):
        return name_clusters(ratings(windows.with_columns(passive_fills=passive_fills), MEASURES))

    assert names((pl.col("cluster") == 1) * 200)[1] == "14 a minute, size 15, maker"
    assert names((pl.col("cluster") != 1) * 200 + 1)[1] == "14 a minute, size 15, taker"
    assert names(0) == name_clusters(ratings(windows))


@pytest.mark.parametrize(
    ("view", "period"),
    [
        (agents.agent_shares, lambda time: ()),
        (lambda windows: agents.by_time_of_day(windows, ZONE), lambda time: (time.hour,)),
        (lambda windows: agents.by_day(windows, ZONE), lambda time: (time.date(),)),
    ],
)
def test_agent_views_agree_with_a_loop(windows, view, period):
    groups = defaultdict(list)
    for row in windows.iter_rows(named=True):
        groups[row["agent"], *period(row["start_time"].astimezone(ZoneInfo(ZONE))), row["cluster"]].append(row)
    table = view(windows)
    assert len(table) == len(groups)
    for (key, members), row in zip(sorted(groups.items()), table.iter_rows(named=True), strict=True):
        assert tuple(row.values())[: len(key)] == key
        assert row["share"] == pytest.approx(
            len(members) / sum(len(v) for k, v in groups.items() if k[:-1] == key[:-1])
        )
        assert row["frequency"] == pytest.approx(np.median([member["frequency"] for member in members]))


def test_passive_ratios():
    totals = pl.DataFrame({"agent": ["taker", "lurker", "maker"], "orders": [10, 0, 4], "passive_fills": [0, 5, 10]})
    assert agents.passive_ratios(totals)["agent", "ratio"].rows() == [("maker", 2.5), ("taker", 0), ("lurker", None)]


def test_tsne_keeps_clusters_apart_in_a_sample(windows):
    placed = project(windows, limit=120)
    points, cluster = placed["x", "y"].to_numpy(), placed["cluster"].to_numpy()
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort()[:, 1]
    assert len(placed) == 120
    assert (cluster[nearest] == cluster).all()
    assert project(windows, limit=0).is_empty()


def test_identical_windows_are_placed_together(windows):
    assert project(windows[[0] * 10], limit=10)["x", "y"].unique().rows() == [(0, 0)]


def test_the_baseline_sees_indicators_and_a_collapsed_encoder_always_fails(windows):
    windows = windows.with_columns(agent=pl.col("cluster").cast(pl.String))
    scores = score_encoders(windows, timedelta(hours=2), {"collapsed": np.zeros((300, 2))})["encoders"]
    rates = {row["name"]: row["overall"] for row in scores}
    assert (rates["model"], rates["collapsed"]) == (0, 1)
    assert rates["plain indicators"] < 0.05
