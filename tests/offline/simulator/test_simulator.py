import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.errors import MonitorError
from monitor.events import TOP_OF_BOOK
from offline.simulator import KINDS, Change, Incident, simulate, time_of
from tests.support import monitor

STEADY = {"changes": [], "routines": []}


def read(folder, name="orders"):
    return pl.read_parquet(folder / f"{name}.parquet")


def orders_of(folder):
    fills = read(folder).filter("aggressor")
    return fills.group_by("order_id", maintain_order=True).agg(
        pl.exclude("quantity").first(), pl.col("quantity").sum(), fills=pl.len()
    )


def between(orders, agent, start, end):
    during = pl.col("time").dt.epoch("ns").is_between(time_of(start), time_of(end))
    return orders.filter(during, agent=f"A{agent:02}")


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steady")
    simulate(folder, 18, 6, orders_per_day=400, **STEADY)
    return folder


def test_the_command_writes_what_its_truth_says(tmp_path):
    monitor("simulate", "--out", tmp_path, "--agents", "25", "--days", "3", "--orders-per-day", "50")
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert (truth["orders"], truth["fills"]) == (len(orders_of(tmp_path)), len(read(tmp_path)))
    assert (truth["quotes"], truth["books"]) == (len(read(tmp_path, "quotes")), len(read(tmp_path, "books")))
    assert {change["kind"] for change in truth["changes"]} == {"abrupt", "gradual", "partial", "returning", "dormant"}
    assert truth["calm_until"] == truth["opens"][2] <= min(c["silent_from"] or c["time"] for c in truth["changes"])
    assert all(change["from"] != change["to"] for change in truth["changes"])
    assert len(truth["routines"]) == 1


def test_the_seed_decides_every_byte(tmp_path):
    def files(name, seed):
        simulate(tmp_path / name, 6, 1, seed, orders_per_day=100)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    first = files("a", 1)
    assert files("b", 1) == first
    assert not set(files("c", 2).values()) & set(first.values())


def test_fills_make_sense(steady):
    fills, orders = read(steady), orders_of(steady)
    assert fills["time"].is_sorted()
    assert fills["time"].dt.weekday().max() == 5
    assert set(fills["time"].dt.hour()) == set(range(8, 16))
    assert fills["instrument"].n_unique() == 3
    assert orders.null_count().sum_horizontal().item() == 0
    assert orders["fills"].max() > 1
    assert (orders["quantity"] <= orders["order_quantity"]).all()
    assert (orders["quantity"] < orders["order_quantity"]).any()
    assert orders.select((pl.col("price") == pl.when(side="buy").then("ask").otherwise("bid")).all()).item()
    trades = fills.filter(~pl.col("aggressor")).join(fills.filter("aggressor"), on=["trade_id", "time", "quantity"])
    assert len(trades) == (~fills["aggressor"]).sum() > 0
    assert ((trades["side"] != trades["side_right"]) & (trades["agent"] != trades["agent_right"])).all()
    assert ((trades["counterparty"] == trades["agent_right"]) & (trades["counterparty_right"] == trades["agent"])).all()
    alone = fills.filter(pl.col("trade_id").is_unique())["counterparty"]
    assert alone.n_unique() == 20
    assert not set(alone) & set(fills["agent"])


def test_fills_carry_the_last_earlier_quote_and_books_agree(steady):
    fills, quotes, books = (read(steady, name) for name in ("orders", "quotes", "books"))
    joined = fills.drop(TOP_OF_BOOK).join_asof(
        quotes, on="time", by="instrument", allow_exact_matches=False, check_sortedness=False
    )
    assert_frame_equal(joined, fills)
    firsts = [pl.col(name).list.first() for name in ("bid_prices", "ask_prices", "bid_sizes", "ask_sizes")]
    tops = books.select("time", "instrument", **dict(zip(TOP_OF_BOOK, firsts, strict=True)))
    assert tops.join(quotes, on=quotes.columns, how="anti").is_empty()


def test_regimes_last(steady):
    depth = read(steady, "books").filter(instrument="SIM1")["bid_sizes"].list.sum().to_numpy()
    assert np.corrcoef(depth[10:], depth[:-10])[0, 1] > 0.5
    assert abs(np.corrcoef(depth[480:], depth[:-480])[0, 1]) < 0.3


