"""Regimes, returns, routines and drift, on made-up blocks and with a judge whose rule is plain."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from monitor.alerts.detector import Detector
from monitor.behavior.blocks import block_type
from monitor.behavior.window_table import WINDOW
from monitor.events import DAY, SECOND
from monitor.evidence import Change, Context
from monitor.evidence.comparison import GENERAL, feature_count
from monitor.evidence.desk import KEPT
from monitor.evidence.judge import Judge
from monitor.evidence.rules import RULES
from monitor.evidence.taking import Taking
from monitor.settings.config import Config
from monitor.state import State

SEEDS = range(3)
MONDAY = 1_736_150_400 * SECOND  # 2025-01-06, 08:00 UTC
HERE, THERE, ELSEWHERE, ASIDE = np.eye(8)[:4]


def blocks(places, seed=0, a_day=200):
    """A block around each of `places`, in sessions of eight hours."""
    made, (day, turn) = np.zeros(len(places), block_type(8, 6, 10)), np.divmod(np.arange(len(places)), a_day)
    points = np.array(places) + 0.12 * np.random.default_rng(seed).normal(size=(len(places), 8))
    made["embedding"], made["sequence"] = points / np.linalg.norm(points, axis=1)[:, None], np.arange(len(places))
    made["start"] = made["time"] = MONDAY + day * DAY + turn * (DAY // 3 // a_day)
    return made


class Rig:
    def __init__(self, longest_pause=1e9):
        first = np.zeros((feature_count(8, 6), 1), np.float32)
        halves = [GENERAL.index(f"{half}_half_from_reference") for half in ("first", "second")]
        first[[*halves, GENERAL.index("span_scatter"), GENERAL.index("span")], 0] = 6, 6, -12, 2
        judge = Judge(first, *(np.array(part, np.float32) for part in ([0], [[1]], [0], [[1]], [-12])))
        encoders = {"taking": SimpleNamespace(dimensions=8)}
        calibration = SimpleNamespace(
            judges={"taking": judge}, encoders=encoders, rules=RULES, longest_pause=longest_pause
        )
        explainer = SimpleNamespace(remember=lambda *_: None, change=lambda _, f: Change(f.onset, "", kind=f.kind))
        self.state = State()
        self.kind = Taking(Context("taking", self.state, Config(), calibration, 5.0, None, explainer))
        self.detector = Detector(["taking"], self.state, RULES)
        self.state.slots(pl.Series(["386"]))
        self.values, self.alerts = [], []

    def observe(self, made):
        scores = self.kind.observe(SimpleNamespace(blocks={"taking": made}))
        for raised in self.detector.judge(np.zeros(0, WINDOW), {"taking": scores}).raised:
            change = scores.explain(raised.row)
            self.alerts.append((change.kind, change.onset, made["time"][raised.row]))
        self.values += scores.values.tolist()
        return self


def kinds_of(places, **options):
    return [kind for kind, *_ in Rig().observe(blocks(places, **options)).alerts]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_change_gives_one_alert_soon_after_its_onset(seed):
    made = blocks([HERE] * 100 + [THERE] * 600, seed)
    ((kind, onset, time),) = Rig().observe(made).alerts
    assert (kind, onset) == ("change", made["start"][100]) and time <= made["time"][104]


@pytest.mark.parametrize("seed", SEEDS)
def test_results_do_not_depend_on_batches_or_restarts(seed):
    rng = np.random.default_rng(seed)
    jumps = np.repeat(np.array([HERE, THERE, ELSEWHERE])[rng.integers(3, size=12)], 57, axis=0)
    made = blocks([*jumps, *[ASIDE] * 600, *np.linspace(ASIDE, np.eye(8)[5], 900)], seed, a_day=170)
    whole, pieces, values, alerts = Rig().observe(made), [], [], []
    assert {kind for kind, *_ in whole.alerts} == {"change", "return", "drift"}
    for start, end in pairwise(np.unique([0, len(made), *rng.integers(len(made), size=80)])):
        rig = Rig()
        for piece in pieces:
            rig.state.restore(piece)
        rig.observe(made[start:end])
        values, alerts, pieces = values + rig.values, alerts + rig.alerts, pieces + rig.state.changes()
    np.testing.assert_allclose(values, whole.values, atol=1e-3)
    assert alerts == whole.alerts


@pytest.mark.parametrize("seed", SEEDS)
def test_going_back_is_a_return_unless_it_ends_a_burst(seed):
    places = [HERE] * 80 + [THERE] * 60 + [ELSEWHERE] * 130 + [HERE] * 50
    assert kinds_of(places, seed=seed) == ["change", "change", "return"]
    assert kinds_of([HERE] * 80 + [THERE] * 10 + [HERE] * 400, seed=seed) == ["change"]


def test_one_odd_block_raises_nothing():
    assert kinds_of(([HERE] * 60 + [THERE]) * 5) == []


@pytest.mark.parametrize("a_day", [20, 80, 200, 3000])
def test_a_routine_alerts_on_its_first_day_alone(a_day):
    for seed in SEEDS:
        made = blocks(([HERE] * (a_day // 2) + [THERE] * (a_day // 2)) * 6, seed, a_day)
        assert [(time - MONDAY) // DAY for *_, time in Rig().observe(made).alerts] == [0]


def test_a_routine_at_an_unusual_hour_is_a_return():
    made = blocks(([HERE] * 150 + [THERE] * 50) * 4 + [HERE] * 60 + [THERE] * 140)
    assert [(kind, onset) for kind, onset, _ in Rig().observe(made).alerts[1:]] == [("return", made["start"][860])]


@pytest.mark.parametrize("length", [400, 3000, 20_000])
def test_a_slide_too_slow_for_any_span_gives_one_drift(length):
    assert kinds_of([*[HERE] * 200, *np.linspace(HERE, THERE, length), *[THERE] * 400]) == ["drift"]


def test_a_sudden_change_after_a_drift_is_reported():
    places = [*[HERE] * 200, *np.linspace(HERE, THERE, 900), *[ELSEWHERE] * 40]
    assert kinds_of(places) == ["drift", "change"]


def test_a_pause_is_no_change_and_one_past_the_idle_limit_starts_afresh():
    for days, places, kinds in (200, [HERE] * 120, []), (500, [HERE] * 60 + [THERE] * 60, []):
        made = blocks(places)
        made["start"][60:] += days * DAY
        made["pause"][60] = days * DAY / SECOND
        rig = Rig().observe(made)
        assert (rig.alerts, np.isnan(rig.values).sum()) == (kinds, 4 if days == 200 else 8)


def test_a_change_over_a_pause_longer_than_any_in_training_needs_more_evidence():
    made = blocks([HERE] * 61 + [THERE] * 2)
    made["pause"][61] = 12 * DAY / SECOND
    known, unknown = (Rig(longest).observe(made).values[-1] for longest in (1e9, 2 * DAY / SECOND))
    assert 0.5 < unknown / known < 0.9


def test_a_slow_agent_that_never_pauses_for_long_is_not_idle():
    made = blocks([HERE] * 20)
    made["start"], made["pause"] = MONDAY + 500 * DAY * np.arange(20), 50 * DAY / SECOND
    assert np.isnan(Rig().observe(made).values).sum() == 4


def test_state_is_bounded_and_its_changes_are_small():
    rig = Rig().observe(blocks([HERE] * 3000))
    assert sum(map(len, rig.state.changes())) < 200 * KEPT
    assert sum(map(len, rig.observe(blocks([HERE])).state.changes())) < 3000
