"""The pooled encoder. It uses only what NumPy and torch share: training runs it on tensors, serving needs no torch."""

from collections.abc import Mapping
from typing import Any

Weights = Mapping[str, Any]


def embed(weights: Weights, windows: Any) -> Any:
    """(windows, length, features) to embeddings of unit length."""
    profiles = profile(weights, windows)
    return unit(
        learned(weights, profiles) @ weights["from_learned"] + general(weights, profiles) @ weights["from_general"]
    )


def pool(weights: Weights, windows: Any) -> Any:
    """(windows, patterns): how strongly each learned pattern of order is present in each window."""
    # The mean of max(match - threshold, 0), with the subtraction made once a window and not once an order.
    presence = (windows @ weights["patterns"]).clip(min=weights["thresholds"]).mean(1) - weights["thresholds"]
    # The root spreads out rare patterns, which tell agents apart as well as common ones do.
    return (presence + 0.01) ** 0.5


def profile(weights: Weights, windows: Any) -> Any:
    return (pool(weights, windows) - weights["mean"]) / (weights["variance"] + 1e-5) ** 0.5


def learned(weights: Weights, profiles: Any) -> Any:
    """The view that best tells apart the agents seen in training."""
    hidden = (profiles @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
    return unit(hidden @ weights["output"] + weights["output_bias"])


def general(weights: Weights, profiles: Any) -> Any:
    """The view for new agents and new behaviour: every pattern, in units of how much one agent's windows vary."""
    return unit(profiles @ weights["whitening"])


def unit(rows: Any) -> Any:
    return rows / ((rows * rows).sum(1)[:, None] + 1e-12) ** 0.5
