from dataclasses import replace

import numpy as np
import pytest

from monitor.evidence.calibration import LEARNED, POINT_SIZE
from monitor.evidence.rules import Rules
from monitor.model import Model
from monitor.settings.config import Config
from offline import watching
from offline.days import on_days
from offline.evaluation.detection import evaluate_detection
from offline.evaluation.swaps import plant_swaps
from offline.history import read_history
from offline.training.alert_rates import THRESHOLDS, alert_rates
from offline.training.calibration import calibrate, discriminants
from offline.training.selection import split_days
from offline.watching import judged_windows, timeline, watch
from tests.evidence.taking.support import MINUTE, MONDAY

CONFIG = Config()
HELD = np.arange(5000) % 200 // 20 % 5 == 3


def restless(seed, agents, windows=200):
    """Agents whose moods last some windows and have heavy tails, as real ones do."""
    rng = np.random.default_rng(seed)
    moods = rng.normal(size=(agents * windows // 8, LEARNED)) / np.sqrt(rng.chisquare(5, (agents * windows // 8, 1)))
    points = np.zeros((agents * windows, POINT_SIZE), np.float32)
    points[:, :LEARNED] = 0.5 * moods.repeat(8, axis=0) + 0.2 * rng.normal(size=(len(points), LEARNED))
    times = MONDAY + 12 * 60 * MINUTE * np.tile(np.arange(windows), agents)
    return timeline(np.arange(agents).repeat(windows), times, "UTC"), points


def threshold_for(budget, rates):
    return np.interp(-np.log(budget), -np.log(rates), THRESHOLDS)


@pytest.mark.parametrize("budget", [2, 5, 12])
def test_the_budget_holds_on_new_autocorrelated_windows(budget):
    line, points = restless(99, agents=100)
    reached = []
    for seed in range(3):
        rates, _ = alert_rates(*restless(seed, agents=25), HELD, Rules())
        alerts = watch(line, points, Rules(), threshold_for(budget, rates))[1]
        reached.append(1000 * (alerts % 200 >= 50).sum() / (100 * 150))  # Of agents with a history, as in use.
    assert max(reached) <= budget
    assert np.mean(reached) > budget / 4  # It allows for sampling error, and for an optimism that these data lack.


def test_windows_that_the_encoder_has_learned_do_not_set_the_level():
    line, points = restless(0, agents=25)
    honest = threshold_for(5, alert_rates(line, points, HELD, Rules())[0])
    points[~HELD] *= 0.7
    assert threshold_for(5, alert_rates(line, points, HELD, Rules())[0]) > 0.85 * honest


def test_the_space_separates_agents_and_ignores_market_shocks():
    rng, owners = np.random.default_rng(0), np.arange(20).repeat(50)
    embeddings = rng.normal(size=(20, 40))[owners] * (np.arange(40) < 6) + 0.5 * rng.normal(size=(1000, 40))
    shocks = np.outer(rng.normal(size=100), np.eye(40)[0])
    weight = np.linalg.norm(discriminants(embeddings, owners, shocks)[1], axis=1)
    assert weight[0] < 0.4 * weight[1:6].min()


@pytest.fixture(scope="module")
def history(market):
    return read_history([market / "orders.parquet"], CONFIG)


def test_few_days_of_training_raise_the_threshold(history, model_folder):
    behavior = Model.load(model_folder).behavior
    thresholds = []
    for recorded in history, on_days(history, np.unique(history.orders["day"])[:2].tolist()):
        days = split_days(recorded, CONFIG.training)
        thresholds.append(calibrate(recorded, days, behavior.encoder, behavior.clusters, CONFIG).threshold(5))
    assert thresholds[1] > 1.2 * thresholds[0]


def test_a_swap_continues_the_hosts_window_with_a_donors_orders(history):
    starts = judged_windows(history, CONFIG.windows)
    swaps = plant_swaps(history, starts, np.ones(len(starts), bool), 50, seed=0)
    assert len(swaps.own) == 400 and swaps.own.min() >= 20
    for first, last_own, donated in zip(
        swaps.starts[:, 0], swaps.first_own + swaps.own - 1, swaps.donated, strict=True
    ):
        times, resume = swaps.orders["time"][first - 1 : first + 300], starts[last_own] + 49
        assert (np.diff(times) >= 0).all()
        assert times[: 51 - donated].tolist() == history.orders["time"][resume : resume + 51 - donated].tolist()


def test_of_too_many_windows_the_latest_of_whole_agents_are_used(history, monkeypatch):
    everything = judged_windows(history, CONFIG.windows)
    monkeypatch.setattr(watching, "MOST_WINDOWS", 500)
    monkeypatch.setattr(watching, "SHORTEST_SAMPLE", 60)
    sample = judged_windows(history, CONFIG.windows)
    assert 400 < len(sample) <= 500
    for agent in np.unique(history.agent_of(sample)):
        own, kept = (starts[history.agent_of(starts) == agent].tolist() for starts in (everything, sample))
        assert own[-len(kept) :] == kept


def test_very_little_data_still_gives_a_usable_calibration_and_an_honest_evaluation(history, model_folder):
    model = Model.load(model_folder)
    few = replace(history, orders=history.orders[:220], bounds=np.array([0, 110, 220]))
    calibration = calibrate(
        few, split_days(few, CONFIG.training), model.behavior.encoder, model.behavior.clusters, CONFIG
    )
    assert np.isfinite(calibration.projection).all() and 1 <= calibration.threshold(5) < 3
    ours = evaluate_detection(model, few, None, CONFIG)["detectors"][0]
    assert (ours["alerts"], ours["caught_pct"], ours["median_delay_orders"]) == (0, None, None)
