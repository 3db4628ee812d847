"""The compiled comparison against a plain one."""

import numpy as np
import pytest

from monitor.behavior.blocks import block_type
from monitor.evidence.comparison import GENERAL, SPANS
from monitor.evidence.desk import KEPT, Desk, as_kept
from monitor.evidence.scan import comparisons

MEMORY, BLOCKS = 40, 110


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


def apart(one, other):
    return 2 * (1 - unit(one) @ unit(other))


def notes(blocks):
    """Of each block: its likeness to its stretch and to the blocks before that, and its orders in new instruments."""
    embeddings, instruments, found = blocks["embedding"].astype(float), blocks["instruments"], [(0.5, 0.5, 0)]
    for at in range(1, len(blocks)):
        near, lag = max(at - 4, 0), min(max(at // 2, 1), 5)
        to_stretch = embeddings[near:at].mean(0) @ embeddings[at]
        to_earlier = embeddings[max(near - 20, 0) : near].mean(0) @ embeddings[at] if near else to_stretch
        found.append((to_stretch, to_earlier, (~np.isin(instruments[at], instruments[: at + 1 - lag])).sum()))
    return np.array(found)


def plain_features(blocks, noted, end, span):
    embeddings, measures, onset = blocks["embedding"].astype(float), blocks["measures"].astype(float), end - span
    weights = (1 - 1 / MEMORY) ** np.maximum(end - KEPT - 1 - np.arange(onset), 0)

    def usual(values):
        return np.average(values[:onset], 0, weights)

    def deviation(values):
        return np.sqrt(usual(values**2) - usual(values) ** 2 + 0.02)

    new, old, just_before = embeddings[onset:end].mean(0), usual(embeddings), embeddings[:onset][-5:].mean(0)
    like_neighbours, like_lately, usually_new = usual(noted)
    general = {
        "span": span,
        "reference": weights.sum(),
        "from_reference": apart(new, old),
        "from_lately": apart(new, embeddings[:onset][-20:].mean(0)),
        "from_just_before": apart(new, just_before),
        "just_before_from_reference": apart(just_before, old),
        "first_half_from_reference": apart(embeddings[onset : onset + span // 2].mean(0), old),
        "second_half_from_reference": apart(embeddings[onset + span // 2 : end].mean(0), old),
        "reference_scatter": 2 * (1 - np.linalg.norm(old)),
        "span_scatter": 2 * (1 - np.linalg.norm(new)),
        "reference_wander": 4 * (like_neighbours - old @ old),
        "reference_slow_wander": 4 * (like_lately - old @ old),
        "new_instruments": (~np.isin(blocks["instruments"][onset:end], blocks["instruments"][:onset])).sum() / span,
        "usually_new_instruments": usually_new,
        "pause": np.log2(1 + blocks["pause"][onset:end].max() / 3600),
        "usual_pace": usual(measures)[-1] / 4,
    }
    stretches = np.array([measures[: at + 1][-5:].mean(0) for at in range(onset)])
    shift, from_lately = (
        measures[onset:end].mean(0) - was for was in (usual(measures), measures[:onset][-20:].mean(0))
    )
    shifts = [shift, shift / deviation(measures), shift / deviation(stretches), from_lately / deviation(measures)]
    plain = np.append([general[name] for name in GENERAL], np.transpose(shifts))
    return np.concatenate(
        [np.sign(plain) * np.log2(1 + np.abs(plain)), 6 * np.linalg.norm(new - old) * np.append(new, old)]
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_compiled_comparison_equals_a_plain_one(seed):
    blocks = random_blocks(seed, BLOCKS)
    desk, noted = Desk.for_blocks(as_kept(np.tile(blocks, 2), "UTC"), 8), notes(blocks)
    found = comparisons(desk, np.array([0, BLOCKS, 2 * BLOCKS]), np.ones(2 * BLOCKS, bool), MEMORY)
    np.testing.assert_array_equal(found[BLOCKS:], found[:BLOCKS])  # One agent leaves nothing behind for the next.
    for end in range(1, BLOCKS + 1):
        for place, span in enumerate(SPANS):
            if end - span < max(3, span // 2):
                assert np.isnan(found[end - 1, place]).all()
            else:
                np.testing.assert_allclose(found[end - 1, place], plain_features(blocks, noted, end, span), atol=0.01)
