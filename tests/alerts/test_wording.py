from datetime import datetime, timedelta

import numpy as np
import pytest

from monitor.alerts.moves import moves
from monitor.alerts.periods import FIGURES, RECENT, measure
from monitor.alerts.wording import description
from monitor.alerts.writer import sentence
from monitor.events import SECOND
from monitor.evidence import Change, Shift

NOON, MINUTE = datetime(2025, 1, 6, 12), timedelta(minutes=1)


def said(name, before, after):
    return description([Shift(name, *FIGURES[name], before, after)], None, False)


@pytest.mark.parametrize(
    ("name", "before", "after", "words"),
    [
        ("frequency", 10, 20, "trades twice as often (20 a minute, was 10)"),
        ("frequency", 4375, 4.6, "trades 951 times less often (4.6 a minute, was 4,375)"),
        ("notional", 300, 100, "sends orders a third as large in value (typically 100, was 300)"),
        ("passive_notional", 1, 0.75, "has passive orders 75% as large in value (typically 0.75, was 1)"),
        ("buy_share", 0.5, 0.04, "almost only sells (96% of orders, was 50%)"),
        ("passive_share", 0.1, 0.9, "has turned from taker to maker (90% of its orders are passive, was 10%)"),
    ],
)
def test_a_move_in_plain_words(name, before, after, words):
    assert said(name, before, after) == words


@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_has_words_of_its_own_even_from_zero(name):
    for values in (0, 1), (1, 0), (1e-30, 1e30):
        assert said(name, *values) not in [said(other, *values) for other in FIGURES if other != name]


def test_a_sentence_names_both_periods_as_exactly_as_they_need():
    before = [NOON - 1500 * MINUTE, NOON - 1200 * MINUTE]
    text = sentence("7", Change(0, "runs"), NOON, NOON + 2 * MINUTE, before)
    assert text == "From 12:00:00 to 12:02:00, agent 7 runs, compared with 2025-01-05 11:00 to 16:00."
    assert sentence("7", Change(0, "runs", ended=True), NOON, NOON, before).endswith("It was a burst, and has ended.")
    text = sentence("7", Change(0, "runs", kind="drift"), NOON, NOON.replace(day=9), [])
    assert text == "Since 2025-01-06 12:00, agent 7 has drifted: it runs."


def period(gaps, values=100, sides=1):
    orders = np.zeros(len(gaps), RECENT)
    orders["time"], orders["notional"], orders["quantity"] = np.cumsum(gaps) * SECOND, values, sides
    return measure(orders["time"][0], orders["time"][-1], [orders, orders[:0]], orders)


def test_a_burst_that_is_over_is_told_from_a_change_that_goes_on():
    usual = period([10] * 100)
    for values, ended in ([5000] * 60 + [100] * 20, True), ([5000] * 80, False):
        first = moves(usual, period([10] * 80, values), "taking")[0]
        assert (first.shift.name, first.notable, first.ended) == ("notional", True, ended)


def test_a_night_is_no_change_of_pace():
    assert not any(
        move.notable for move in moves(period([10] * 100), period([10] * 45 + [60_000] + [10] * 34), "taking")
    )


def test_one_sidedness_is_weighed_by_value():
    figures = dict(zip(FIGURES, period([10] * 20, [900, 100] * 10, [1, -1000] * 10)["figures"], strict=True))
    assert (figures["direction"], figures["buy_share"]) == (pytest.approx(0.8), 0.5)


def test_late_orders_count_in_the_slice_of_their_own_time():
    aggressive, passive = np.zeros((2, 10), RECENT)
    aggressive["time"], passive["time"] = [21, 20, *range(1, 9)], range(9, 19)
    for orders in aggressive, passive:
        orders["notional"] = orders["quantity"] = 1
    assert measure(0, 21, [aggressive, passive], aggressive)["slices"][-1, :2].tolist() == pytest.approx([0.2, 0.8])
