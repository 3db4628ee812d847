"""Repeating groups of FIX: the sides of a trade capture report, and the fills of an execution report."""

import numpy as np
import polars as pl

from monitor.arrays import Array


def entries(messages: pl.Series, count_tags: pl.Series) -> tuple[pl.Series, Array]:
    """Each message cut before its group's second and later entries, and the number of parts of each.

    `count_tags` has the tag that counts each message's entries, or null to leave it whole.
    """
    message, opening = pl.col("message"), pl.lit("\x01") + pl.col("tag") + "="
    # An entry begins wherever the group's first tag comes again.
    group = message.str.slice(message.str.extract(pl.format(r"(?s)^(.*?){}", opening)).str.len_chars())
    delimiter = group.str.extract(r"^\x01[^\x01]*(\x01\d+=)")
    table = pl.DataFrame({"message": messages, "tag": count_tags}).with_columns(group=group, delimiter=delimiter)
    parts = pl.col("group").str.split(pl.col("delimiter")).list.slice(2)
    table = table.with_columns(later=pl.when(pl.col("delimiter").is_not_null()).then(parts))
    counts = 1 + table["later"].list.len().fill_null(0).to_numpy().astype(np.int64)
    later = table.filter(counts > 1).explode("later").select(pl.col("delimiter") + pl.col("later")).to_series()
    cut_off = (pl.col("delimiter") + pl.col("later").list.join(pl.col("delimiter"))).fill_null("")
    first = table.select(message.str.strip_suffix(cut_off)).to_series()
    owners = np.concatenate([np.arange(len(counts)), np.repeat(np.arange(len(counts)), counts - 1)])
    return pl.concat([first, later]).gather(np.argsort(owners, kind="stable")), counts
