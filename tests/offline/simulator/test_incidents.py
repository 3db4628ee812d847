import json
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.events import TOP_OF_BOOK
from offline.simulator import simulate
from tests.support import monitor


class Planted:
    def __init__(self, folder):
        self.folder, self.truth = folder, json.loads((folder / "truth.json").read_text())
        self.fills = pl.read_parquet(folder / "orders.parquet")
        self.incidents = {incident["kind"]: incident for incident in self.truth["incidents"]}

    def around(self, kind, who="agent", **filters):
        """One party's fills before an incident, and from it on."""
        incident = self.incidents[kind]
        own = self.fills.filter(agent=incident[who], **filters)
        earlier = pl.col("time") < datetime.fromisoformat(incident["time"])
        return own.filter(earlier), own.remove(earlier)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incidents")
    monitor("simulate", "--out", folder, "--agents", 24, "--days", 5, "--orders-per-day", 200, "--incidents")
    return Planted(folder)


def test_the_truth_counts_what_is_in_the_files(planted):
    truth, fills = planted.truth, planted.fills
    assert (truth["orders"], truth["fills"]) == (fills.filter("aggressor")["order_id"].n_unique(), len(fills))
    assert set(truth["agents"]) == set(fills["agent"])
    assert fills["time"].is_sorted()
    assert [each["kind"] for each in truth["incidents"] if each["time"] < truth["calm_until"]] == ["second_account"]
    assert not fills.select("trade_id", "aggressor").is_duplicated().any()


def test_other_agents_send_the_orders_that_they_would_without_incidents(planted, tmp_path):
    simulate(tmp_path, 24, 5, orders_per_day=200)
    involved = {incident[who] for incident in planted.truth["incidents"] for who in ("agent", "other")} - {None}
    others = pl.col("aggressor") & ~pl.col("agent").is_in(involved)
    plain = pl.read_parquet(tmp_path / "orders.parquet").filter(others).drop("counterparty")
    assert_frame_equal(planted.fills.filter(others, liquidation=False).select(plain.columns), plain)


@pytest.mark.parametrize("kind", ["counterparty", "self", "instrument"])
def test_flow_gathers(planted, kind):
    incident, (before, after) = planted.incidents[kind], planted.around(kind, aggressor=True)
    column, name = ("instrument", "SIM3") if kind == "instrument" else ("counterparty", incident["other"])
    assert (before[column] == (name or incident["agent"])).mean() < 0.3
    assert (after[column] == (name or incident["agent"])).mean() > 0.8
    assert after["quantity"].median() > 10 * before["quantity"].median()


def test_moved_orders_carry_the_quotes_of_their_new_instrument(planted):
    after, quotes = planted.around("instrument", aggressor=True)[1], pl.read_parquet(planted.folder / "quotes.parquet")
    joined = after.drop(TOP_OF_BOOK).join_asof(
        quotes, on="time", by="instrument", allow_exact_matches=False, check_sortedness=False
    )
    assert_frame_equal(joined, after, check_column_order=False)
    assert after.select((pl.col("price") - pl.when(side="buy").then("ask").otherwise("bid")).abs().max()).item() < 0.011


def test_accounts_stop_and_begin(planted):
    def traded(kind, who):
        return [len(part) > 0 for part in planted.around(kind, who)]

    assert traded("silence", "agent") == traded("successor", "agent") == [True, False]
    assert traded("successor", "other") == [False, True]
    first, second = (planted.around("second_account", who, aggressor=True)[1] for who in ("agent", "other"))
    assert len(first) == pytest.approx(len(second), rel=0.25)
    assert not set(first["order_id"]) & set(second["order_id"])


def test_liquidations_are_those_of_the_truth(planted):
    forced, crash = planted.fills.filter("liquidation"), planted.incidents["crash"]
    assert len(crash["liquidated"]) == 9
    assert set(forced["agent"]) == {*crash["liquidated"], planted.incidents["liquidation"]["agent"]}
    delays = forced.filter(pl.col("agent").is_in(crash["liquidated"]))["time"] - datetime.fromisoformat(crash["time"])
    assert delays.dt.total_seconds().is_between(0, 120).all()


def test_one_day_of_one_agent_is_a_large_loss(planted):
    days = planted.fills.group_by("agent", day=pl.col("time").dt.date()).agg(
        loss=-pl.col("realized_pnl").sum() / (pl.col("quantity") * pl.col("price")).sum()
    )
    large, incident = days.filter(pl.col("loss") > 0.001), planted.incidents["loss"]
    assert large.select("agent", pl.col("day").cast(pl.String)).rows() == [(incident["agent"], incident["time"][:10])]
