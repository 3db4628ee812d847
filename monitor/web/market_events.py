"""Alerts that many agents raise together are one market-wide event."""

import numpy as np
import polars as pl

SPAN = 3_600_000  # Milliseconds within which their onsets lie.
FEWEST_AGENTS = 5
FEWEST_OF_A_CROWD = 20
TIMES_THE_USUAL = 5
SHARE_THAT_IS_MANY = 0.25
STANDS_OUT = 0.5  # An alert is left out of an event if its magnitude is this far above the median: about threefold.


def market_events(alerts: pl.DataFrame, agents: int, market_time: int) -> pl.Series:
    """Each alert's event number, or null. `agents` were watched through `market_time` milliseconds.

    A quarter of the agents is always an event. Among thousands, several times the usual number is one too.
    """
    usual = len(alerts) * SPAN / max(market_time, SPAN)
    needed = max(FEWEST_AGENTS, min(SHARE_THAT_IS_MANY * agents, max(FEWEST_OF_A_CROWD, TIMES_THE_USUAL * usual)))
    onsets = alerts["onset"].str.to_datetime("%+", time_unit="ms").to_physical().to_numpy()
    order = np.argsort(onsets, kind="stable")
    who, magnitudes = (
        column.to_numpy()[order] for column in (alerts["agent"].hash(), alerts["magnitude"].fill_null(0))
    )
    ends = np.searchsorted(onsets[order], onsets[order] + SPAN, side="right")
    sizes, events = ends - np.arange(len(ends)), np.full(len(alerts), -1)
    for first in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= needed)]:  # The fullest spans first.
        free = first + np.flatnonzero(events[order[first : ends[first]]] < 0)
        if len(free) >= needed:
            free = free[magnitudes[free] <= np.median(magnitudes[free]) + STANDS_OUT]
        if len(free) >= needed and len(np.unique(who[free])) >= needed:
            events[order[free]] = first
    return pl.Series("event", events).replace(-1, None)
