from datetime import datetime

import pytest

from monitor.alerts.writer import sentence
from monitor.behavior.indicators import MEASURES
from monitor.evidence import Change, Shift
from monitor.evidence.taking.wording import description

NOON = datetime(2025, 1, 6, 12)


def said(name, before, after):
    return sentence("7", Change(0, description([Shift(name, *MEASURES[name], before, after)], [], [])), NOON, NOON)


@pytest.mark.parametrize(
    ("name", "before", "after", "words"),
    [
        ("frequency", 10, 20, "trades twice as often (20 a minute, was 10)"),
        ("frequency", 4375, 4.6, "trades 951 times less often (4.6 a minute, was 4,375)"),
        ("trade_size", 300, 100, "makes trades a third as large (100, was 300)"),
        ("trade_size", 1, 0.75, "makes trades 75% as large (0.75, was 1)"),
        ("buy_share", 0.5, 0.04, "almost only sells (96% of orders, was 50%)"),
        ("passive_fills", 0, 66, "gets 66 passive fills a window (was 0)"),
    ],
)
def test_a_move_in_plain_words(name, before, after, words):
    assert said(name, before, after) == f"Since 12:00, agent 7 {words}."


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_has_words_of_its_own_even_from_zero(name):
    for values in (0, 1), (1, 0), (-1, 1), (1e-30, 1e30):
        assert said(name, *values) not in [said(other, *values) for other in MEASURES if other != name]


def test_without_a_notable_measure_it_names_the_instrument():
    text = sentence("7", Change(0, description([], ["B"], ["A"]), kind="drift"), NOON, NOON.replace(day=9))
    assert text.startswith("Since 2025-01-06 12:00, agent 7 has drifted") and text.endswith("mostly in B (was A).")
