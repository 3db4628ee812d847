"""Whether a change was a burst that ended after its alert, from the agent's later windows."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

WITHIN = 5  # Windows after the alert, of which one must be like the earlier ones.
STAYS = 3  # Windows in a row that must be so. As many are needed before the onset.
# In distances of the earlier windows' furthest from their mean: a change is at least the first, and usual the second.
CLEAR, USUAL = 1.5, 2
LEFT = 1 / 3  # The share of the change that a usual window may show.


def went_back(alert: Mapping[str, Any], windows: pl.DataFrame) -> datetime | None:
    """The end of the first window in which the agent was its earlier self again, or None unless that is clear.

    `windows` are the agent's, in order: `start_time`, `end_time`, `embedding`, and each one's `number` among them all.
    """
    # Windows are of aggressive orders, so they know nothing of other evidence.
    if (alert["kind"], alert["evidence"]) != ("change", "taking") or windows.is_empty():
        return None
    first, last, onset, raised = (
        np.datetime64((alert[name] or "NaT").removesuffix("Z"), "ns")
        for name in ("before_start", "before_end", "onset", "time")
    )
    start, end, number = (windows[name].to_numpy() for name in ("start_time", "end_time", "number"))
    before = np.flatnonzero((end >= first) & (end <= last) & (end < onset))
    changed = np.flatnonzero((end >= onset) & (start <= raised))
    later = np.flatnonzero(start > raised)[: WITHIN + STAYS - 1]
    if min(len(before), len(later)) < STAYS or not len(changed):
        return None
    # A sample has gaps, and windows of several instruments run side by side: either may hide that the change goes on.
    span = np.arange(before[-1], later[-1])
    if (number[span + 1] != number[span] + 1).any() or (start[span + 1] < end[span]).any():
        return None

    embeddings = windows["embedding"].to_numpy()
    offsets = embeddings - embeddings[before].mean(0)
    distances = np.linalg.norm(offsets, axis=1)
    furthest, spread = changed[distances[changed].argmax()], distances[before].max()
    if distances[furthest] <= CLEAR * spread:
        return None
    shares = offsets @ offsets[furthest] / distances[furthest] ** 2  # 0 as before, and 1 as in the change.
    usual = (shares < LEFT) & (distances < max(USUAL * spread, LEFT * distances[furthest]))
    back = np.lib.stride_tricks.sliding_window_view(usual[later], STAYS).all(1)
    return windows["end_time"].item(int(later[back.argmax()])) if usual[before].all() and back.any() else None
