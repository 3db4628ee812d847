"""Planted changes in simulated markets, through the engine, with a model trained on another, calm one."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from monitor.engine import Engine
from monitor.formats import read_files
from monitor.settings.config import Config
from offline.evaluation.detection import evaluate_detection
from offline.history import read_history
from offline.simulator import Change, simulate, time_of
from tests.alerts.raw import assert_true_of_the_fills
from tests.kafka.rig import read_events

CONFIG = Config()
SEEDS = (1, 2, 3)
PARTS = ("abrupt", "partial", "returning", "gradual", "dormant", "routine", "steady")
EACH = 3  # agents in each part


def replayed(model, folder, **scenario):
    truth = simulate(folder, levels=1, **scenario)
    engine = Engine(model, CONFIG)
    results = [engine.process(batch.events) for batch in read_files([folder / "orders.parquet"], "fills", CONFIG)]
    times = pl.col("time", "onset").str.to_datetime(time_unit="ns", time_zone="UTC").dt.epoch("ns")
    alerts = pl.concat(result.alerts for result in results)
    assert_true_of_the_fills(alerts, read_events(folder / "orders.parquet"))
    alerts = alerts.with_columns(times)
    return list(truth["agents"]), pl.concat(result.windows for result in results), alerts


@pytest.fixture(scope="module")
def cases(model, tmp_path_factory):
    """cases(part): the windows and alerts of each agent that plays it, over all seeds. All begin on day 3.5."""

    @cache
    def market(seed):
        periods = {"gradual": (3.5, 8), "returning": (3.5, 2), "dormant": (9.5, 6)}
        changes = [Change(i, PARTS[i // EACH], *periods.get(PARTS[i // EACH], (3.5, 1))) for i in range(5 * EACH)]
        plan = {"agents": 7 * EACH, "days": 12, "changes": changes, "routines": range(5 * EACH, 6 * EACH)}
        return replayed(model, tmp_path_factory.mktemp("market"), seed=seed, **plan)

    return lambda part: [
        (windows.filter(agent=agent), alerts.filter(agent=agent))
        for agents, windows, alerts in map(market, SEEDS)
        for agent in agents[PARTS.index(part) * EACH :][:EACH]
    ]


def windows_between(windows, start, end):
    return windows["end_time"].dt.epoch("ns").is_between(min(start, end), max(start, end)).sum()


def test_an_abrupt_change_gives_one_prompt_alert_with_its_onset(cases):
    for windows, alerts in cases("abrupt"):
        assert alerts["kind"].to_list() == ["change"]
        assert windows_between(windows, time_of(3.5), alerts["time"][0]) <= 2
        assert windows_between(windows, time_of(3.5), alerts["onset"][0]) <= 1
        assert alerts["cluster_before"][0] != alerts["cluster_after"][0] and " was " in alerts["summary"][0].replace(
            "(", " "
        )


def counts(own):
    return [len(alerts) for _, alerts in own]


def test_a_change_in_half_the_flow_gives_one_alert(cases):
    assert counts(cases("partial")) == [1] * 9
    assert pl.concat(alerts for _, alerts in cases("partial"))["time"].min() > time_of(3.5)


def test_going_back_is_a_return_of_low_severity(cases):
    for windows, alerts in cases("returning"):
        assert alerts["kind"].to_list() == ["change", "return"] and alerts["severity"][1] == "low"
        assert windows_between(windows, time_of(5.5), alerts["time"][1]) <= 2


def test_a_gradual_change_is_caught_mostly_once_and_as_a_drift(cases):
    assert counts(cases("gradual")).count(1) >= 7 and set(counts(cases("gradual"))) <= {1, 2}
    assert pl.concat(alerts for _, alerts in cases("gradual"))["time"].min() > time_of(3.5)
    assert (pl.concat(alerts[:1] for _, alerts in cases("gradual"))["kind"] == "drift").mean() > 0.7


def test_a_gradual_change_within_a_day_is_caught_and_seldom_twice(model, tmp_path):
    plan, counts = {"changes": [Change(agent, "gradual", 3.5, 1) for agent in range(6)], "routines": []}, []
    for seed in SEEDS:
        agents, _, alerts = replayed(model, tmp_path / str(seed), agents=6, days=7, seed=seed, **plan)
        assert alerts["time"].min() > time_of(3.5)
        counts += [len(alerts.filter(agent=agent)) for agent in agents]
    assert set(counts) <= {1, 2} and counts.count(1) > 0.8 * len(counts)


def test_a_dormant_agent_that_comes_back_changed_is_caught(cases):
    for _, alerts in cases("dormant"):
        assert alerts["kind"].to_list() == ["change"] and alerts["dormant_days"][0] > 7


def test_a_routine_stops_alerting_after_a_few_days(cases):
    for _, alerts in cases("routine"):
        assert len(alerts) and alerts["time"].max() < time_of(3)


def test_steady_agents_raise_nothing_over_nights_and_weekends_and_rank_low(cases):
    steady = pl.concat(windows for windows, _ in cases("steady"))
    assert sum(len(alerts) for _, alerts in cases("steady")) == 0
    assert steady["drift"].max() < min(windows["drift"].max() for windows, _ in cases("abrupt"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_market_shock_raises_nothing(model, tmp_path, seed):
    _, _, alerts = replayed(model, tmp_path, agents=18, days=4, seed=seed, changes=[], routines=[], shock_day=2.5)
    assert alerts.is_empty()


@pytest.mark.parametrize("seed", SEEDS)
def test_being_busy_is_no_offence(model, tmp_path, seed):
    busy = {seed - 1: 100_000, seed + 2: 100_000}  # over the seeds, every kind of agent
    plan = {"agents": 6, "days": 5, "orders_per_day": 10, "activity": busy, "changes": [], "routines": []}
    _, windows, alerts = replayed(model, tmp_path, seed=seed, **plan)
    assert len(windows) > 18_000 and alerts.is_empty()


def test_evaluation_agrees_with_the_engine_and_beats_rivers_detectors(model, tmp_path):
    _, windows, alerts = replayed(model, tmp_path, agents=12, days=6, seed=4)
    found = evaluate_detection(model, read_history([tmp_path / "orders.parquet"], CONFIG), None, CONFIG)
    ours, *rivals = found["detectors"]
    assert (found["windows"], ours["alerts"]) == (pytest.approx(len(windows), abs=12), len(alerts))
    assert ours["alerts_a_day"] == pytest.approx(len(alerts) / 6, rel=0.01)
    assert [rival["name"] for rival in rivals] == ["Page-Hinkley", "ADWIN"]
    for rival in rivals:
        assert rival["alerts"] <= ours["alerts"]
        own, theirs = ([change["within_100_pct"] for change in each["changes"][:5]] for each in (ours, rival))
        assert np.mean(own) > max(60, np.mean(theirs) + 10), (own, theirs)
