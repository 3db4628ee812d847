"""Merging, cutting and describing, which need no model."""

from collections import Counter
from itertools import groupby

import numpy as np
import polars as pl
import pytest

from monitor.behavior.indicators import INDICATORS
from monitor.behavior.intake import Intake
from monitor.behavior.orders import MOST_OPEN_ORDERS, Orders
from monitor.behavior.window_table import describe
from monitor.behavior.windows import Windows
from monitor.events import DAY, SECOND
from monitor.settings.config import Config
from monitor.state import State
from tests.streams import START, awkward_fills, fills_of, in_batches, plain_orders


class Cutter:
    def __init__(self, time_zone="UTC", **settings):
        config = Config(time_zone=time_zone, windows={"length": 4} | settings)
        state, self.length = State(), config.windows.length
        self.state, self.ends = state, []
        self.intake, self.orders = Intake(state, config), Orders(state)
        self.windows = Windows(state, self.orders, config.windows)
        self.found, self.judged, self.counts = {}, [], Counter()

    def add(self, *batches):
        for fills in batches:
            merged = self.orders.add(taken := self.intake.take(fills, self.intake.slots(fills)))
            self.counts += merged.counts + taken.counts
            self.take(merged.slots)
        return self

    def flush(self):
        slots = self.orders.waiting()
        self.orders.flush(slots)
        return self.take(slots)

    def take(self, slots):
        cut = self.windows.take(slots)
        for agent, start in zip(self.intake.agent_names(cut.slots), cut.starts, strict=True):
            self.found.setdefault(agent, []).append(self.orders.log.rows[start : start + self.length].copy())
        self.ends += cut.ends.tolist()
        self.judged += cut.judged.tolist()
        return self

    def quantities(self):
        return [window["quantity"].tolist() for window in self.found.get("a", [])]


