import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.behavior.sessions import ACTIVITY, OPEN_DAYS, last_totals
from monitor.engine import Engine
from monitor.events import DAY, SECOND, local_day, side_as_word
from monitor.ops.metrics import Metrics
from monitor.settings.config import Config
from tests.order_events.support import disorderly_events, events_of, plainly_followed
from tests.streams import in_batches
from tests.test_engine import restored

COUNTS = {"new": "new", "amends": "amend", "cancels": "cancel", "rejects": "reject", "fills": "fill"}
KEY = "day", "agent", "instrument"
QUOTED = dict.fromkeys(("bid", "ask", "bid_size", "ask_size", "order_quantity"), 1.0) | {"modified": False}


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(model_folder)


def as_input(events):
    """With the columns that the model was trained on."""
    return events.with_columns(*[side_as_word()] * (events["side"].dtype == pl.Int8), **QUOTED)


def plain_counts(events, zone, **more):
    event = pl.col("order_event").fill_null("fill")
    counts = {name: (event == word).sum().cast(pl.Int64) for name, word in COUNTS.items()}
    table = events.with_columns(day=local_day(pl.col("time"), zone)).group_by(KEY).agg(**counts, **more)
    orders = pl.col("new") + 2 * pl.col("amends") + pl.col("cancels")
    return table.with_columns(order_to_trade=pl.when(pl.col("fills") > 0).then(orders / pl.col("fills") - 1)).sort(KEY)


def plain_activity(events, zone):
    volumes = pl.Series([row["volume"] for row in plainly_followed(events)[0]], nan_to_null=True).fill_nan(None)
    of_orders = pl.col("volume").filter(~pl.col("order_event").is_in(["fill", "reject"]))
    table = plain_counts(
        events.with_columns(volume=volumes),
        zone,
        order_volume=of_orders.sum(),
        fill_volume=pl.col("volume").filter(pl.col("order_event") == "fill").sum(),
        without_volume=of_orders.null_count().cast(pl.Int64),
    )
    by_volume = pl.when(pl.col("fills") > 0).then(pl.col("order_volume") / pl.col("fill_volume") - 1)
    return table.with_columns(order_to_trade_by_volume=by_volume).select(ACTIVITY.names())


