"""Plain faults planted in one steady agent's fills: each is caught early, and named for what it is."""

import numpy as np
import polars as pl
import pytest

from monitor.analysis.export import orders_around
from monitor.engine import Engine
from monitor.events import DAY, SECOND
from monitor.evidence.taking import Taking
from monitor.settings.config import Config
from offline.simulator import simulate, time_of
from tests.alerts.raw import assert_true_of_the_fills, nanoseconds, orders_of
from tests.kafka.rig import read_events

ONSET = time_of(2.5)
LATER = pl.col("time") >= ONSET
MAKER, BROKER = "A00", "A05"


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steady")
    simulate(folder, agents=6, days=3, seed=7, changes=[], routines=[], levels=1)
    return read_events(folder / "orders.parquet")


@pytest.fixture(scope="module")
def fills(market):
    return market.filter(agent=BROKER)


def alerts_of(model, fills, **settings):
    engine = Engine(model, Config.model_validate(settings))
    alerts = pl.concat([engine.process(fills).alerts, engine.flush().alerts])
    if "notional" not in fills.columns and fills["time"].is_sorted():
        assert_true_of_the_fills(alerts, fills)
    return alerts.to_dicts()


def scaled(fills, when=LATER, **factors):
    return fills.with_columns(
        pl.col(name) * pl.when(when).then(factor).otherwise(1) for name, factor in factors.items()
    )


def larger(fills, factor, when=LATER):
    return scaled(fills, when, quantity=factor, order_quantity=factor)


def repriced(fills, factor):
    return scaled(larger(fills, 1 / factor), price=factor, bid=factor, ask=factor)


def orders_until(alert, fills):
    return orders_of(fills)["time"].is_between(ONSET, nanoseconds(alert["time"])).sum()


def test_larger_orders_are_told_in_value_with_both_periods(model, fills):
    (alert,) = alerts_of(model, larger(fills, 20), time_zone="America/Sao_Paulo")
    assert orders_until(alert, fills) <= 100 and abs(nanoseconds(alert["onset"]) - ONSET) < 900 * SECOND
    shift = alert["indicators"][0]
    assert shift["name"] == "notional" and 10 < shift["after"] / shift["before"] < 40
    assert f"times as large in value (typically {shift['after']:,.0f}, was {shift['before']:,.0f})" in alert["summary"]
    local = [
        f"{int(alert[name][11:13]) - 3:02}{alert[name][13:16]}"
        for name in ("onset", "time", "before_start", "before_end")
    ]
    assert [alert["summary"].index(clock) for clock in local[:3]] == sorted(map(alert["summary"].index, local[:3]))
    assert np.median(alert["trend"]["after"]) > 5 * max(alert["trend"]["before"])


@pytest.mark.parametrize("factor", [0.1, 10, 0.5])
def test_a_split_is_no_change(model, market, factor):
    assert alerts_of(model, repriced(market, factor)) == []


def test_a_move_to_a_dear_instrument_is_named_and_not_called_smaller(model, fills):
    renamed = pl.when(LATER).then("DEAR-" + pl.col("instrument")).otherwise("instrument")
    (alert,) = alerts_of(model, repriced(fills, 1e6).with_columns(instrument=renamed))
    assert "has moved to other instruments" in alert["summary"] and "smaller" not in alert["summary"]
    assert alert["instruments"][0].startswith("DEAR-") and alert["market_changed"] is None


@pytest.mark.parametrize("late", range(0, 10, 3))
def test_the_onset_of_a_plain_change_is_its_first_order_wherever_a_block_ends(model, fills, late):
    first = orders_of(fills).filter(LATER)["time"][late]
    (alert,) = alerts_of(model, larger(fills, 1000, pl.col("time") >= first))
    assert nanoseconds(alert["onset"]) == first


def test_a_notional_column_gives_the_value(model, fills):
    valued = larger(fills, 20).with_columns(notional=pl.col("quantity") * 7)
    (alert,) = alerts_of(model, valued)
    (shift,) = (each for each in alert["indicators"] if each["name"] == "notional")
    assert shift["before"] == pytest.approx(7 * fills["quantity"].median(), rel=0.4)


def test_a_maker_that_turns_taker_is_named(model, market):
    own = market.filter(agent=MAKER)
    passive = own.with_columns(aggressor=pl.int_range(pl.len()) % 10 == 0)
    (alert,) = alerts_of(model, passive.with_columns(aggressor=pl.col("aggressor") | LATER))
    assert "has turned from maker to taker" in alert["summary"] and orders_until(alert, own) <= 100


