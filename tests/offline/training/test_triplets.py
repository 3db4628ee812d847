from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch

from monitor.events import DAY, SECOND
from offline.evaluation.failure_rate import failure_rates
from offline.training.recipes import ranking_loss, triplet_loss
from offline.training.samples import thinned
from offline.training.triplets import Triplets, pick_horizon

HOUR = 3600 * SECOND


def random_windows(seed, count=24):
    rng = np.random.default_rng(seed)
    agents, times = rng.choice([0, 2, 3, 7], count), rng.integers(30, size=count)
    order = np.lexsort((times, agents))
    return agents[order], times[order], rng.integers(1, 4, count).cumsum()


def plain_triplets(agents, times, starts, length, horizon):
    return {
        (a, p, n)
        for a, p, n in product(range(len(agents)), repeat=3)
        if agents[a] == agents[p] != agents[n]
        and abs(starts[a] - starts[p]) >= length
        and max(abs(times[a] - times[p]), abs(times[a] - times[n])) < horizon
    }


@pytest.mark.parametrize("seed", range(6))
def test_exactly_the_valid_triplets_are_drawn_and_evenly(seed):
    windows = random_windows(seed)
    triplets, valid = Triplets(*windows, 3, 6), plain_triplets(*windows, 3, 6)
    per_anchor = Counter(anchor for anchor, _, _ in valid)
    weights = np.array([per_anchor[anchor] for anchor in range(24)])
    drawn = Counter(map(tuple, triplets.draw(np.random.default_rng(0), 200 * len(valid), weights).T.tolist()))
    assert set(drawn) == valid
    assert set(np.flatnonzero(triplets.usable)) == set(per_anchor)
    assert 130 < min(drawn.values()) <= max(drawn.values()) < 270


@pytest.mark.parametrize(("apart", "picked"), [(HOUR // 2, 2 * HOUR), (3 * HOUR, 6 * HOUR), (DAY, 3 * DAY)])
def test_the_horizon_suits_the_typical_agent_not_the_busiest(apart, picked):
    times = np.concatenate([np.arange(5000) * apart // 500, *[np.arange(10) * apart] * 5])
    assert pick_horizon(np.repeat(np.arange(6), [5000, *[10] * 5]), times) == picked


def test_thinning_spares_quiet_agents_and_keeps_runs():
    agents = np.repeat([0, 1, 2], [4000, 20, 2000])
    kept = thinned(np.arange(len(agents)), agents, 800, 4, np.random.default_rng(0))
    busiest, quiet, busy = np.bincount(agents[kept])
    assert (len(kept), quiet) == (800, 20)
    assert 0.7 < busiest / busy < 1.4
    assert set(np.unique(kept // 4, return_counts=True)[1]) == {4}


@pytest.mark.parametrize("seed", range(4))
def test_failure_rates_equal_a_plain_loop(seed):
    agents, times, _ = random_windows(seed)
    rng = np.random.default_rng(seed)
    points, shuffled = rng.integers(3, size=(24, 2)).astype(float), rng.permutation(24)
    failed = {}
    for a, p, n in plain_triplets(agents, times, np.arange(24), 1, 8):
        distances = [np.square(points[a] - points[other]).sum() for other in (n, p)]
        failed.setdefault(a, []).append(distances[0] <= distances[1])
    rates = failure_rates(points[shuffled], agents[shuffled], times[shuffled], 8)
    by_agent = {agent: [np.mean(f) for a, f in failed.items() if agents[a] == agent] for agent in agents[list(failed)]}
    assert dict(zip(rates.agents, rates.rates, strict=True)) == pytest.approx(
        {agent: np.mean(own) for agent, own in by_agent.items()}
    )
    assert rates.overall == pytest.approx(np.concatenate(list(failed.values())).mean())
    assert rates.interval()[0] <= rates.mean_over_agents <= rates.interval()[1]


def test_a_collapsed_encoder_fails_every_triplet():
    agents, times, _ = random_windows(0)
    assert failure_rates(np.zeros((24, 3)), agents, times, 100).overall == 1


@pytest.mark.parametrize("count", [0, 1, 5])
def test_no_triplet_gives_no_rate(count):
    rates = failure_rates(np.zeros((count, 3)), np.zeros(count, int), np.arange(count), 100)
    assert np.isnan([rates.overall, rates.mean_over_agents, *rates.interval()]).all()


def test_sampling_anchors_estimates_the_full_rate():
    rng = np.random.default_rng(0)
    agents = rng.integers(3, size=900)
    windows = rng.normal(agents[:, None], 1, (900, 2)), agents, np.arange(900), 100
    full, sampled = failure_rates(*windows), failure_rates(*windows, max_anchors=100)
    assert sampled.overall == pytest.approx(full.overall, abs=0.02)
    np.testing.assert_allclose(sampled.triplets, full.triplets, rtol=0.05)


def test_losses_equal_plain_loops():
    points = torch.nn.functional.normalize(torch.randn(12, 3, generator=torch.Generator().manual_seed(0)))

    def squared(i, j):
        return float((points[i] - points[j]).square().sum())

    paper = np.mean([max(squared(i, i + 4) - squared(i, i + 8) + 0.5, 0) for i in range(4)])
    assert float(triplet_loss(*points.chunk(3))) == pytest.approx(paper, rel=1e-5)
    agents = torch.tensor([0, 1, 1, 2, 3, 0] * 2)
    margins = [squared(a, (a + 6) % 12) - squared(a, n) for a in range(12) for n in range(12) if agents[a] != agents[n]]
    smooth = np.log1p(np.exp(np.array(margins) / 2 / 0.1)).mean()
    assert float(ranking_loss(points, agents[:, None] != agents, 0.1)) == pytest.approx(smooth, rel=1e-4)
