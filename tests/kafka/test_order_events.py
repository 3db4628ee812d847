import json
import random
import time

import polars as pl
from polars.testing import assert_frame_equal

import monitor
from monitor.behavior.sessions import last_totals
from monitor.settings.config import Config
from offline.simulator import simulate
from tests.formats.support import written
from tests.formats.vendors.test_vendors import report
from tests.kafka import hooks
from tests.kafka.rig import assert_same_as_replay, read_events, slices, until
from tests.kafka.test_crashes import NO_TIMEOUTS, await_shares
from tests.order_events.support import events_of
from tests.order_events.test_vendors import message

LIMIT = {"limit": 5, "fewest_orders": 100}


def test_order_events_give_a_replays_results_through_kills_and_rebalances(rig):
    market, expected = rig.folder / "market", rig.folder / "expected"
    simulate(market, agents=8, days=4, orders_per_day=100, order_events=True)
    config = Config(notices={"order_to_trade": LIMIT})
    monitor.load(rig.model).replay_to(expected, market / "orders.parquet", config=config, report=False)
    chance, parts = random.Random(1), iter(slices(read_events(market / "orders.parquet"), 10))
    limit = {f"MONITOR_NOTICES__ORDER_TO_TRADE__{name.upper()}": str(value) for name, value in LIMIT.items()}
    settings = NO_TIMEOUTS | {"activity_interval": "50ms", "environment": limit}
    rig.publish(next(parts))
    for _ in range(2):
        worker = rig.worker(setup=hooks.slow_transactions, **settings)
        rig.await_consumed(worker)
        for _ in range(3):
            rig.publish(next(parts))
            time.sleep(chance.uniform(0, 0.3))
        worker.kill()
    first = rig.worker(**settings).says("serving")
    second = rig.worker(worker_id="b", **settings)
    rig.publish(next(parts))
    await_shares(first, second)
    rig.publish(next(parts))
    rig.await_consumed(first, second)
    second.stop()
    rig.publish(next(parts))
    first.stop()
    rig.run_to_end(**settings)

    assert_same_as_replay(results := rig.results(), expected)
    activity = results.activity
    assert_frame_equal(last_totals([activity]), whole := pl.read_parquet(expected / "activity.parquet"))
    assert len(activity) > len(whole)
    live, replayed = results.message_windows, pl.read_parquet(expected / "message_windows.parquet")
    assert_frame_equal(*(windows.sort("agent", maintain_order=True) for windows in (live, replayed)))
    assert not activity.is_duplicated().any()
    live, replayed = (
        notices.filter(kind="order_to_trade").sort("id")["id", "summary"]
        for notices in (results.notices, pl.read_ndjson(expected / "notices.jsonl"))
    )
    assert len(live) > 0
    assert_frame_equal(live, replayed)


def test_the_topics_of_messages_are_made_at_the_first_one(rig, fills):
    rig.publish(fills[:100])
    rig.await_consumed(worker := rig.worker(activity_interval="50ms"))
    made = {f"{rig.topic}.activity", f"{rig.topic}.message_windows"}
    assert made.isdisjoint(rig.admin.list_topics(timeout=60).topics)
    rig.publish(events_of((0, "new", "A", 5)))
    rig.await_consumed(worker)
    assert until(lambda: any(map(len, rig.messages(f"{rig.topic}.activity"))), "a row of activity", [worker])
    assert rig.results().activity["agent", "new"].rows() == [("a", 1)]
    assert "going back" not in worker.log


def test_a_fix_logs_messages_are_published_and_checked(bare_rig):
    log = written(bare_rig.folder / "drop.log", b"\n".join([message(0), report(), message(4), message(8, t54=None)]))
    bare_rig.command("publish", log, "--topic", bare_rig.topic).succeeded()
    summary = json.loads(bare_rig.command("check", "--topic", bare_rig.topic, "--json").succeeded().output)
    assert (summary["used"], summary["orders"]) == (4, 1)
    assert summary["messages"] == {"new": 1, "amend": 0, "cancel": 1, "reject": 1}
