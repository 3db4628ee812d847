"""Each agent across the clusters and through time. Windows are placed in time by their first order."""

import polars as pl

from monitor.analysis.clusters import present_indicators
from monitor.events import local_day


def passive_ratios(agents: pl.DataFrame) -> pl.DataFrame:
    """From agent, orders and passive_fills, those and `ratio`: passive fills an aggressive order, highest first.

    A high ratio marks a market maker. It is null for an agent without aggressive orders.
    """
    ratio = pl.when(pl.col("orders") > 0).then(pl.col("passive_fills") / pl.col("orders"))
    table = agents.select("agent", "orders", "passive_fills", ratio=ratio)
    return table.sort("ratio", "agent", descending=[True, False], nulls_last=True)


def agent_shares(windows: pl.DataFrame) -> pl.DataFrame:
    """A row an agent and cluster: agent, cluster, windows, share (of the agent's), and each indicator's median."""
    return _profile(windows)


def by_time_of_day(windows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """As `agent_shares`, for each `hour` (0 to 23) of the market's day."""
    return _profile(windows.with_columns(hour=pl.col("start_time").dt.convert_time_zone(time_zone).dt.hour()), "hour")


def by_day(windows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """As `agent_shares`, for each `day` (a date) of the market."""
    return _profile(windows.with_columns(day=local_day(pl.col("start_time"), time_zone)), "day")


def _profile(windows: pl.DataFrame, *period: str) -> pl.DataFrame:
    keys, indicators = ["agent", *period, "cluster"], present_indicators(windows)
    table = windows.group_by(keys).agg(*(pl.col(name).median() for name in indicators), windows=pl.len())
    share = pl.col("windows") / pl.col("windows").sum().over("agent", *period)
    return table.select(*keys, "windows", share.alias("share"), *indicators).sort(keys)