def test_agents_of_a_kind_differ_far_less_than_kinds(steady):
    gap = pl.col("time").diff().dt.total_nanoseconds()
    profiles = orders_of(steady).group_by("agent").agg(pl.col("quantity").log().mean(), gap.log1p().mean(), "modified")
    values = profiles.with_columns(pl.col("modified").list.mean()).sort("agent").drop("agent").to_numpy()
    values = values / values.std(0)
    distances = np.linalg.norm(values[:, None] - values, axis=2)
    kind = np.arange(len(values)) % len(KINDS)
    assert distances[kind[:, None] == kind].max() < distances[kind[:, None] != kind].min() / 2


def test_changes_and_routines_happen_when_the_truth_says(tmp_path):
    kinds = ["abrupt", "partial", "returning", "gradual", "dormant"]
    changes = [Change(6 * i + 1, kind, day=2, duration=1, to="market_maker") for i, kind in enumerate(kinds)]
    truth = simulate(tmp_path, 26, 4, changes=changes, routines=[0], activity=dict.fromkeys(range(1, 26, 6), 3000))
    orders = orders_of(tmp_path)

    def moved(agent, start, end):
        """Snipers never modify an order, and market makers do 70% of the time."""
        return pytest.approx(between(orders, agent, start, end)["modified"].mean() / 0.7, abs=0.1)

    assert [moved(1, 0, 2), moved(1, 2, 2.1), moved(1, 3, 4)] == [0, 1, 1]
    assert [moved(7, 0, 2), moved(7, 2, 4)] == [0, 0.5]
    assert [moved(13, 0, 2), moved(13, 2, 3), moved(13, 3, 4)] == [0, 1, 0]
    assert [moved(19, 0, 2), moved(19, 2, 2.5), moved(19, 2.5, 3), moved(19, 3, 4)] == [0, 0.25, 0.75, 1]
    assert [moved(25, 0, 1), len(between(orders, 25, 1, 2)), moved(25, 2, 4)] == [0, 0, 1]
    assert all(moved(0, day, day + 0.5) == 1 != moved(0, day + 0.5, day + 1) for day in range(4))
    assert {datetime.fromisoformat(change["time"]).timestamp() for change in truth["changes"]} == {time_of(2) / 1e9}


def test_a_shock_doubles_spreads_and_queues_and_the_agents_carry_on(tmp_path):
    simulate(tmp_path / "calm", 6, 2, **STEADY)
    simulate(tmp_path / "shock", 6, 2, shock_day=1, **STEADY)
    calm, shock = read(tmp_path / "calm"), read(tmp_path / "shock")
    assert_frame_equal(calm.drop("price", *TOP_OF_BOOK), shock.drop("price", *TOP_OF_BOOK))
    factor = 1 + (calm["time"].dt.epoch("ns").to_numpy() > time_of(1))
    market = [pl.col("ask") - pl.col("bid"), "bid_size", "ask_size"]
    np.testing.assert_allclose(shock.select(market), calm.select(market).to_numpy() * factor[:, None])


def test_one_agent_can_have_most_of_the_flow_among_many_instruments(tmp_path):
    simulate(tmp_path, 5000, 1, instruments=1000, orders_per_day=2, activity={4: 90_000}, **STEADY)
    orders = orders_of(tmp_path)
    assert (orders["agent"] == "A0004").mean() == pytest.approx(0.9, abs=0.03)
    assert orders["instrument"].n_unique() > 990


@pytest.mark.parametrize(
    "scenario",
    [
        {"agents": 0},
        {"routines": [30]},
        {"changes": [Change(0, "abrupt", 1)], "routines": [0]},
        {"changes": [Change(0, "abrupt", 1, to="whale")]},
        {"changes": [Change(0, "sudden", 1)]},
        {"changes": [Change(0, "abrupt", 10)]},
        {"incidents": [Incident("fire", 1, 0)]},
        {"incidents": [Incident("silence", 10, 0)]},
        {"incidents": [Incident("silence", 1, 30)]},
        {"incidents": [Incident("silence", 1)]},
        {"incidents": [Incident("counterparty", 1, 0)]},
        {"incidents": "all", "agents": 8},
    ],
    ids=str,
)
def test_an_impossible_scenario_is_refused(tmp_path, scenario):
    with pytest.raises(MonitorError):
        simulate(tmp_path, **scenario)
