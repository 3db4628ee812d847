import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.errors import MonitorError
from offline.simulator import Fault, Scenario, simulate

SMALL = {"agents": 18, "days": 2, "orders_per_day": 150, "incidents": "all", "seed": 3}
EVENT = pl.col("order_event")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    return simulate(folder, order_events=True, **SMALL), pl.read_parquet(folder / "orders.parquet")


def test_the_fills_are_those_of_the_same_seed_without_messages(simulated, tmp_path):
    (truth, events), plain = simulated, simulate(tmp_path, **SMALL)
    fills = events.filter(order_event="fill").drop("order_event")
    assert_frame_equal(fills, pl.read_parquet(tmp_path / "orders.parquet"))
    assert (truth["fills"], truth["messages"], plain["messages"]) == (len(fills), len(events) - len(fills), 0)
    assert set(events["agent"]) - set(fills["agent"]) == {truth["never_trades"]}


def test_each_order_is_placed_first_and_closed_on_its_day(simulated):
    _, events = simulated
    assert events["time"].is_sorted()
    orders = events.remove(pl.col("liquidation") | (EVENT == "reject")).group_by("order_id", maintain_order=True)
    orders = orders.agg(
        first=EVENT.first(),
        last=EVENT.last(),
        placed=(EVENT == "new").sum(),
        left=pl.first("quantity") - pl.col("quantity").filter(EVENT == "fill").sum(),
        days=pl.col("time").dt.date().n_unique(),
    )
    assert orders.select("first", "placed", "days").unique().rows() == [("new", 1, 1)]
    assert orders.select("last", pl.col("left").sign()).unique().sort("last").rows() == [("cancel", 1), ("fill", 0)]


def test_the_truth_tells_the_faults(simulated):
    truth, events = simulated
    assert {fault["kind"] for fault in truth["faults"]} >= {"loop", "rejects"}
    for fault in truth["faults"]:
        assert fault["time"] >= truth["calm_until"]
        since = pl.col("time") >= pl.lit(fault["time"]).str.to_datetime(time_zone="UTC", time_unit="ns")
        shares = dict(
            events.filter(since, agent=fault["agent"])[:2000, "order_event"].value_counts(normalize=True).rows()
        )
        if fault["kind"] != "stale":
            assert shares["cancel"] > 0.49 if fault["kind"] == "loop" else shares["reject"] > 0.98


@pytest.mark.parametrize(
    "fields",
    [
        {"faults": [Fault("loop", 1)]},
        {"order_events": True, "faults": [Fault("loop", 10)]},
        {"order_events": True, "faults": [Fault("spoof", 1)]},
        {"order_events": True, "faults": [Fault("loop", 1, agent=30)]},
    ],
)
def test_a_fault_that_cannot_be_planted_is_refused(fields):
    with pytest.raises(MonitorError):
        Scenario(**fields)
