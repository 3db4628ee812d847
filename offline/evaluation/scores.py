"""Failure rates of encoders on the same windows, beside what the plain indicators reach."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from monitor.analysis.clusters import present_indicators
from monitor.arrays import Array
from monitor.settings.base import format_duration, nanoseconds
from offline.evaluation.failure_rate import MIN_ANCHORS, failure_rates

MODEL, BASELINE = "model", "plain indicators"
_ANCHORS = 20_000  # Shared among the agents: each costs a pass over its neighbours.


def score_encoders(windows: pl.DataFrame, horizon: timedelta, others: Mapping[str, Array]) -> dict[str, Any]:
    """Rates, as fractions, of the windows' own embeddings, of `others` by name, and of the baseline."""
    embeddings = {MODEL: windows["embedding"].to_numpy(), **others, BASELINE: indicator_embeddings(windows)}
    names, agents = np.unique(windows["agent"].to_numpy(), return_inverse=True)
    times = windows["start_time"].dt.epoch("ns").to_numpy()
    anchors = int(np.clip(_ANCHORS // max(len(names), 1), MIN_ANCHORS, 500))
    encoders = []
    for name, points in embeddings.items():
        rates = failure_rates(points, agents, times, nanoseconds(horizon), anchors)
        by_agent = {"anchors": rates.anchors, "triplets": rates.triplets, "rate": rates.failures / rates.triplets}
        encoders.append(
            {
                "name": name,
                "triplets": rates.triplets.sum(),
                "overall": rates.overall,
                "mean_over_agents": rates.mean_over_agents,
                "interval": rates.interval(),
                "agents": pl.DataFrame({"agent": names[rates.agents].tolist(), **by_agent}),
            }
        )
    return {"horizon": format_duration(horizon), "windows": len(windows), "encoders": encoders}


def indicator_embeddings(windows: pl.DataFrame) -> Array:
    """(windows, indicators): each indicator's rank from 0 to 1, so that no unit or outlier decides a distance."""
    values = pl.col(present_indicators(windows))
    return windows.select(((values.rank() - 0.5) / values.count()).fill_null(0.5)).to_numpy()