def test_a_pause_in_one_role_is_no_dormancy(model, market, monkeypatch):
    monkeypatch.setattr("monitor.engine.EVIDENCE", [Taking])
    own = larger(market.filter(agent=BROKER, aggressor=True), 100)
    late = own.with_columns(time=pl.col("time") + 30 * DAY * LATER.cast(pl.Int64))
    (alone,) = alerts_of(model, late)
    ticks = own[[0] * 5000].with_columns(
        time=own["time"][0] + pl.int_range(5000) * (DAY // 150), aggressor=False, trade_id=pl.lit(None, pl.String)
    )
    (busy,) = alerts_of(model, pl.concat([late, ticks]).sort("time"))
    assert alone["dormant_days"] == 30 and busy["dormant_days"] is None


def test_a_move_of_its_passive_orders_alone_says_so(model, market):
    own = market.filter(~pl.col("aggressor"), agent=MAKER)
    moved = own.with_columns(instrument=pl.when(LATER).then(pl.lit("NEW")).otherwise("instrument"))
    assert "(100% of passive orders in NEW" in alerts_of(model, larger(moved, 30))[0]["summary"]


def test_an_agent_that_only_makes_is_watched(model, market):
    passive = larger(market.filter(~pl.col("aggressor"), agent=MAKER), 30)
    (alert,) = alerts_of(model, passive)
    assert (alert["evidence"], alert["indicators"][0]["name"]) == ("making", "passive_notional")
    exported = orders_around(alert, [market], 100)
    assert set(exported["period"]) == {"before", "after"} and not exported["aggressor"].any()


@pytest.mark.parametrize("passive", [0, 20, 50])
def test_an_agent_is_watched_from_its_50th_order_of_either_role(model, fills, passive):
    single = fills.unique("time", keep="first", maintain_order=True)
    mixed = single.head(50).with_columns(aggressor=pl.int_range(50) * 7 % 50 >= passive)
    for count, status in (49, "too_quiet"), (50, "watched"):
        engine = Engine(model, Config())
        engine.process(mixed.head(count))
        engine.flush()
        assert engine.agents()["status"].to_list() == [status]


def looping(fills, count):
    order = fills.filter(LATER, "aggressor").head(1)
    loop = order[[0] * count].with_columns(
        time=ONSET + pl.int_range(count) * SECOND // 20,
        order_id=pl.lit(None, pl.String),
        trade_id=pl.lit(None, pl.String),
    )
    return pl.concat([fills, loop]).sort("time", maintain_order=True)


def test_a_runaway_loop_gives_one_early_alert(model, fills):
    (alert,) = alerts_of(model, looped := looping(fills, 120))
    assert orders_until(alert, looped) <= 60 and "has ended" not in alert["summary"]
    assert alert["indicators"][0]["name"] in ("frequency", "bursts", "regularity", "same_size")


def test_one_absurd_size_hides_no_later_change(model, fills):
    absurd = larger(fills, 1e20, pl.int_range(pl.len()) == (fills["time"] < ONSET).sum() - 45)
    (alert,) = alerts_of(model, larger(absurd, 10))
    assert 0 < orders_until(alert, fills) <= 100


@pytest.mark.parametrize("shift", [-3000 * DAY, 3000 * DAY])
def test_one_wrong_time_neither_silences_an_agent_nor_dates_its_alert(model, fills, shift):
    for back in range(100, 110):
        wrong = pl.int_range(pl.len()) == (fills["time"] < ONSET).sum() - back
        unchecked = larger(fills, 20).drop("trade_id").with_columns(time=pl.col("time") + shift * wrong.cast(pl.Int64))
        (alert,) = alerts_of(model, unchecked)
        assert abs(nanoseconds(alert["onset"]) - ONSET) < 900 * SECOND


def test_a_stuck_clock_gives_an_alert_without_made_up_figures(model, fills):
    engine = Engine(model, Config())
    stuck = larger(fills, 100).drop("order_id", "trade_id").with_columns(time=pl.lit(ONSET, pl.Int64))
    (alert,) = pl.concat([engine.process(stuck).alerts, engine.flush().alerts]).to_dicts()
    assert (alert["indicators"], alert["value"], alert["before_start"]) == ([], None, None)
    assert "cannot be told apart by their times" in alert["summary"]


def test_more_change_and_more_money_rank_higher(model, fills):
    small, large, rich = (
        alerts_of(model, larger(larger(fills, base, True), f))[0] for base, f in ((1, 20), (1, 1000), (100, 20))
    )
    (tiny,) = alerts_of(model, larger(larger(fills, 0.001, True), 20))
    assert small["priority"] < min(large["priority"], rich["priority"])
    assert (tiny["severity"], large["severity"]) == ("low", "high")


def test_a_mute_ends_on_its_date_and_a_smaller_budget_asks_for_more(model, fills):
    changed = larger(fills, 20)
    muted = [
        alerts_of(model, changed, alerts={"muted": {BROKER: day}})[0]["muted"] for day in ("2025-01-08", "2025-01-07")
    ]
    assert muted == [True, False]
    thresholds = [model.behavior.calibration.threshold(budget) for budget in (50, 5, 0.01)]
    assert thresholds[0] < thresholds[1] < thresholds[2]
