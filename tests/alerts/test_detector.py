"""The detector, on made-up scores."""

import numpy as np
import polars as pl
import pytest

from monitor.alerts.detector import Detector
from monitor.alerts.writer import AlertWriter
from monitor.events import SECOND
from monitor.evidence import Change, Scores
from monitor.settings.config import Config
from monitor.state import State

NOON = 1_736_164_800 * SECOND


def events(*sequence):
    return np.array([(0, n, NOON + n * SECOND) for n in sequence], [(f, "i8") for f in ("slot", "sequence", "time")])


def scores(**values):
    return Scores(events(*(int(at[1:]) for at in values)), np.array([*values.values()]), lambda _: Change(NOON, "runs"))


@pytest.fixture
def detector():
    state = State()
    state.slots(pl.Series(["7"]))
    return Detector(["a", "b"], state, 0.5, AlertWriter("model", Config()), state.agents.__getitem__)


def test_a_score_alerts_when_it_rises_to_one_and_again_only_after_it_was_calm(detector):
    given = scores(t0=np.nan, t1=0.9, t2=1.0, t3=0.6, t4=3, t5=0.4, t6=0.9, t7=2)
    alerts = detector.judge(events(), {"a": given}).alerts
    assert alerts.select(pl.col("time").str.slice(11, 8), "score").rows() == [("12:00:02", 1), ("12:00:07", 2)]
    assert alerts.select("summary", "evidence").row(0) == ("Since 12:00, agent 7 runs.", "a")
    assert detector.judge(events(), {"a": scores(t8=5)}).alerts.is_empty()


def test_a_missing_score_is_not_calm_and_an_infinite_one_is_a_number(detector):
    alerts = detector.judge(events(), {"a": scores(t0=np.inf, t1=np.nan, t2=2)}).alerts
    assert alerts["score"].is_finite().to_list() == [True]


def test_a_windows_drift_is_the_highest_latest_score_and_never_a_later_one(detector):
    evidence = {"a": scores(t1=np.nan, t4=0.25, t8=0.125), "b": scores(t5=0.5, t7=0.0625, t10=0.75)}
    drift, watched, _ = detector.judge(events(2, 4, 6, 9), evidence)
    assert (drift.tolist(), watched.tolist()) == ([0, 0.25, 0.5, 0.125], [False, True, True, True])
    assert detector.judge(events(0), {"a": scores(), "b": scores()}).drift.tolist() == [0.75]


def test_alerts_of_several_kinds_come_in_the_order_of_their_events(detector):
    alerts = detector.judge(events(), {"a": scores(t5=1), "b": scores(t2=1, t3=0, t6=1)}).alerts
    assert alerts["evidence"].to_list() == ["b", "a", "b"]


def test_scores_that_do_not_match_their_events_are_refused(detector):
    with pytest.raises(ValueError, match="evidence a gave 1 scores for 2 events"):
        detector.judge(events(), {"a": scores(t0=0)._replace(events=events(0, 1))})
