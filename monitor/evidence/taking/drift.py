"""Whether an agent's distance from its anchor has risen and stayed up, by river's Page-Hinkley test."""

from monitor.arrays import Array
from monitor.evidence.rules import Rules


def has_drifted(block_scores: Array, rules: Rules) -> bool:
    """The test is rebuilt from the stored scores, so river holds no state that would have to be saved."""
    # Importing river takes over a second, so it waits for scores that could pass the test at all.
    if (block_scores - rules.calm_score).clip(min=0).sum() <= rules.drift_excess:
        return False
    from river.drift import PageHinkley

    # Start from zeros, the anchor's own score, so that the test also sees a rise that began before the stored scores.
    baseline = [0.0] * rules.baseline_blocks
    test = PageHinkley(
        min_instances=len(baseline), delta=rules.calm_score, threshold=rules.drift_excess, alpha=1.0, mode="up"
    )
    for score in baseline + block_scores.tolist():
        test.update(score)
        if test.drift_detected:
            return True
    return False
