"""The compiled comparison against a plain one."""

import numpy as np
import pytest

from monitor.behavior.blocks import block_type
from monitor.evidence.comparison import GENERAL, SPANS
from monitor.evidence.desk import LAGS, Desk, as_kept
from monitor.evidence.scan import comparisons

HISTORY = 45


def random_blocks(seed, count):
    rng, blocks = np.random.default_rng(seed), np.zeros(count, block_type(8, 2, 3))
    blocks["embedding"] = unit(rng.normal(size=(count, 8)) + rng.normal(size=(count // 9 + 1, 8)).repeat(9, 0)[:count])
    blocks["measures"], blocks["pause"] = (
        rng.integers(-900, 900, (count, 2)) / 256,
        rng.choice([0, 3600, 25_200], count),
    )
    blocks["instruments"] = rng.integers(3, size=(count, 3)) + np.arange(count)[:, None] // 7
    return blocks


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def plain_features(blocks, end, span):
    embeddings, first, onset = blocks["embedding"].astype(float), max(end - HISTORY, 0), end - span
    new, old = embeddings[onset:end], embeddings[first:onset]
    stretches = [slice(at, at + 5) for at in range(0, onset - 4, 5) if at >= first]

    def apart(one, other):
        return 2 * (1 - unit(one.mean(0)) @ unit(other.mean(0)))

    def from_nearest(row, least_lag):
        oldest, lag = max(row + 1 - HISTORY, 0), min(lag for lag in LAGS if lag >= least_lag)
        return 2 * (1 - (embeddings[oldest : max(row + 1 - lag, oldest + 1)] @ embeddings[row]).max())

    nearest = [from_nearest(row, row - onset + 1) for row in range(onset, end)]
    to_stretches = [apart(new, old[-5:]), *(apart(new, embeddings[part]) for part in stretches)]
    found = {
        "span": span,
        "reference": len(old),
        "from_reference": apart(new, old),
        "from_just_before": apart(new, old[-5:]),
        "from_lately": apart(new, old[-20:]),
        "just_before_from_reference": apart(old[-5:], old),
        "reference_scatter": 2 * (1 - np.linalg.norm(old.mean(0))),
        "span_scatter": 2 * (1 - np.linalg.norm(new.mean(0))),
        "from_nearest_stretch": min(to_stretches),
        "stretch_scatter": np.sqrt(np.var(to_stretches) + 4e-4),
        "from_nearest": np.mean(nearest),
        "least_from_nearest": min(nearest),
        "most_from_nearest": max(nearest),
        "first_from_nearest": nearest[0],
        "new_instruments": (~np.isin(blocks["instruments"][onset:end], blocks["instruments"][:onset])).sum() / span,
        "pause": np.log2(1 + blocks["pause"][onset:end].max() / 3600),
        "usual_pace": blocks["measures"][first:onset, -1].mean() / 4,
    }
    features = {GENERAL.index(name): value for name, value in found.items()}
    for m, values in enumerate(blocks["measures"].T.astype(float)):
        shift, was = values[onset:end].mean() - values[first:onset].mean(), values[first:onset]
        means = np.array([was[-10:].mean(), *(values[part].mean() for part in stretches)])
        beyond, deviation = (np.sign(shift) * (values[onset:end].mean() - means)).min(), np.sqrt(was.var() + 0.02)
        features |= dict(enumerate([shift, shift / deviation, beyond / deviation], len(GENERAL) + 3 * m))
    return features


@pytest.mark.parametrize("seed", range(3))
def test_the_compiled_comparison_equals_a_plain_one(seed):
    blocks = random_blocks(seed, 70)
    desk = Desk.for_blocks(as_kept(np.tile(blocks, 2), "UTC"), 70, 8)
    found = comparisons(desk, np.array([0, 70, 140]), np.ones(140, bool), HISTORY)
    np.testing.assert_allclose(found[70:], found[:70], atol=1e-3)  # One agent leaves nothing behind for the next.
    for end in range(1, 71):
        for place, span in enumerate(SPANS):
            if end - span < 3:
                assert np.isnan(found[end - 1, place]).all()
                continue
            places, values = map(np.array, zip(*plain_features(blocks, end, span).items(), strict=True))
            expected = np.sign(values) * np.log2(1 + np.abs(values))
            np.testing.assert_allclose(found[end - 1, place, places], expected, atol=0.015)
