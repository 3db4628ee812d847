"""The default settings on B3's brokers, whole and cut into short-lived accounts."""

import numpy as np
import polars as pl
import pytest

import monitor
from monitor.settings.config import Config
from offline.days import day_numbers
from offline.evaluation.detection import TRIALS, evaluate_detection
from offline.history import read_history
from tests.alerts.raw import assert_true_of_the_fills
from tests.kafka.rig import read_events

TEST_DAYS = day_numbers(["2016-12-21", "2016-12-22", "2016-12-23"])


def detectors(model, paths, changes=TRIALS, **rivals):
    history, trials = read_history(paths, Config()), {change: TRIALS[change] for change in changes}
    found = evaluate_detection(model, history, TEST_DAYS, Config(), trials=trials, **rivals)["detectors"]
    return [(row["alerts_per_1000"], {change["change"]: change for change in row["changes"]}) for row in found]


@pytest.fixture(scope="module")
def brokers(real_data, b3_model_folder):
    paths = [real_data / "b3" / f"{part}.parquet" for part in ("train", "test")]
    return paths, monitor.load(b3_model_folder)


def test_every_figure_of_every_alert_holds_in_the_raw_fills(brokers, tmp_path):
    (paths, model), path = brokers, tmp_path / "fills.parquet"
    other_side = pl.col("agent").reverse().over(pl.col("time").dt.date(), "instrument", "trade_id")
    pl.read_parquet(paths).with_columns(counterparty=other_side).write_parquet(path)
    alerts = model.replay(path, config={"alerts": {"budget": 30}}).alerts
    assert len(alerts) > 40 and set(alerts["evidence"]) >= {"taking", "making"}
    assert_true_of_the_fills(alerts, read_events(path))
    assert {"counterparty", "instrument"} <= {each["on"] for told in alerts["gathered"].to_list() for each in told}
    assert (alerts["severity"] == "high").mean() < 1 / 3
    assert alerts["summary"].str.contains("no plain figure").mean() < 0.15


def test_changes_are_caught_early_within_the_budget_and_sooner_than_by_river(brokers):
    (rate, ours), *rivals = detectors(brokers[1], brokers[0])
    assert rate <= 6 and ours["nothing"]["within_300_pct"] <= 10
    for change in ("swap", "newcomer", "size"):
        assert ours[change]["within_100_pct"] > max(45, *(theirs[change]["within_100_pct"] for _, theirs in rivals))


def test_short_lived_accounts_are_watched_and_their_changes_caught(real_data, tmp_path):
    fills = pl.concat(pl.read_parquet(real_data / "b3" / f"{part}.parquet") for part in ("train", "test"))
    ends = pl.Series(np.random.default_rng(0).lognormal(np.log(350), 0.9, 5000).cumsum().astype(int))
    life = pl.lit(ends).search_sorted(pl.int_range(pl.len()).over("agent"))
    fills.with_columns(agent=pl.format("{}-{}", "agent", life)).write_parquet(path := tmp_path / "accounts.parquet")
    model = monitor.train(path, before="2016-12-21")
    ((rate, ours),) = detectors(model, [path], ["newcomer"], beside={})
    assert rate <= 6 and ours["newcomer"]["within_100_pct"] > 45
    agents = model.replay(path).agents.filter(pl.col("orders") + pl.col("passive_fills") >= 100)
    assert len(agents) > 1500 and (agents["status"] == "watched").all()
