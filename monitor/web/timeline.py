"""Agents against time, as a grid of clusters. Time runs through the days with data, end to end."""

from typing import Any

import numpy as np
import polars as pl

from monitor.arrays import Array

ROWS = 60
BINS = 240
SILENCE = 8  # Times the bins that the agent's windows usually take.
MESSAGES = -1  # In place of a cluster, for an agent that has message windows and no others.


def timeline(agents: pl.DataFrame, traces: pl.DataFrame, message_traces: pl.DataFrame, days: Array) -> dict[str, Any]:
    """`agents` are rows of `agent_table`, in order of interest. `bin` is a cell's width in milliseconds."""
    agents = agents.filter(pl.any_horizontal(pl.col("windows", "message_windows") > 0)).head(ROWS)
    width = (days[:, 1] - days[:, 0]).sum() / BINS
    traded = traces.join(agents, "key", "semi").sort("number")
    sent = message_traces.join(agents.filter(windows=0), "key", "semi")
    sent = sent.with_columns(number=0, cluster=MESSAGES)
    own = traded.partition_by("key", as_dict=True) | sent.partition_by("key", as_dict=True)
    cells = [_row(own[(key,)], days, width) if (key,) in own else [None] * BINS for key in agents["key"]]
    return {"agents": agents["agent"].to_list(), "cells": cells, "bin": width}


def _row(windows: pl.DataFrame, days: Array, width: float) -> list[int | None]:
    """The cluster with the most windows in each bin; None where the agent has none."""
    first, last = (_bins(windows[name], days, width) for name in ("start_time", "end_time"))
    # A window that took far longer than usual was mostly silence, which stays blank.
    usual = np.median(last - first) + 1
    first = np.where(last - first > SILENCE * usual, last - int(usual), first)
    # A sampled window stands for those before it that were not kept.
    follows_a_gap = np.diff(windows["number"].to_numpy()) > 1
    first[1:] = np.where(follows_a_gap, np.minimum(first[1:], last[:-1]), first[1:])
    clusters, columns = np.unique(windows["cluster"].to_numpy(), return_inverse=True)
    steps = np.zeros((BINS + 1, len(clusters)), np.int64)
    np.add.at(steps, (np.minimum(first, last), columns), 1)
    np.add.at(steps, (last + 1, columns), -1)
    votes = steps.cumsum(axis=0)[:BINS]
    return pl.Series(clusters[votes.argmax(axis=1)]).set(pl.Series(~votes.any(axis=1)), None).to_list()


def _bins(times: pl.Series, days: Array, width: float) -> Array:
    lengths, moments = days[:, 1] - days[:, 0], times.dt.epoch("ms").to_numpy().clip(days[0, 0])
    day = np.searchsorted(days[:, 0], moments, side="right") - 1
    position = (lengths.cumsum() - lengths)[day] + moments - days[day, 0]
    return np.asarray(np.minimum(position // width, BINS - 1), np.int64)
