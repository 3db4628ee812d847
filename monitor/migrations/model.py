"""Formats of `model.json`. A step that changes no result leaves the id, and so alerts' ids and the state, as it is."""

from typing import Any

from monitor.migrations import Format

Manifest = dict[str, Any]

_RULES_OF_FORMAT_1 = {
    "frequency_weight": 0.28,
    "size_weight": 0.3,
    "one_sidedness_weight": 0.9,
    "longest_reference": 64,
    "shortest_reference": 4,
    "short_span": 3,
    "long_span": 5,
    "short_span_weight": 0.62,
    "novelty_cap": 1.5,
    "plain_weight": 0.5,
    "least_deviation": 0.05,
    "ordinary_scatter": 1.5,
    "caution": 6.0,
    "return_score": 0.9,
    "usual_pace": 20.0,
    "fastest_pace": 5000.0,
    "pace_power": 0.1,
    "pace_update": 0.3,
    "anchor": 16,
    "block": 8,
    "blocks_a_day": 4,
    "blocks": 12,
    "drift_weight": 0.8,
    "calm_score": 0.5,
    "baseline_blocks": 48,
    "drift_excess": 2.0,
    "remembered": 6,
    "longest_onset": 12,
    "settling": 10,
    "routine_days": 3,
    "return_nearness": 0.35,
    "return_progress": 0.6,
    "under_way": 0.2,
    "onward": 0.1,
    "longest_bend": 0.75,
    "longest_leg": 1.5,
    "slow_onward_blocks": 256,
    "sudden_onward_blocks": 12,
    "slow_bend_blocks": 12,
    "sudden_bend_blocks": 0,
    "usual_budget": 5.0,
    "budget_power": 0.1,
    "notable": 1.5,
    "extreme": 5.0,
    "indirect_weight": 0.5,
    "market_move": 1.5,
    "neuron_share": 0.5,
    "long_pause": 5.0,
    "dormant_days": 7.0,
    "resemblance": 0.25,
}


def _store_the_rules(manifest: Manifest) -> Manifest:
    """Format 1 left the detector's constants to the code."""
    if manifest["behavior"]:
        manifest["behavior"]["calibration"]["rules"] = _RULES_OF_FORMAT_1
    return manifest


MODEL = Format("the model", [_store_the_rules])
