"""The table of agents, and the detail behind each one's page."""

import numpy as np
import polars as pl

from monitor.analysis.agents import passive_ratios
from monitor.analysis.bursts import went_back
from monitor.analysis.linking import FEWEST_AGENTS
from monitor.events import DAY
from monitor.evidence.messages.windows import MESSAGE_MEASURES, measured
from monitor.web.digest import Digest
from monitor.web.page import rounded
from monitor.web.window_digest import KEY

LISTED_AGENTS = 10_000
LISTED_PAIRS = LISTED_RATIOS = 100
SHARDS = 32  # An agent's page unpacks only its own.


def agent_table(digest: Digest, clusters: list[int], window_length: int) -> pl.DataFrame:
    """A row an agent: those with alerts first, in the alerts' order, then those with notices, then the busiest.

    One that only a notice names, such as a silent one, is not `counted` among the period's agents.
    """
    table = digest.windows.agents.drop("key")
    if digest.roster is None:
        status = pl.when("watched").then(pl.lit("watched")).when(~pl.col("watched")).then(pl.lit("warming_up"))
        in_windows = table.with_columns(orders=pl.col("windows") * window_length)
        roster = table.select("agent", status=status, orders=pl.lit(None, pl.Int64))
        ratios = passive_ratios(in_windows)
    else:
        # A warm start brings agents that did not trade in the period shown.
        active = digest.roster.filter((pl.col("last_time").dt.epoch("ms") >= _first(digest)).fill_null(True))
        roster, ratios = active["agent", "status", "orders"], passive_ratios(active)
    alerted = digest.alerts.select(pl.col("agent").unique(maintain_order=True)).with_row_index("urgency")
    senders = digest.messages.agents, digest.ratios.kept.select(pl.col("agent").unique())
    for more in (roster, ratios.select("agent", passive_ratio="ratio"), alerted, *senders):
        table = table.join(more, "agent", "full", coalesce=True)
    noticed = digest.notices.kept.remove("earlier").select(pl.col("agent").unique(), noticed=True)
    table = table.with_columns(counted=True).join(noticed, "agent", "full", coalesce=True)
    table = table.with_columns(KEY, pl.col("windows").fill_null(0))
    table = table.join(_mixes(digest.windows.mix, clusters), "key", "left").with_columns(shard=pl.col("key") % SHARDS)
    descending = {"urgency": False, "noticed": True, "windows": True, "orders": True, "message_windows": True}
    return table.sort([*descending, "agent"], descending=[*descending.values(), False], nulls_last=True)


def _first(digest: Digest) -> int:
    """Without a summary, the first fill's time is unknown: it may be hours before the first window."""
    return digest.period[0] - (0 if digest.summary else DAY // 10**6) if digest.period else 0


def _mixes(counts: pl.DataFrame, clusters: list[int]) -> pl.DataFrame:
    """Each key's `mix`: its windows in each of the clusters."""
    keys, rows = np.unique(counts["key"].to_numpy(), return_inverse=True)
    mix = np.zeros((len(keys), max(1, len(clusters))), np.int64)
    mix[rows, np.searchsorted(clusters, counts["cluster"].to_numpy())] = counts["count"].to_numpy()
    return pl.DataFrame({"key": keys, "mix": mix})


def linked(links: pl.DataFrame) -> dict[str, object]:
    """How many agents were compared, and the strongest of the likely pairs, each once."""
    likely = links.filter("likely").sort("strength", "agent", "rank", descending=[True, False, False])
    pairs = likely.filter(pl.concat_list("agent", "look_alike").list.sort().is_first_distinct())
    counts = {"agents": links["agent"].n_unique(), "fewest": FEWEST_AGENTS, "pairs": len(pairs)}
    return counts | {"strongest": pairs.head(LISTED_PAIRS).drop("rank")}


def shard_part(shard: int, listed: pl.DataFrame, digest: Digest) -> dict[str, object]:
    """For the shard's listed agents: kept windows, a row of lists an agent; ratios; look-alikes; bursts that ended."""
    windows, listed = digest.windows, listed.filter(shard=shard)
    start, end = (pl.col(name).dt.epoch("ms") for name in ("start_time", "end_time"))
    traces = windows.traces.filter(pl.col("key") % SHARDS == shard)
    # Sent as differences from the window before, which compress better than the values do.
    steps = {
        name: (value - value.shift(fill_value=0)).over("key")
        for name, value in (("start", start), ("number", pl.col("number")))
    }
    drift = pl.col("drift").cast(pl.Float64).round(2)
    table = traces.select("key", "cluster", drift, *sorted(windows.measures), duration=end - start, **steps)
    columns = rounded(table).group_by("key").agg(pl.all())
    own = listed["key", "agent"].join(columns, "key").drop("key").sort("agent")
    return {
        "windows": own,
        "messages": _messages(shard, listed, digest),
        "ratios": shown_ratios(digest.ratios.kept.join(listed, "agent", "semi", maintain_order="left")),
        "look_alikes": _look_alikes(digest.look_alikes, listed),
        "went_back": _ends_of_bursts(digest.alerts, traces),
    }


def shown_ratios(activity: pl.DataFrame) -> pl.DataFrame:
    return rounded(activity.drop("order_volume", "fill_volume", "without_volume"))


def _messages(shard: int, listed: pl.DataFrame, digest: Digest) -> pl.DataFrame:
    traces = measured(digest.messages.traces.filter(pl.col("key") % SHARDS == shard))
    times = {name: pl.col(f"{name}_time").dt.epoch("ms") for name in ("start", "end")}
    columns = rounded(traces.select("key", "score", *MESSAGE_MEASURES, **times)).group_by("key").agg(pl.all())
    return listed["key", "agent"].join(columns, "key").drop("key").sort("agent")


def _look_alikes(links: pl.DataFrame | None, agents: pl.DataFrame) -> pl.DataFrame | None:
    return None if links is None else links.join(agents, "agent", "semi").sort("agent", "rank").drop("rank")


def _ends_of_bursts(alerts: pl.DataFrame, traces: pl.DataFrame) -> list[tuple[str, float]]:
    """Alerts' ids, each with the millisecond by which its agent had gone back."""
    alerts = alerts.drop("indicators", "trend").with_columns(KEY).join(traces, "key", "semi")
    traces = traces.select("key", "number", "start_time", "end_time", "embedding").drop_nulls("embedding")
    own = traces.join(alerts, "key", "semi", maintain_order="left").partition_by("key", as_dict=True)
    ends = ((row["id"], went_back(row, own.get((row["key"],), traces.clear()))) for row in alerts.iter_rows(named=True))
    return [(alert, 1000 * end.timestamp()) for alert, end in ends if end]