def numbered(*times):
    return fills_of(*({"time": START + time, "quantity": n} for n, time in enumerate(times, 1)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settings", [{}, {"stride": 1}, {"stride": 3}, {"stride": 9}, {"end_with_day": True}])
def test_windows_match_a_plain_loop_however_fills_are_batched(seed, settings):
    fills = awkward_fills(seed)
    cutter = Cutter(**settings).add(*in_batches(fills, np.random.default_rng(seed), cuts=100)).flush()
    for agent, orders in plain_orders(fills).items():
        runs = groupby(orders, lambda order: order[0]["time"] // DAY if "end_with_day" in settings else 0)
        runs = [list(run) for _, run in runs]
        expected = [run[i : i + 4] for run in runs for i in range(0, len(run) - 3, settings.get("stride", 4))]
        assert len(expected) > 20
        for window, plain in zip(cutter.found[agent], expected, strict=True):
            sizes = [[fill["quantity"] for fill in order] for order in plain]
            prices = [np.average([f["price"] for f in order], weights=w) for order, w in zip(plain, sizes, strict=True)]
            assert window["time"].tolist() == [order[0]["time"] for order in plain]
            assert window["quantity"].tolist() == list(map(sum, sizes))
            assert window["fills"].tolist() == list(map(len, sizes))
            assert window["price"].tolist() == pytest.approx(prices)
    assert sum(cutter.counts[name] for name in ("used", "passive", "duplicates")) == len(fills)
    assert cutter.counts["orders"] == sum(map(len, plain_orders(fills).values()))


def test_an_order_is_complete_at_the_next_fill_with_another_time_or_on_flush():
    assert Cutter().add(numbered(1, 2, 3, 4)).quantities() == []
    assert Cutter().add(numbered(1, 2, 3, 4, 4)).quantities() == []
    assert Cutter().add(numbered(1, 2, 3, 4, 5)).quantities() == [[1, 2, 3, 4]]
    assert Cutter().add(numbered(1, 2, 3, 4)).flush().quantities() == [[1, 2, 3, 4]]


def test_a_fill_after_its_order_was_flushed_is_a_counted_new_order():
    fill = fills_of({"time": START, "order_id": "7"})
    counts = Cutter().add(fill).flush().add(fill, fill).counts
    assert (counts["orders"], counts["after_flush"]) == (2, 1)


def test_a_stuck_clock_does_not_hold_up_windows():
    assert len(Cutter().add(numbered(*[0] * (MOST_OPEN_ORDERS + 8))).quantities()) == 2


def test_a_late_fill_is_counted_and_keeps_its_place_with_a_gap_of_zero():
    cutter = Cutter().add(numbered(0, 60 * SECOND, 30 * SECOND, 150 * SECOND)).flush()
    assert (cutter.quantities(), cutter.counts["late"]) == ([[1, 2, 3, 4]], 1)
    assert describe(cutter.found["a"][0], np.array([0]), 4)["frequency"].item() == 1.0


def traded(*seconds):
    return fills_of(*({"time": START + int(second * SECOND), "trade_id": str(second)} for second in seconds))


@pytest.mark.parametrize("cuts", [1, 60])
def test_a_resend_of_minutes_of_flow_is_found_and_what_is_older_is_set_aside(cuts):
    fills = traded(*np.arange(12_000) / 10)
    cutter = Cutter().add(*in_batches(pl.concat([fills, fills[-5000:], fills]), np.random.default_rng(0), cuts))
    assert (cutter.counts["used"], cutter.counts["duplicates"], cutter.counts["too_old"]) == (12_000, 14_001, 2999)


def test_a_quiet_agent_remembers_a_number_of_fills_however_old():
    fills = traded(*range(0, 5000, 1000))
    counts = Cutter(duplicate_memory=3).add(fills, fills, traded(3500, 3500)).counts
    assert (counts["used"], counts["duplicates"], counts["too_old"]) == (6, 4, 2)


@pytest.mark.parametrize("ahead", [2, 3000])
def test_an_agent_goes_on_after_its_clock_was_a_year_ahead(ahead):
    real = traded(*range(4000))
    counts = Cutter().add(real[:2000], traded(*range(31_000_000, 31_000_000 + ahead)), real[2000:], real[-500:]).counts
    assert (counts["used"], counts["duplicates"], counts["too_old"]) == (4000 + ahead, 500, 0)


@pytest.mark.parametrize("seed", range(4))
def test_late_fills_never_make_a_window_end_before_it_starts_or_before_an_earlier_one(seed):
    rng = np.random.default_rng(seed)
    times = (np.arange(400) - (rng.random(400) < 0.4) * rng.integers(900, size=400)) * SECOND
    cutter = Cutter().add(*in_batches(numbered(*times.tolist()), rng)).flush()
    assert cutter.ends == (START + np.maximum.accumulate(times)[3::4]).tolist()


def test_fills_that_are_hours_late_do_not_date_their_window_back():
    times = [n - 7200 * SECOND * (n % 4 > 1) for n in range(12)]
    assert Cutter().add(numbered(*times)).flush().ends == [START + 1, START + 5, START + 9]


def test_one_far_future_fill_does_not_date_later_windows():
    assert Cutter().add(numbered(0, 9000 * DAY, *range(2, 8))).flush().ends == [START + 3, START + 7]


def test_unfinished_windows_of_a_greater_length_are_finished():
    longer, shorter = Cutter(length=50).add(numbered(*range(30))), Cutter()
    for piece in longer.state.changes():
        shorter.state.restore(piece)
    assert len(shorter.add(numbered(*range(30, 41))).quantities()) == 10


@pytest.mark.parametrize(
    "difference",
    [{"agent": "b"}, {"instrument": "Y"}, {"side": -1}, {"time": START + 1}, {"quantity": 77.0}, {"price": 77.0}],
)
def test_a_trade_id_alone_makes_no_duplicate(difference):
    row = {"time": START, "trade_id": "1"}
    assert Cutter().add(fills_of(row, row | difference)).counts["duplicates"] == 0


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(("days", "expected"), [(400, [1, 2, 3, 4]), (401, [4, 5, 6, 7])])
def test_an_agent_starts_afresh_only_past_the_idle_limit(one_by_one, days, expected):
    fills, cutter = numbered(1, 2, 3, *(days * DAY + n for n in range(4))), Cutter()
    for batch in fills.iter_slices(1 if one_by_one else 100):
        cutter.add(batch).flush()
    assert cutter.quantities() == [expected]
    assert cutter.found["a"][0]["follows"].tolist() == [False, True, True, True]


@pytest.mark.parametrize("position", range(1, 7))
@pytest.mark.parametrize("absurd", [-20_000 * DAY // 2, 20_000 * DAY])
def test_one_absurd_time_neither_resets_nor_silences_an_agent(position, absurd):
    cutter = Cutter().add(numbered(*(absurd if n == position else n for n in range(8)))).flush()
    assert cutter.quantities() == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_the_day_ends_in_the_markets_time_zone():
    midnight = DAY - START % DAY
    fills = numbered(*(midnight + n for n in range(-2, 4)))
    assert Cutter(end_with_day=True).add(fills).flush().quantities() == [[3, 4, 5, 6]]
    assert Cutter("Asia/Kolkata", end_with_day=True).add(fills).flush().quantities() == [[1, 2, 3, 4]]


def test_windows_per_instrument():
    fills = fills_of(*({"time": START + n, "quantity": n + 1, "instrument": "XY"[n % 2]} for n in range(8)))
    assert Cutter(per_instrument=True).add(fills).flush().quantities() == [[1, 3, 5, 7], [2, 4, 6, 8]]


def test_only_windows_that_do_not_overlap_are_judged():
    assert Cutter(stride=2).add(numbered(*range(12))).flush().judged == [True, False, True, False, True]


def described(*rows):
    return describe(Cutter().add(fills_of(*rows)).flush().found["a"][0], np.array([0]), 4)[0]


def test_the_eleven_indicators_on_a_worked_window():
    names = "time", "side", "quantity", "order_quantity", "modified", "bid", "ask", "bid_size", "ask_size"
    rows = [
        (START, 1, 2, 4, True, 99, 101, 10, 4),
        (START + 5 * SECOND, 1, 4, 4, False, 99, 100, 20, 4),
        (START + 6 * SECOND, -1, 1, 2, False, 98, 101, 3, 9),
        (START + 30 * SECOND, 1, 5, 6, False, 99, 101, 5, 25),
    ]
    window = described(*(dict(zip(names, row, strict=True)) for row in rows))
    assert {name: window[name] for name in INDICATORS} == pytest.approx(
        {
            "frequency": 60 / (30 / 3),
            "order_size": 16 / 4,
            "trade_size": 12 / 4,
            "fill_rate": 12 / 16,
            "spread": (2 + 1 + 3 + 2) / 4,
            "queue_size": (4 + 4 + 3 + 25) / 4,
            "opposite_queue_size": (10 + 20 + 9 + 5) / 4,
            "relative_queue_size": (4 / 2 + 4 / 4 + 3 / 1 + 25 / 5) / 4,
            "opposite_relative_queue_size": (10 / 2 + 20 / 4 + 9 / 1 + 5 / 5) / 4,
            "direction": abs(2 + 4 - 1 + 5) / 12,
            "modification": 1 / 4,
        }
    )
    assert window["buy_share"] == 0.75


def test_an_indicator_that_the_data_cannot_give_is_absent_and_an_empty_cell_is_left_out():
    window = described(*({"time": START, "side": -1, "order_quantity": size} for size in (2, None, None, 6)))
    known = {name: window[name] for name in INDICATORS if not np.isnan(window[name])}
    assert known == {"frequency": 180_000, "order_size": 4, "trade_size": 1, "fill_rate": 0.25, "direction": 1}