@pytest.mark.parametrize("seed", range(3))
def test_totals_equal_a_group_by_through_batches_restarts_and_late_events(model, seed):
    events, rng = disorderly_events(seed, step=DAY // 10), np.random.default_rng(seed)
    events = events.with_columns(pl.col("time") - pl.Series(2 * DAY * (rng.random(len(events)) < 0.05)))
    engine, pieces, reports = Engine(model, Config()), [], []
    for batch in in_batches(events, rng):
        engine.process(batch)
        reports += [engine.activity()] if rng.random() < 0.4 else []
        pieces += engine.changes()
        engine = restored(model, pieces) if rng.random() < 0.2 else engine
    assert_frame_equal(last_totals([*reports, engine.activity()]), plain_activity(events, model.time_zone))
    assert engine.activity().is_empty()


def test_an_event_of_a_closed_day_is_counted_apart_and_a_wrong_clock_closes_no_day_to_come(model):
    days = [0, 9000, *range(1, 3 * OPEN_DAYS), 0, 2 * OPEN_DAYS]
    engine = Engine(model, Config())
    counts = engine.process(events_of(*((day * DAY / SECOND, "reject", None, None) for day in days))).counts
    assert (counts["day_closed"], engine.activity()["rejects"].sum()) == (1, len(days) - 1)


def test_the_state_holds_only_recent_days(model):
    engine, sizes = Engine(model, Config()), []
    for first in range(0, 2000, 200):
        engine.process(events_of(*((day * DAY / SECOND, "reject", None, None) for day in range(first, first + 200))))
        assert len(engine.activity()) == 200
        sizes.append(sum(map(len, engine.snapshot())))
    assert max(sizes) < sizes[0] + 50_000


def test_files_histories_warm_starts_and_streams_agree(model, tmp_path):
    events = disorderly_events(0, step=DAY // 300)
    cut = events["time"].search_sorted(events["time"][len(events) // 2], side="left")
    expected, (early, late) = plain_activity(events, model.time_zone), map(as_input, (events[:cut], events[cut:]))
    assert_frame_equal((whole := model.replay([early, late])).activity, expected)
    model.replay_to(tmp_path / "history", early, append=True, report=False)
    warm = model.replay(late, warm_start=tmp_path / "history").activity
    assert_frame_equal(warm, expected.filter(pl.col("day") >= warm["day"].min()))
    assert (
        expected["day"].min() < warm["day"].min() == pl.read_parquet(tmp_path / "history/activity.parquet")["day"].max()
    )
    model.replay_to(tmp_path / "history", [early, late], append=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "history/activity.parquet"), expected)
    summary = json.loads((tmp_path / "history/summary.json").read_text())
    assert (summary["messages"], summary["disorder"]) == (whole.summary["messages"], whole.summary["disorder"])
    assert summary["rows"] == sum(summary[name] for name in ("used", "passive", "duplicates", "skipped", "rejected"))
    stream = model.stream()
    assert_frame_equal(last_totals(stream.update(part).activity for part in (early, late)), expected)


def test_fills_in_a_file_of_their_own_count_and_fills_alone_give_no_table(model, tmp_path):
    events = as_input(disorderly_events(0))
    fills, messages = (events.filter((pl.col("order_event") == "fill") == wanted) for wanted in (True, False))
    activity = model.replay([fills := fills.drop("order_event"), messages]).activity
    expected = plain_counts(events, model.time_zone)
    assert_frame_equal(activity.select(expected.columns), expected.remove(agent="0"))  # It sends no message.
    marked = model.replay([fills.with_columns(order_event=pl.lit("fill")), messages]).activity
    assert_frame_equal(marked.select(expected.columns), expected)
    model.replay_to(tmp_path / "out", fills, report=False)
    assert "messages" not in (tmp_path / "out/summary.json").read_text()
    assert not (tmp_path / "out/activity.parquet").exists()


def test_days_before_the_first_message_have_no_row_in_one_run_as_in_a_daily_job(model, tmp_path):
    rows = (0, None, "A", 1), (86_400, None, "B", 1), (86_401, "new", "C", 1)
    events = as_input(events_of(*rows)).with_columns(aggressor=True)
    for day in (events[:1], events[1:]):
        model.replay_to(tmp_path, day, append=True, report=False)
    for results in (model.replay(events), monitor.load_results(tmp_path)):
        assert results.activity["new", "fills"].rows() == [(1, 1)]


def unmarked(events):
    return events.with_columns(pl.when(pl.col("order_event") != "fill").then("order_event"))


@pytest.mark.parametrize("seed", range(2))
def test_unmarked_fills_count_from_the_day_of_their_agents_first_message_however_they_arrive(model, seed):
    events, rng = disorderly_events(seed, step=DAY // 300), np.random.default_rng(seed)
    is_message = pl.col("order_event") != "fill"
    events = events.remove(is_message, pl.int_range(pl.len()) < 700 * pl.col("agent").cast(int))
    day = local_day(pl.col("time"), model.time_zone)
    counted = events.filter(day >= day.filter(is_message).min().over("agent"))
    assert counted.select((~is_message).first().over("agent")).to_series().all()
    expected, engine, pieces, reports = plain_activity(counted, model.time_zone), Engine(model, Config()), [], []
    for batch in in_batches(unmarked(events), rng):
        engine.process(batch if batch["order_event"].count() else batch.drop("order_event"))
        reports.append(engine.activity())
        pieces += engine.changes()
        engine = restored(model, pieces) if rng.random() < 0.2 else engine
    assert_frame_equal(last_totals(reports), expected)
    assert_frame_equal(model.replay(as_input(unmarked(events))).activity, expected)


@pytest.mark.parametrize("instruments", [3, 200])
def test_unmarked_fills_are_held_in_any_number_of_instruments(model, instruments):
    rng = np.random.default_rng(0)
    events = events_of(*((at, "fill", None, 1 + at % 7) for at in range(4000)), (4000, "new", None, 1))
    events = events.with_columns(instrument=rng.integers(instruments, size=len(events)).astype(str))
    engine, pieces = Engine(model, Config()), []
    for batch in in_batches(unmarked(events[:-1]), rng):
        engine.process(batch)
        pieces += engine.changes()
        engine = restored(model, pieces) if rng.random() < 0.2 else engine
    assert engine.activity().is_empty()
    engine.process(events[-1:])
    expected = plain_counts(events, model.time_zone, fill_volume=pl.col("quantity").filter(order_event="fill").sum())
    assert_frame_equal(engine.activity().select(expected.columns), expected)


@pytest.mark.parametrize("late", [None, "new"])
def test_a_late_row_of_the_day_before_loses_no_held_fill(model, late):
    engine = Engine(model, Config())
    engine.process(events_of((0, None, None, 1), (-DAY / SECOND, late, None, 1), (1, "new", None, 1)))
    assert engine.activity()["new", "fills"].rows() == [(1, 0)] * bool(late) + [(1, 1)]


def test_a_short_idle_limit_resets_no_days_totals(model):
    engine = Engine(model, Config(windows={"idle_limit": "1m"}))
    others = [(second, "new", None, 1, {"agent": agent}) for second in (600, 601) for agent in "bc"]
    engine.process(events_of((0, "new", "A", 1), (1, "new", "B", 1), *others))
    engine.drop_idle()
    engine.process(events_of((602, "new", "C", 1)))
    assert engine.activity().filter(agent="a")["new"].item() == 3


def test_the_counts_on_asx_equal_a_group_by(model, real_data):
    events = pl.read_parquet(real_data / "asx/*.parquet")
    results = model.replay(as_input(events), config=Config(time_zone="Australia/Sydney"))
    assert_frame_equal(
        results.activity.select(*KEY, *COUNTS, "order_to_trade"), plain_counts(events, "Australia/Sydney")
    )
    assert results.activity.filter(agent="210", instrument="BHP").select(*COUNTS).rows() == [
        (5695, 6736, 2017, 0, 3596)
    ]
    assert len(results.agents) == 59


@pytest.mark.parametrize(
    ("limits", "told"),
    [
        ({}, []),
        ({"limit": 2, "enabled": False}, []),
        ({"limit": 2}, ["sent 7 orders that day in X for 2 fills, past the order-to-trade limit of 2 by number."]),
        (
            {"volume_limit": 4},
            ["sent 6 orders that day in X for 2 fills, past the order-to-trade limit of 4 by volume."],
        ),
        (
            {"limit": 1, "fewest_orders": 3},
            ["sent 3 orders that day in X without a fill, past the order-to-trade limit."],
        ),
    ],
)
def test_a_limit_gives_one_notice_a_session(model, limits, told):
    kinds = "new", "amend", "fill", "fill", "reject", *["new"] * 9
    events = events_of(*((at, kind, None, 1 if kind == "fill" else 2) for at, kind in enumerate(kinds)))
    engine = Engine(model, Config(notices={"order_to_trade": {"fewest_orders": 4} | limits}))
    notices = pl.concat(engine.process(part).notices for part in (events[:11], events[11:]))
    assert [summary.partition("had ")[2] for summary in notices["summary"]] == told


def test_metrics_count_messages_and_disorder_apart_from_fills(model):
    metrics = Metrics(model, Config())
    metrics.observe_results(Engine(model, Config()).process(events_of((0, "cancel", "A", 1), (1, "fill", None, 1))))
    samples = {(s.name, *s.labels.values()): s.value for family in metrics.collect() for s in family.samples}
    names = ("messages", "cancel"), ("disorder", "unknown_order"), ("fills", "used")
    assert [samples[f"monitor_{name}_total", label] for name, label in names] == [1, 1, 1]
