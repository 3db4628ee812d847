"""Profiles, the search for neighbours, and links on real markets."""

import numpy as np
import polars as pl
import pytest

import monitor
from monitor.analysis import neighbours
from monitor.analysis.linking import Linking, look_alikes
from monitor.behavior.pooled import unit
from monitor.behavior.profiles import COUNTED, FACETS, Profiles
from monitor.engine import Engine
from monitor.settings.config import Config
from tests.kafka.rig import read_events


@pytest.mark.parametrize(("count", "exact_up_to", "recall"), [(3, 9, 1), (2500, 2500, 1), (2500, 100, 0.98)])
def test_neighbours_are_those_of_a_full_sort(monkeypatch, count, exact_up_to, recall):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", exact_up_to)
    points = unit(np.random.default_rng(0).normal(size=(count, 200)) * 0.98 ** np.arange(200)).astype(np.float32)
    products, wanted = points @ points.T - 9 * np.eye(count), min(5, count - 1)
    others, found = neighbours.nearest(points, wanted)
    np.testing.assert_allclose(found, np.take_along_axis(products, others, 1), atol=1e-5)
    assert (found > np.sort(products)[:, : -wanted - 1 : -1] - 1e-5).mean() >= recall


@pytest.mark.parametrize("per_instrument", [False, True])
def test_a_profile_counts_all_of_an_agents_orders(model_folder, market, per_instrument):
    fills = read_events(market / "orders.parquet")[:20_000]
    engine = Engine(monitor.load(model_folder), Config(windows={"per_instrument": per_instrument}))
    for batch in fills.iter_slices(3000):
        engine.process(batch)
    engine.flush()
    census = engine.census()
    facets = dict(zip(FACETS, census.profiles.facets(), strict=True))
    for row, agent in enumerate(census.linked):
        orders = fills.filter("aggressor", agent=agent).unique("order_id")
        assert facets["sides"][row, :2].tolist() == [len(orders.filter(side=side)) for side in (-1, 1)]
        hours = (fills.filter(agent=agent)["time"] // 3_600_000_000_000 % 24).unique().sort()
        assert np.flatnonzero(facets["hours"][row]).tolist() == hours.to_list()
    assert len(census.linked) == 12
    assert all((facets[name].sum(axis=1) == census.profiles.orders).all() for name in COUNTED)


@pytest.mark.parametrize("agents", [0, 1, 2, 7, 40, 1000])
def test_a_stranger_seldom_has_a_likely_match(agents):
    rng = np.random.default_rng(agents)
    counts, sums = rng.poisson(2, (agents, sum(COUNTED.values()))), rng.normal(size=(agents, 3, 40))
    names = pl.int_range(agents, eager=True).cast(pl.String)
    links = look_alikes(names, Profiles(counts.astype(np.float32), sums.astype(np.float32)), Linking())
    assert len(links) == agents * min(5, agents - 1) * (agents > 0)
    assert links.filter(pl.col("agent") == pl.col("look_alike")).is_empty()
    assert links["likely"].sum() <= 0.05 * agents
