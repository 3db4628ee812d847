"""The detector, on made-up scores."""

import numpy as np
import polars as pl
import pytest

from monitor.alerts.detector import Detector
from monitor.events import SECOND
from monitor.evidence import Scores
from monitor.evidence.rules import RULES
from monitor.state import State

NOON = 1_736_164_800 * SECOND


def events(*sequence):
    return np.array([(0, n, NOON + n * SECOND) for n in sequence], [(f, "i8") for f in ("slot", "sequence", "time")])


def scores(pooled=False, back=0, **values):
    given = events(*(int(at[1:]) for at in values))
    return Scores(given, np.array([*values.values()]), None, given["time"] - back * SECOND if pooled else None)


@pytest.fixture
def detector():
    state = State()
    state.slots(pl.Series(["7"]))
    return Detector(["a", "b"], state, RULES._replace(hold=3))


def raised(detector, **evidence):
    found = detector.judge(events(), {"a": scores(), "b": scores()} | evidence).raised
    return [
        (each.evidence, evidence[each.evidence].events["sequence"][each.row], round(each.score, 2)) for each in found
    ]


def test_a_score_alerts_when_it_rises_to_one_and_again_only_after_it_was_calm(detector):
    given = scores(t0=np.nan, t1=0.9, t2=1.0, t3=0.6, t4=3, t5=0.4, t6=0.9, t7=2)
    assert raised(detector, a=given) == [("a", 2, 1), ("a", 7, 2)]
    assert raised(detector, a=scores(t8=5)) == []


def test_a_missing_score_is_not_calm_and_an_infinite_one_is_a_number(detector):
    ((*_, score),) = raised(detector, a=scores(t0=np.inf, t1=np.nan, t2=2))
    assert np.isfinite(score)


def test_pooled_scores_add_up_and_others_do_not(detector):
    assert raised(detector, a=scores(t0=0.6), b=scores(t1=0.6)) == []
    assert raised(detector, a=scores(True, t0=0.6), b=scores(True, t1=0.6)) == [("a", 0, 1.14)]


def test_a_pooled_score_fades_as_other_kinds_go_on(detector):
    later = scores(True, **{f"t{at}": 0 for at in range(1, 20)}, t20=0.6)
    assert raised(detector, a=scores(True, t0=0.9), b=later) == []


def test_a_slower_kind_does_not_tell_the_same_change_again(detector):
    quick = scores(True, t0=2, t1=0, t2=0, t3=0, t4=0, t20=1)
    assert raised(detector, a=quick, b=scores(True, t5=0.1, t6=2, t7=0)) == [("a", 0, 2), ("a", 20, 1)]


@pytest.mark.parametrize(("back", "expected"), [(1, ["a", "b"]), (10, ["a"])])
def test_an_urgent_kind_tells_a_later_change_at_once(detector, back, expected):
    urgent = scores(True, back, t5=0.1, t6=2, t7=0)._replace(urgent=True)
    assert [kind for kind, *_ in raised(detector, a=scores(True, t0=2), b=urgent)] == expected


def test_a_change_that_began_before_the_last_alert_is_not_told(detector):
    given = scores(True, back=10, t0=2, t1=0, t2=0, t3=0, t9=2, t10=0, t11=2)
    assert raised(detector, a=given) == [("a", 0, 2), ("a", 11, 2)]


def test_a_windows_drift_is_the_highest_latest_score_and_never_a_later_one(detector):
    evidence = {"a": scores(t1=np.nan, t4=0.25, t8=0.125), "b": scores(t5=0.5, t7=0.0625, t10=0.75)}
    drift, watched, _ = detector.judge(events(2, 4, 6, 9), evidence)
    assert (drift.tolist(), watched.tolist()) == ([0, 0.25, 0.5, 0.125], [False, True, True, True])
    assert detector.judge(events(0), {"a": scores(), "b": scores()}).drift.tolist() == [0.75]


def test_alerts_of_several_kinds_come_in_the_order_of_their_events(detector):
    assert [kind for kind, *_ in raised(detector, a=scores(t5=1), b=scores(t2=1, t3=0, t6=1))] == ["b", "a", "b"]


def test_scores_that_do_not_match_their_events_are_refused(detector):
    with pytest.raises(ValueError, match="evidence a gave 1 scores for 2 events"):
        detector.judge(events(), {"a": scores(t0=0)._replace(events=events(0, 1))})
