"""The detector's rules, on made-up windows."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.events import DAY, as_iso
from monitor.evidence.calibration import LEARNED, POINT_SIZE
from monitor.evidence.rules import Rules
from monitor.evidence.taking.scores import jump_score
from tests.evidence.taking.support import ELSEWHERE, HERE, MINUTE, MONDAY, THERE, Rig, alerts_of, kinds_of, windows

SEEDS = range(5)
RULES = Rules()


def step(before, after, first=40, then=20):
    return np.array([before] * first + [after] * then)


def plain_jump_score(points):
    def apart(a, b):
        return ((a - b) ** 2).sum(axis=-1)

    scores = [0.0]
    for span, weight in (3, RULES.short_span_weight), (5, 1.0):
        old, new = points[:-span], points[-span:]
        if len(old) < 4:
            continue
        novelty = min(np.sort(apart(old, point))[:4].mean() for point in new)
        score = (apart(new.mean(0), old.mean(0)) * apart(new.mean(0), old[-5:].mean(0)) * novelty) ** (1 / 6)
        score = (
            min(score, 1.5 * novelty**0.5) / max(apart(old[1:], old[:-1]).mean() / 2 / RULES.ordinary_scatter, 1) ** 0.5
        )
        for was, now in zip(old.T[LEARNED:], new.T[LEARNED:], strict=True):
            deviation = np.hypot(1.25 * abs(was - was.mean()).mean(), RULES.least_deviation)
            off = max(now.min() - was.mean(), was.mean() - now.max()) / deviation
            score = max(score, RULES.plain_weight * off * (span == 5))
        scores.append(weight * score)
    return max(scores)


def test_the_compiled_score_equals_a_plain_one():
    rng = np.random.default_rng(0)
    for count in [*range(1, 12), *rng.integers(12, 70, 60)]:
        points = (rng.normal(size=(count, POINT_SIZE)) * rng.uniform(0.05, 0.8)).astype(np.float32)
        points[-5:, rng.integers(POINT_SIZE)] += 3
        assert jump_score(points, RULES.as_record()) == pytest.approx(plain_jump_score(points), rel=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_results_do_not_depend_on_batches_other_agents_or_restarts(seed):
    rng = np.random.default_rng(seed)
    jumps = np.repeat(np.array([HERE, THERE, ELSEWHERE])[rng.integers(3, size=16)], 25, axis=0)
    own = {"a": windows(jumps, "a", seed), "b": windows(np.linspace(HERE, THERE, 400), "b", seed)}
    alone = {agent: Rig().observe(frame) for agent, frame in own.items()}
    assert set(pl.concat(alerts for _, alerts in alone.values())["kind"]) == {"change", "return", "drift"}
    pieces, columns, alerts = [], [], []
    for start, end in pairwise(np.unique([0, 400, *rng.integers(400, size=25)])):
        rig, batch = Rig(), pl.concat([own["b"][start:end], own["a"][start:end]])
        for piece in pieces:
            rig.state.restore(piece)
        scored, raised = rig.observe(batch)
        columns.append(scored.with_columns(batch["agent"]))
        alerts.append(raised)
        pieces += rig.state.changes()
    for agent, (expected_columns, expected_alerts) in alone.items():
        assert_frame_equal(pl.concat(columns).filter(agent=agent).drop("agent"), expected_columns)
        assert_frame_equal(pl.concat(alerts).filter(agent=agent), expected_alerts)


def test_an_alert_explains_itself():
    frame = windows(
        step(HERE, THERE, first=36),
        frequency=step(7.0, 41.0, first=36),
        buy_share=step(0.5, 0.98, first=36),
        spread=step(0.01, 0.02, first=36),
        neuron=step(3, 17, first=36),
    )
    (alert,) = alerts_of(frame, time_zone="America/Sao_Paulo").to_dicts()
    assert alert.pop("summary") == (
        "Since 11:00, agent 386 trades 5.9 times as often (41 a minute, was 7) and almost only buys "
        "(98% of orders, was 50%)."
    )
    moved = [(each["name"], each["before"], each["after"], each["unit"]) for each in alert.pop("indicators")]
    assert moved[:2] == [("frequency", 7, 41, "orders a minute"), ("buy_share", 0.5, 0.98, "share of orders")]
    assert moved[2][:3] == ("spread", 0.01, 0.02)
    assert len(alert.pop("id")) == 16 and alert.pop("score") > 1
    assert alert == {
        "kind": "change",
        "agent": "386",
        "time": frame.select(as_iso(pl.col("end_time")))[38, 0],
        "onset": "2025-01-06T14:00:00.000000000Z",
        "severity": "high",
        "cluster_before": "here",
        "cluster_after": "there",
        "cluster_number_before": 0,
        "cluster_number_after": 1,
        "instruments": ["PETR4"],
        "neuron_before": 3,
        "neuron": 17,
        "market_changed": True,
        "dormant_days": None,
        "resembles": "72",
        "model_id": "model",
        "muted": False,
        "evidence": "taking",
    }


def test_what_is_not_known_is_not_claimed():
    (alert,) = alerts_of(windows(step(HERE, 0.5 * (HERE + ELSEWHERE)))).to_dicts()
    assert (alert["resembles"], alert["neuron"], alert["market_changed"]) == (None, None, None)
    assert alert["severity"] == "medium" and "different pattern" in alert["summary"]
    assert alerts_of(windows(step(HERE, THERE), spread=0.01, neuron=3))["market_changed"].to_list() == [False]


@pytest.mark.parametrize("fault", [{"trade_size": (100, 1000)}, {"frequency": (7, 42)}, {"buy_share": (0.5, 1)}])
def test_a_plain_fault_is_caught_even_if_the_embedding_holds_still(fault):
    for seed in SEEDS:
        ((name, (before, after)),) = fault.items()
        alerts = alerts_of(windows([HERE] * 60, seed=seed, **{name: step(float(before), float(after))}))
        assert [alert["indicators"][0]["name"] for alert in alerts.to_dicts()] == [name]


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_windows_noisy_agents_and_turning_from_buying_to_selling_raise_nothing(seed):
    assert kinds_of(windows(([HERE] * 40 + [THERE]) * 5, seed=seed)) == []
    assert kinds_of(windows([HERE] * 1000, seed=seed, noise=4)) == []
    assert kinds_of(windows([HERE] * 60, seed=seed, buy_share=step(1.0, 0.0))) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_going_back_is_a_return_unless_it_ends_a_brief_episode(seed):
    alerts = alerts_of(windows([HERE] * 60 + [THERE] * 90 + [ELSEWHERE] * 30 + [HERE] * 30, seed=seed))
    assert alerts["kind"].to_list() == ["change", "change", "return"]
    assert alerts["severity"][-1] == "low" and alerts["id"].n_unique() == 3
    assert kinds_of(windows([HERE] * 60 + [THERE] * 7 + [HERE] * 60, seed=seed)) == ["change"]


@pytest.mark.parametrize("a_day", [16, 48, 400])
def test_a_routine_falls_silent_by_its_third_day(a_day):
    for seed in SEEDS:
        alerts = alerts_of(windows(([HERE] * (a_day // 2) + [THERE] * (a_day // 2)) * 8, seed=seed, a_day=a_day))
        assert len(alerts) and alerts["time"].max() < "2025-01-08"


def test_a_routine_at_an_unusual_hour_is_a_return():
    day = [HERE] * 36 + [THERE] * 12
    alerts = alerts_of(windows(day * 5 + [HERE] * 12 + [THERE] * 12 + [HERE] * 24))
    assert alerts.filter(pl.col("time") > "2025-01-09").select("kind", pl.col("onset").str.head(16)).rows() == [
        ("return", "2025-01-11T10:00")
    ]


@pytest.mark.parametrize(("length", "a_day"), [(400, 48), (3000, 48), (20_000, 2000)])
def test_drift_too_slow_for_any_window_gives_one_alert(length, a_day):
    for seed in SEEDS[:2]:
        share = np.concatenate([np.zeros(a_day), np.linspace(0, 0.8, length), np.full(200, 0.8)])
        frame = windows(HERE + share[:, None] * (THERE - HERE), seed=seed, a_day=a_day, trade_size=100 * 2**share)
        (alert,) = alerts_of(frame).to_dicts()
        assert alert["kind"] == "drift" and alert["onset"] < alert["time"]
        assert alert["indicators"][0]["name"] == "trade_size" and alert["indicators"][0]["before"] == 100


def curve(length):
    """From HERE to THERE by a wide arc, as an encoder sees a steady slide of behaviour."""
    turned = np.linspace(0, np.pi, length)[:, None]
    return (HERE + THERE) / 2 + np.cos(turned) * (HERE - THERE) / 2 + np.sin(turned) * 2.8 * np.eye(12)[5]


@pytest.mark.parametrize("length", [20, 160])
def test_a_gradual_change_along_a_curve_gives_one_alert(length):
    for seed in SEEDS:
        assert len(kinds_of(windows([*[HERE] * 60, *curve(length), *[THERE] * 60], seed=seed))) == 1


@pytest.mark.parametrize("first", [[THERE] * 7, [THERE] * 15, curve(20), curve(160)], ids=len)
def test_a_second_change_to_a_third_behaviour_is_reported(first):
    for seed in SEEDS:
        alerts = alerts_of(windows([*[HERE] * 60, *first, *[ELSEWHERE] * 30], seed=seed))
        assert len(alerts) == 2 and alerts["cluster_after"][1] == "elsewhere"


@pytest.mark.parametrize("length", [20, 160])
def test_going_back_after_a_gradual_change_is_a_return(length):
    for seed in SEEDS:
        places = [*[HERE] * 60, *curve(length), *[THERE] * 20, *[HERE] * 30]
        assert kinds_of(windows(places, seed=seed))[1:] == ["return"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_change_does_not_hide_a_far_larger_one_in_the_same_direction(seed):
    small, large = (HERE + share * (THERE - HERE) for share in (0.5, 2))
    assert kinds_of(windows([HERE] * 60 + [small] * 8 + [large] * 30, seed=seed)) == ["change", "change"]


def test_a_pause_is_no_change_but_coming_back_changed_is():
    start = MONDAY + 10 * MINUTE * np.arange(60) + step(0, 200 * DAY)
    times = {"start_time": start, "end_time": start + 9 * MINUTE}
    assert kinds_of(windows([HERE] * 60, **times)) == []
    (alert,) = alerts_of(windows(step(HERE, THERE), **times)).to_dicts()
    assert alert["dormant_days"] == 200 and "after 200 days of silence" in alert["summary"]


@pytest.mark.parametrize("absurd", [0, -(2**62), 9 * 10**18])
def test_no_time_stamp_silences_an_agent(absurd):
    end = MONDAY + 10 * MINUTE * np.arange(60)
    end[[35, 41]] = absurd
    assert kinds_of(windows(step(HERE, THERE), end_time=end)) == ["change"]
    assert kinds_of(windows(step(HERE, THERE), start_time=absurd, end_time=absurd)) == ["change"]


def test_warm_up_takes_seven_windows_and_a_fresh_start_repeats_it():
    rig = Rig()
    columns, alerts = rig.observe(windows(step(HERE, THERE)), fresh=np.arange(60) == 40)
    assert columns["watched"].to_list() == [False] * 6 + [True] * 34 + [False] * 6 + [True] * 14
    assert alerts.is_empty() and rig.detector.watched(0)
    assert kinds_of(windows(step(HERE, THERE, first=5, then=5))) == ["change"]


def test_overlapping_windows_only_repeat_the_latest_score():
    frame, rig = windows(step(HERE, THERE)), Rig()
    expected, alerts = Rig().observe(frame)
    thrice, judged = frame[np.arange(180) // 3], np.arange(180) % 3 == 0
    parts = [rig.observe(thrice[a:b], judged=judged[a:b]) for a, b in pairwise([0, 100, 101, 180])]
    assert_frame_equal(pl.concat(part[0] for part in parts), expected[np.arange(180) // 3])
    assert_frame_equal(pl.concat(part[1] for part in parts), alerts)


def test_a_muted_agent_is_recorded_as_such_until_the_end_date():
    frame = windows([HERE] * 40 + [THERE] * 40 + [ELSEWHERE] * 20)
    alerts = alerts_of(frame, alerts={"muted": {386: "2025-01-06", "other": "2030-01-01"}})
    assert alerts["muted"].to_list() == [True, False]
    assert_frame_equal(alerts.drop("muted"), alerts_of(frame).drop("muted"))


def test_a_smaller_budget_raises_the_threshold():
    frame = windows(step(HERE, THERE))
    assert [len(alerts_of(frame, alerts={"budget": budget})) for budget in (5, 0.01)] == [1, 0]


def test_windows_unlike_training_are_marked():
    frame = windows([HERE] * 4, distance=[1, 3, 1, 1], trade_size=[100, 100, 1e9, 100], frequency=[7, 7, 7, 1e-9])
    assert Rig().observe(frame)[0]["unfamiliar"].to_list() == [False, True, True, False]


def test_state_stays_small():
    rig, places = Rig(), np.repeat(4 * np.eye(12), 100, axis=0)
    rig.observe(pl.concat(windows(places, agent=str(agent)) for agent in range(20)))
    assert sum(map(len, rig.state.changes())) / 20 < 8000
    rig.observe(pl.concat(windows(places[-1:], agent=str(agent)) for agent in range(20)))
    assert sum(map(len, rig.state.changes())) / 20 < 600
