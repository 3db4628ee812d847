"""The pooled encoder. It uses only what NumPy and torch share: training runs it on tensors, serving needs no torch."""

from collections.abc import Mapping
from typing import Any

Weights = Mapping[str, Any]


def embed(weights: Weights, windows: Any) -> Any:
    """(windows, length, features) to embeddings of unit length."""
    return head(weights, pool(weights, windows))


def pool(weights: Weights, windows: Any) -> Any:
    """(windows, patterns): how strongly each learned pattern of order is present in each window."""
    # The mean of max(match - threshold, 0), in the form that is fast in both libraries: torch is slow to take the
    # gradient of a maximum, and NumPy to take a mean or to spread a short row over many.
    ones = 0 * windows[0, :, 0] + 1
    excess = (windows.reshape(-1, windows.shape[2]) @ weights["patterns"]).reshape(len(windows), len(ones), -1)
    excess -= ones[:, None] * weights["thresholds"]
    doubled = abs(excess)
    doubled += excess
    presence = (ones / (2 * len(ones))) @ doubled
    # The root spreads out rare patterns, which tell agents apart as well as common ones do.
    return (presence + 0.01) ** 0.5


def head(weights: Weights, pools: Any) -> Any:
    profiles = profile(weights, pools)
    return unit(
        learned(weights, profiles) @ weights["from_learned"] + general(weights, profiles) @ weights["from_general"]
    )


def profile(weights: Weights, pools: Any) -> Any:
    return (pools - weights["mean"]) / (weights["variance"] + 1e-5) ** 0.5


def learned(weights: Weights, profiles: Any) -> Any:
    """The view that best tells apart the agents seen in training."""
    hidden = (profiles @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
    return unit(hidden @ weights["output"] + weights["output_bias"])


def general(weights: Weights, profiles: Any) -> Any:
    """The view for new agents and new behaviour: every pattern, in units of how much one agent's windows vary."""
    return unit(profiles @ weights["whitening"])


def unit(rows: Any) -> Any:
    return rows / ((rows * rows).sum(1)[:, None] + 1e-12) ** 0.5
