import numpy as np
import polars as pl
import pytest
import torch
from torch.nn.functional import softplus

import monitor
from monitor.evidence.rules import RULES
from monitor.settings.config import Config
from offline import planting, tape
from offline.evaluation.detection import evaluate_detection
from offline.history import read_history
from offline.simulator import simulate
from offline.training import judges
from offline.training.alert_rates import THRESHOLDS, with_smooth_tail
from tests.offline.training import support

CONFIG = Config()


@pytest.fixture(scope="module")
def history(market):
    return read_history([market / "orders.parquet"], CONFIG)


def some_cases(history, plant, aggressive=True):
    cases = list(planting.cases(history.tape, plant, aggressive, lambda: (100, 200), 100, 20, np.random.default_rng(0)))
    assert len(cases) == 20
    return [(case, *np.split(case.fills, [np.searchsorted(case.fills["time"], case.moment)])) for case in cases]


def owners(history, fills):
    agent_of = np.repeat(np.arange(history.tape.agents), np.diff(history.tape.bounds))
    return set(agent_of[np.isin(history.tape.fills["order_id"], fills["order_id"])])


def test_a_swap_continues_one_agents_history_with_anothers_fills(history):
    for case, before, after in some_cases(history, planting.swap):
        assert 100 <= len(tape.order_times(before[before["aggressor"]])) <= 200
        assert len(owners(history, before)) == len(owners(history, after)) == 1
        assert owners(history, before) != owners(history, after) and (np.diff(case.fills["time"]) >= 0).all()
        assert tape.order_times(after[after["aggressor"]]).tolist() == case.changed.tolist()


def test_a_makers_change_leaves_its_aggressive_fills_and_an_intruder_leaves_all(history):
    for _, before, after in some_cases(history, planting.maker, aggressive=False):
        assert owners(history, after[after["aggressor"]]) <= owners(history, before)
        assert owners(history, after[~after["aggressor"]]).isdisjoint(owners(history, before))
    for _, before, after in some_cases(history, planting.intruder):
        assert owners(history, before) < owners(history, after)


def test_a_split_keeps_the_value_and_a_change_of_size_does_not(history):
    own, rng = history.tape.own(0), np.random.default_rng(0)
    for plant, factor in (planting.split, 1), (planting.size, 10):
        changed = plant(own, own, rng)
        np.testing.assert_allclose(
            [changed["quantity"] * changed["price"], changed["notional"]], [factor * own["notional"]] * 2
        )
        assert (changed["quantity"] != own["quantity"]).all()


@pytest.mark.parametrize(("most", "agents"), [(30_000, 12), (5000, 3)])
def test_of_too_many_fills_the_latest_of_whole_agents_are_kept(history, market, monkeypatch, most, agents):
    monkeypatch.setattr(tape, "MOST_FILLS", most)
    monkeypatch.setattr(tape, "SHORTEST_SAMPLE", 1000)
    sample = read_history([market / "orders.parquet"], CONFIG).tape
    assert most / 2 < len(sample.fills) <= most and np.count_nonzero(np.diff(sample.bounds)) == agents
    for agent in np.flatnonzero(np.diff(sample.bounds)):
        kept = sample.own(agent)["time"].tolist()
        assert history.tape.own(agent)["time"][-len(kept) :].tolist() == kept


def test_the_expected_counts_fall_and_lie_above_those_seen():
    scores = 2 * np.random.default_rng(0).pareto(4, 3000) + 2
    counts = (scores[:, None] >= THRESHOLDS).sum(axis=0)
    expected = with_smooth_tail(counts.astype(float))
    assert (np.diff(expected) < 0).all() and (expected[counts >= 20] > counts[counts >= 20]).all()
    assert 1 < np.interp(12, THRESHOLDS, expected) / (3000 / 6**4) < 2  # The true tail, and a margin.


def test_a_judges_gradients_are_those_of_its_loss():
    torch.manual_seed(0)
    weights = [torch.randn(size, requires_grad=True) for size in ((8, 5), 8, (4, 8), 4, (1, 4), 1)]
    batch, costs = torch.randn(256 + 30, 5), torch.rand(30, 1)
    odds = ((batch @ weights[0].T + weights[1]).relu() @ weights[2].T + weights[3]).relu() @ weights[4].T + weights[5]
    loss = softplus(2 - odds[:256]).mean() + (costs * softplus(odds[256:])).sum()
    found = judges.gradients([each.detach() for each in weights], batch, costs)
    torch.testing.assert_close(found, list(torch.autograd.grad(loss, weights)), rtol=1e-4, atol=1e-4)


def test_very_little_data_still_gives_a_usable_calibration_and_an_honest_evaluation(tmp_path):
    history = support.history_of(support.fills(agents=2, days=1, daily=130), tmp_path)
    model = monitor.train(tmp_path / "orders.parquet", config=support.training())
    assert RULES.least_threshold <= model.behavior.calibration.threshold(5) <= 40
    ours = evaluate_detection(model, history, None, CONFIG)["detectors"][0]
    assert (ours["alerts"], ours["changes"]) == (0, [])


def test_a_market_of_small_accounts_is_watched_within_the_budget(tmp_path):
    simulate(tmp_path, agents=600, days=12, instruments=200, orders_per_day=100, small_accounts=True, levels=1)
    fills = pl.read_parquet(tmp_path / "orders.parquet")
    assert fills["price"].max() > 1e6 * fills["price"].min() and 0.2 < 1 - fills["aggressor"].mean() < 0.3
    assert fills["agent"].value_counts()["count"].median() < 350
    model = monitor.train(fills, before="2025-01-15")
    history = read_history([tmp_path / "orders.parquet"], CONFIG)
    ours = evaluate_detection(model, history, np.unique(history.orders["day"])[7:], CONFIG, beside={})["detectors"][0]
    caught = {change["change"]: change["within_100_pct"] for change in ours["changes"]}
    assert ours["alerts_per_1000"] <= 5 and caught["nothing"] <= 2
    assert min(caught[change] for change in ("swap", "newcomer", "size", "role", "instruments", "loop")) >= 75
    coverage = model.replay(fills).summary["agents"]
    assert coverage["watched"] > 0.85 * sum(coverage.values())
