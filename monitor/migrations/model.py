"""Formats of `model.json`. A model keeps its id through them, and so its windows' state."""

from typing import Any

from monitor.migrations import Format

Manifest = dict[str, Any]

# In the order of `evidence.rules.Rules`.
_RULES = [1000, 5.0, 0.9, 0.5, 12, 15, 0.65, 100, 2.0, 4, 0.85, 0.25]
# A weighted sum of some of a comparison's 120 features, by their places, and of the magnitude of the shift in value.
# It was fitted to swaps, loops and changes of size and pace, planted in two real markets.
_WEIGHTS = {0: 1.3, 2: 2.4, 3: 2.3, 4: 2.6, 8: -4.3, 9: -2.9, 10: -2.6}
_VALUE, _OF_VALUE = 24, 2.5
_BIAS, _LIFT = -5.2, 100.0  # Lifted, the sum passes the layers that cut off what is negative.
_THRESHOLDS = [2.0, 3.5, 5.2, 9.0, 40.0]
_RATES = [100.0, 12.0, 5.0, 0.5, 0.001]


def _judge_blocks(manifest: Manifest) -> Manifest:
    """Format 1 has no judge and no encoder of blocks. Its window encoder reads them, and a fixed rule judges."""
    if behavior := manifest["behavior"]:
        units = _WEIGHTS, {_VALUE: _OF_VALUE}, {_VALUE: -_OF_VALUE}
        first = [[unit.get(feature, 0.0) for unit in units] for feature in range(120)]
        behavior["calibration"] = {
            "encoders": {"taking": behavior["encoder"]},
            "judges": {"taking": [first, [_LIFT, 0, 0], [[1.0]] * 3, [0.0], [[1.0]], [_BIAS - _LIFT]]},
            "learned": False,
            "rules": _RULES,
            "thresholds": _THRESHOLDS,
            "rates": _RATES,
            "held_out_rates": [0.0] * len(_RATES),
            "held_out_windows": 0,
            "radii": behavior["calibration"]["radii"],
            "level_range": behavior["calibration"]["level_range"],
            "longest_pause": 1e9,
            "typical_notional": 0.0,
            **{name: [] for name in ("agents", "agent_embeddings", "agent_radii")},
        }
    return manifest


MODEL = Format("the model", [_judge_blocks])
