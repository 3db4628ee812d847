"""Formats of a replay's folder. Its model and its state have versions of their own."""

from typing import NamedTuple

import polars as pl

from monitor.migrations import Format


class Stored(NamedTuple):
    tables: dict[str, pl.LazyFrame]  # by the file's name without its ending
    cluster_names: list[str]  # of the folder's model


def _add_columns(stored: Stored) -> Stored:
    tables = stored.tables | {"alerts": stored.tables["alerts"].with_columns(evidence=pl.lit("taking"))}
    if "windows" in tables:
        names = pl.col("cluster").replace_strict(dict(enumerate(stored.cluster_names)), return_dtype=pl.String)
        tables["windows"] = tables["windows"].with_columns(cluster_name=names)
    if "agents" in tables:
        tables["agents"] = tables["agents"].with_columns(last_time=pl.lit(None, pl.Datetime("ns", "UTC")))
    return stored._replace(tables=tables)


RESULTS = Format("the replay", [_add_columns])
