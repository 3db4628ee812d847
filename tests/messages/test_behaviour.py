"""What does and does not alert, in made-up flows of an agent that never trades."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from monitor.engine import Engine
from monitor.model import Model
from monitor.settings.config import Config
from offline.history import read_history
from offline.training.alert_rates import with_message_threshold
from offline.watching import message_alarms
from tests.messages.support import assert_true_of_its_periods, cancelled, loop, merged, message_alerts, sent, usual


def test_the_sentence_tells_what_changed_and_the_end_of_a_loop_raises_nothing(model):
    flow = merged(usual(9), loop(10, 3000), usual(11))
    (alert,) = message_alerts(model, flow).to_dicts()
    assert alert["summary"].startswith("From 10:00:00 to 10:00:0")
    assert "agent a cancels 100% of its orders (was 100%), typically within 7 ms (was 3" in alert["summary"]
    assert (alert["severity"], alert["instruments"]) == ("high", ["X"])
    assert_true_of_its_periods(alert, flow)


def test_a_model_of_the_first_release_watches_messages_too():
    released = Model.load(Path(__file__).parents[1] / "released/format-1/replay/model")
    assert len(message_alerts(released, usual(9), loop(10))) == 1


@pytest.mark.parametrize(("again", "alerts"), [(12, 2), (24 + 15, 2), (24 + 10.5, 1)])
def test_a_second_loop_alerts_again_unless_it_is_a_daily_routine(model, again, alerts):
    assert len(message_alerts(model, usual(9), loop(10), usual(11), loop(again))) == alerts


def test_a_short_burst_is_no_change_and_a_hundredfold_pace_is(model):
    assert message_alerts(model, usual(9), loop(10, 15), usual(11)).is_empty()
    start = (quick := usual(10))["time"][0]
    quick = quick.with_columns(time=start + (pl.col("time") - start) // 100)
    assert "messages a minute" in message_alerts(model, usual(9), quick)["summary"].item()


@pytest.mark.parametrize("orders", [10, 25, 40, 70, 130, 900])
@pytest.mark.parametrize("count", [600, 606, 611])
def test_a_book_placed_at_the_open_and_pulled_at_the_close_raises_nothing(model, orders, count):
    books = [cancelled(3600 * hour + np.arange(orders) / 1000, 3600) for hour in (33, 57)]
    assert message_alerts(model, usual(9, count), usual(33.01, count), usual(57.01, count), *books).is_empty()


def test_new_orders_that_go_on_and_on_are_no_open(model):
    flood = sent("new", 36_000 + np.arange(3000) / 100)
    assert message_alerts(model, usual(9), flood[:1900]).is_empty()
    assert len(message_alerts(model, usual(9), flood)) == 1


def trading(hour, count=600):
    """An order every five seconds, which is filled two seconds later."""
    seconds = 3600 * hour + 5 * np.arange(count)
    return merged(placed := sent("new", seconds), sent("fill", seconds + 2, ids=placed["order_id"]))


@pytest.mark.parametrize(("count", "gap", "alerts"), [(500, 3, 0), (500, 0.1, 1), (3000, 3, 1)])
def test_amendments_while_nothing_trades_are_an_auctions_call_unless_quick_or_endless(model, count, gap, alerts):
    amends = sent("amend", 36_000 + gap * np.arange(count))
    assert len(message_alerts(model, trading(9), amends, trading(13))) == alerts


def test_fills_without_messages_are_a_change_only_if_their_orders_were_seen(model):
    book, seconds = sent("new", 30_000 + np.arange(300) / 100), 140_000 + 3 * np.arange(300)
    assert message_alerts(model, book, usual(9), sent("fill", seconds)).is_empty()
    alerts = message_alerts(model, book, usual(9), sent("fill", seconds, ids=book["order_id"]))
    assert "sends no message, but has" in alerts["summary"].item()


def test_beginning_to_trade_is_the_open_on_a_first_day_and_a_change_later(model):
    assert message_alerts(model, usual(9), trading(10)).is_empty()
    assert "(was no fill in" in message_alerts(model, usual(9), trading(34))["summary"].item()


def test_a_night_after_the_onset_is_not_told_as_a_low_rate(model):
    rejects = sent("reject", np.append(36_000 + np.arange(30.0), 120_000 + np.arange(200.0)))
    (alert,) = message_alerts(model, usual(9), rejects).to_dicts()
    assert "rejected" in alert["summary"] and "sends 0." not in alert["summary"]
    assert_true_of_its_periods(alert, merged(usual(9), rejects))


def test_an_agent_starts_afresh_after_the_idle_limit(model):
    short = Config(windows={"idle_limit": "2d"})
    assert len(message_alerts(model, usual(9), loop(100))) == 1
    assert message_alerts(model, usual(9), loop(100), config=short).is_empty()


def test_events_of_one_instant_give_an_alert_without_figures(model):
    flow = merged(usual(9), sent("reject", 36_000 + np.arange(300.0))).with_columns(pl.col("time").first())
    (alert,) = message_alerts(model, flow).to_dicts()
    assert "do not tell before from after" in alert["summary"] and not alert["indicators"]


def test_a_storm_leaves_no_more_state_and_changes_nothing_for_others(model):
    def run(rejects):
        engine, storm = Engine(model, Config()), sent("reject", 36_000 + np.arange(rejects) * 6e-5)
        flow = merged(usual(9), storm, usual(9, agent="b"), loop(10, agent="b"))
        alerts = pl.concat(engine.process(batch).alerts for batch in flow.iter_slices(100_000))
        return sum(map(len, engine.snapshot())), alerts.sort("agent")["agent", "id"].rows()

    (small, expected), (large, alerts) = run(1000), run(1_000_000)
    assert large < 1.05 * small and alerts == expected and len(alerts) == 2


def test_training_raises_the_threshold_where_messages_alert_often_but_not_for_one_fault(model):
    def slower(agent):
        start = (later := usual(10, agent=agent))["time"][0]
        return merged(usual(9, agent=agent), later.with_columns(time=start + (pl.col("time") - start) * 5))

    def trained(*parts):
        messages, before = read_history([merged(*parts)], Config()).messages, model.behavior.calibration
        after = with_message_threshold(before, messages, Config())
        counts = [len(message_alarms(messages, each, Config()).times) for each in (before, after)]
        return after.message_threshold > before.message_threshold, counts

    assert trained(usual(9), loop(10)) == (False, [1, 1])
    raised, (before, after) = trained(*map(slower, "abcd"))
    assert raised and before == 4 and after <= 1
