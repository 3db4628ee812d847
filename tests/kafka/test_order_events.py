import io
import random
import time

import polars as pl
from polars.testing import assert_frame_equal

from monitor.behavior.sessions import ACTIVITY, last_totals
from tests.kafka import hooks
from tests.kafka.rig import assert_same_as_replay, read_events, slices
from tests.kafka.test_crashes import NO_TIMEOUTS, await_shares

LIMIT = {"MONITOR_NOTICES__ORDER_TO_TRADE__LIMIT": "5", "MONITOR_NOTICES__ORDER_TO_TRADE__FEWEST_ORDERS": "200"}


def published_activity(rig):
    lines = [line for messages in rig.messages(f"{rig.topic}.activity") for line in messages.values]
    return pl.read_ndjson(io.BytesIO(b"\n".join(lines)), schema=ACTIVITY)


def test_order_events_give_a_replays_results_through_kills_and_rebalances(rig):
    market, expected = rig.folder / "market", rig.folder / "expected"
    rig.command(
        "simulate", "--out", market, "--agents", 8, "--days", 4, "--orders-per-day", 300, "--order-events"
    ).succeeded()
    arguments = market / "orders.parquet", "--model", rig.model, "--out", expected, "--no-report"
    rig.command("replay", *arguments, environment=LIMIT).succeeded()
    chance, parts = random.Random(1), iter(slices(read_events(market / "orders.parquet"), 16))
    settings = NO_TIMEOUTS | {"activity_interval": "50ms", "environment": LIMIT}
    rig.publish(next(parts))
    for _ in range(4):
        worker = rig.worker(setup=hooks.slow_transactions, **settings).says("serving")
        for _ in range(3):
            rig.publish(next(parts))
            time.sleep(chance.uniform(0, 0.3))
        worker.kill()
    first = rig.worker(**settings).says("serving")
    second = rig.worker(worker_id="b", **settings)
    rig.publish(next(parts))
    await_shares(first, second)
    rig.publish(next(parts))
    second.stop()
    rig.publish(next(parts))
    first.stop()
    rig.run_to_end(**settings)

    assert_same_as_replay(results := rig.results(), expected)
    activity = published_activity(rig)
    assert_frame_equal(last_totals([activity]), whole := pl.read_parquet(expected / "activity.parquet"))
    assert len(activity) > len(whole)
    assert not activity.is_duplicated().any()
    live, replayed = (
        notices.filter(kind="order_to_trade").sort("id")["id", "summary"]
        for notices in (results.notices, pl.read_ndjson(expected / "notices.jsonl"))
    )
    assert len(live) > 0
    assert_frame_equal(live, replayed)
