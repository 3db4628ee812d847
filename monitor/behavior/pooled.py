"""The pooled encoder. It uses only what NumPy and torch share: training runs it on tensors, serving needs no torch."""

from collections.abc import Mapping
from typing import Any

Weights = Mapping[str, Any]


def pool(weights: Weights, windows: Any) -> Any:
    """(windows, length, features) to (windows, patterns): how strongly each learned pattern of order is present."""
    matches = (windows @ weights["patterns"] - weights["thresholds"]).clip(min=0)
    # The root spreads out rare patterns, which tell agents apart as well as common ones do.
    return (matches.mean(1) + 0.01) ** 0.5


def project(weights: Weights, pooled: Any) -> Any:
    """(windows, patterns) to embeddings of unit length."""
    hidden = (pooled @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
    embeddings = hidden @ weights["output"] + weights["output_bias"]
    return embeddings / ((embeddings * embeddings).sum(1)[:, None] + 1e-12) ** 0.5
