"""Whether an agent's distance from its anchor has risen and stayed up, by river's Page-Hinkley test."""

from monitor.arrays import Array
from monitor.evidence.taking.scores import BLOCKS, CALM_SCORE

EXCESS = 2.0  # summed over blocks, above the calm score


def has_drifted(block_scores: Array) -> bool:
    """The test is rebuilt from the stored scores, so river holds no state that would have to be saved."""
    # Importing river takes over a second, so it waits for scores that could pass the test at all.
    if (block_scores - CALM_SCORE).clip(min=0).sum() <= EXCESS:
        return False
    from river.drift import PageHinkley

    # The anchor is at no distance from itself. That baseline shows even a rise that began before the stored scores.
    baseline = [0.0] * 4 * BLOCKS
    test = PageHinkley(min_instances=len(baseline), delta=CALM_SCORE, threshold=EXCESS, alpha=1.0, mode="up")
    for score in baseline + block_scores.tolist():
        test.update(score)
        if test.drift_detected:
            return True
    return False
