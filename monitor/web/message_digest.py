"""Any number of message windows in bounded memory: each agent's number of them, and a sample to draw."""

import numpy as np
import polars as pl

from monitor.evidence.messages.windows import MESSAGE_WINDOWS
from monitor.web.sampling import fair_shares, joined
from monitor.web.window_digest import KEY, MOST_AGENTS

TRACED, TRACED_AN_AGENT = 100_000, 1500
NEAR_AN_ALERT = 8  # windows


class MessageDigest:
    def __init__(self) -> None:
        self.total = 0
        self.agents = pl.DataFrame()
        """agent, message_windows, and the end of the latest in `last_message`."""
        self.traces = pl.DataFrame()
        """Some of each agent's windows, in order, by `key`."""
        self.add(MESSAGE_WINDOWS.to_frame())

    def add(self, windows: pl.DataFrame) -> None:
        self.total += len(windows)
        rows = windows.select("agent", message_windows=pl.lit(1, pl.Int64), last_message="end_time")
        agents = joined(self.agents, rows).group_by("agent").agg(pl.sum("message_windows"), pl.max("last_message"))
        self.agents = agents.top_k(MOST_AGENTS, by="last_message")
        traces = joined(self.traces, windows.select(KEY, pl.exclude("agent")))
        traces = traces.join(self.agents.select(KEY), "key", "semi", maintain_order="left")
        held = traces.group_by("key").len()
        shares = fair_shares(held["len"].to_numpy().clip(max=TRACED_AN_AGENT), np.ones(len(held), int), TRACED)
        if shares.sum() < len(traces):
            traces = traces.filter(_rank().over("key") <= pl.col("key").replace_strict(held["key"], shares))
        self.traces = traces


def _rank() -> pl.Expr:
    """The latest and those around an alert come first. The rest are spread in time, so a storm crowds nothing out.

    A window's worth is the highest bit in which its time differs from the one before: the first of each longer
    stretch of the clock outlasts the first of each shorter one.
    """
    time, loud = pl.col("end_time").dt.epoch("ms"), (pl.col("score") >= 1).fill_null(False).cast(pl.Int8)
    near = loud.rolling_max(2 * NEAR_AN_ALERT + 1, min_samples=1, center=True) > 0
    worth = time.xor(time.shift(fill_value=0)) + 2**50 * (near | (pl.int_range(pl.len()) == pl.len() - 1))
    return worth.rank("ordinal", descending=True)
