"""What sets each cluster apart: quartiles of the indicators, and the paper's + / ++ / +++ ratings."""

from collections.abc import Iterable, Sequence

import polars as pl

from monitor.behavior.indicators import INDICATORS

LOW, MIDDLE, HIGH, NONE = "+", "++", "+++", ""
# The paper's abbreviations.
MEANINGS = {
    "queue_size": "queue size: the volume at the best price that an order hits",
    "opposite_queue_size": "queue size on the other side of the book",
    "relative_queue_size": "relative queue size: the volume at the best price that an order hits, over the order's",
    "opposite_relative_queue_size": "relative queue size on the other side of the book",
}
_QUARTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}


def present_indicators(windows: pl.DataFrame) -> list[str]:
    """The indicators that the data could give, in the paper's order."""
    return [name for name in INDICATORS if name in windows.columns and windows[name].count()]


def cluster_sizes(windows: pl.DataFrame) -> pl.DataFrame:
    """A row a cluster that has windows: cluster, windows, agents, share (of all windows)."""
    sizes = windows.group_by("cluster").agg(windows=pl.len(), agents=pl.col("agent").n_unique())
    return sizes.with_columns(share=pl.col("windows") / len(windows)).sort("cluster")


def quartiles(windows: pl.DataFrame, by: Sequence[str] = ("cluster",)) -> pl.DataFrame:
    """A row a group and indicator: the `by` columns, indicator, windows (that have it), q25, median, q75."""
    groups = _values(windows, by).group_by(*by, "indicator")
    table = groups.agg(windows=pl.len(), **{n: pl.col("value").quantile(q, "linear") for n, q in _QUARTILES.items()})
    return table.sort(*by, "indicator").cast({"indicator": pl.String})


def ratings(windows: pl.DataFrame, measures: Iterable[str] = INDICATORS) -> pl.DataFrame:
    """A row a cluster and indicator: cluster, indicator, median, percentile, rating.

    `percentile` (0 to 1) places the cluster's median among all windows, with ties counted half. Its lowest third is
    rated +, its middle ++ and its top +++. As in the paper, a cluster that shows none of something has no rating.
    """
    place = (pl.col("value").rank("average") - 0.5) / pl.len()
    placed = _values(windows, ["cluster"], measures).with_columns(place=place.over("indicator"))
    table = placed.group_by("cluster", "indicator").agg(
        median=pl.col("value").median(), percentile=pl.col("place").median()
    )
    rating = (
        pl.when(pl.col("median") == 0)
        .then(pl.lit(NONE))
        .when(pl.col("percentile") < 1 / 3)
        .then(pl.lit(LOW))
        .when(pl.col("percentile") <= 2 / 3)
        .then(pl.lit(MIDDLE))
        .otherwise(pl.lit(HIGH))
    )
    return table.with_columns(rating=rating).sort("cluster", "indicator").cast({"indicator": pl.String})


def _values(windows: pl.DataFrame, by: Sequence[str], measures: Iterable[str] = INDICATORS) -> pl.DataFrame:
    """A row a window and indicator that it has: the `by` columns, indicator (sorts in the paper's order), value."""
    names = [name for name in measures if name in windows.columns]
    wide = windows.select(*by, pl.col(names).cast(pl.Float64))
    long = wide.unpivot(names, index=list(by), variable_name="indicator").drop_nulls("value")
    return long.cast({"indicator": pl.Enum(names)})
