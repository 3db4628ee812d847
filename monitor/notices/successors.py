"""A notice when a new account strongly resembles one that has stopped, or one whose case was escalated."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.notices.presence import HOUR, KEPT_HOURS
from monitor.notices.writer import Notice, NoticeWriter
from monitor.settings.config import Config

_HANDOVER = 0.25  # The share of the new account's life in which the old one may still have traded.
_OPENING = 12  # hours: an account that is first seen so soon after the history begins is not new
_LEAST_STRENGTH, _MOST_CHANCE = 0.2, 0.1


def successors(
    lives: pl.DataFrame, look_alikes: pl.DataFrame, escalated: Mapping[str, int], now: int, config: Config
) -> Iterator[Notice]:
    """`lives` has each `agent`'s last row of `presence.pauses`. `escalated` has when those agents' cases began."""
    first, last = pl.col("first"), pl.col("hour")
    lives = lives.with_columns(
        new=(first >= first.min() + _OPENING) & (pl.col("active") < KEPT_HOURS),
        handover=first + _HANDOVER * (last - first),
        stopped=pl.col("pause") > pl.col("longest"),
        case=pl.col("agent").replace_strict(escalated, default=None, return_dtype=pl.Int64) // HOUR,
    ).join(look_alikes, "agent", how="semi")
    pairs = (
        look_alikes.join(lives.filter("new"), "agent")
        .join(lives, left_on="look_alike", right_on="agent", suffix="_old")
        .with_columns(
            follows=pl.col("stopped_old") & (pl.col("hour_old") <= pl.col("handover")),
            escalated=(first >= pl.col("case_old")).fill_null(False),
        )
        .filter(first > pl.col("first_old"), pl.col("follows") | pl.col("escalated"))
        .filter(pl.col("strength") >= _LEAST_STRENGTH)
    )
    pairs = pairs.with_columns(chance=pl.Series(_chances(pairs, lives))).sort("chance", "agent", "rank")
    pairs = pairs.unique("agent", keep="first", maintain_order=True)
    # Benjamini and Hochberg's rule: the more new accounts there are, the rarer a link must be.
    limits = config.notices.successor.false_share * np.arange(1, len(pairs) + 1) / max(len(lives.filter("new")), 1)
    passing = np.flatnonzero(pairs["chance"].to_numpy() <= np.minimum(limits, _MOST_CHANCE))
    writer = NoticeWriter(config)
    for pair in pairs.head(int(passing.max(initial=-1)) + 1).iter_rows(named=True):
        agent, old, onset = pair["agent"], pair["look_alike"], pair["first"] * HOUR
        facts = [f"which has not traded since {writer.moment((pair['hour_old'] + 1) * HOUR)}"] * pair["follows"]
        facts += ["whose case was escalated"] * pair["escalated"]
        reasons = f" It is alike in {', '.join(pair['reasons'])}." if pair["reasons"] else ""
        summary = (
            f"Agent {agent}, new since {writer.moment(onset)}, resembles agent {old}, {' and '.join(facts)}."
            f"{reasons} This is a lead, not proof."
        )
        yield writer.notice("successor", agent, onset, now, "high" if pair["escalated"] else "medium", summary, old)


def _chances(pairs: pl.DataFrame, lives: pl.DataFrame) -> Array:
    """That a stranger has so strong a link to any account that fits as well: one that stopped as lately, say.

    A link's strength is of the best match among all accounts, so among a share of them it is that power of it.
    """
    stops = np.sort(lives.filter("stopped")["hour"].to_numpy())
    as_late = np.searchsorted(stops, pairs["handover"], "right") - np.searchsorted(stops, pairs["hour_old"] - 24)
    rivals = np.where(pairs["escalated"], lives["case"].count(), as_late)
    chances: Array = 1 - pairs["strength"].to_numpy() ** (rivals / max(len(lives), 1))
    return chances
