"""Formats of a replay's folder. Its model and its state have versions of their own."""

from typing import NamedTuple

import polars as pl

from monitor.agent_names import respelled
from monitor.migrations import Format


class Stored(NamedTuple):
    tables: dict[str, pl.LazyFrame]  # by the file's name without its ending
    cluster_names: list[str]  # of the folder's model


def _to_format_2(stored: Stored) -> Stored:
    return _respell(_add_columns(stored))


def _respell(stored: Stored) -> Stored:
    """`agents` has a row for each name, so of two spellings of one agent there, only one is changed."""
    old = pl.col("agent")
    new = old.map_batches(respelled, pl.String, is_elementwise=True)
    alone = pl.when(new.is_first_distinct() & ~new.is_in(old.implode())).then(new).otherwise(old)
    names = {"alerts": new, "windows": new, "agents": alone}
    changed = {name: table.with_columns(agent=names[name]) for name, table in stored.tables.items() if name in names}
    return stored._replace(tables=stored.tables | changed)


def _add_columns(stored: Stored) -> Stored:
    tables = stored.tables | {"alerts": stored.tables["alerts"].with_columns(evidence=pl.lit("taking"))}
    if "windows" in tables:
        names = pl.col("cluster").replace_strict(dict(enumerate(stored.cluster_names)), return_dtype=pl.String)
        tables["windows"] = tables["windows"].with_columns(cluster_name=names)
    if "agents" in tables:
        tables["agents"] = tables["agents"].with_columns(last_time=pl.lit(None, pl.Datetime("ns", "UTC")))
    return stored._replace(tables=tables)


RESULTS = Format("the replay", [_to_format_2])
