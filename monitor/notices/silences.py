"""A notice when a regular agent has stopped for far longer than it ever did, while the market trades."""

from collections.abc import Iterator

import polars as pl

from monitor.arrays import Array
from monitor.notices.presence import HOUR
from monitor.notices.writer import Notice, NoticeWriter
from monitor.settings.config import Config

# A regular agent has traded in so many hours, and for over a day, so that its own night is among its pauses.
REGULAR_HOURS, REGULAR_SPAN = 20, 24


def silences(agents: pl.Series, pauses: pl.DataFrame, clock: Array, config: Config) -> Iterator[Notice]:
    """`pauses` and `clock` are as `presence.pauses` gives and takes them."""
    settings, writer = config.notices.silence, NoticeWriter(config)
    regular = (pl.col("active") >= REGULAR_HOURS) & (pl.col("hour") - pl.col("first") >= REGULAR_SPAN)
    # An hour's margin, as a pause is counted in whole hours and may have been almost that much longer.
    limit = ((pl.col("longest") + 1) * settings.factor).clip(settings.hours)
    # A short history may just not have shown the agent's day off yet.
    limit = (limit * (1 + REGULAR_HOURS / pl.col("active"))).floor().cast(pl.Int64)
    silent = pauses.with_columns(limit=limit).filter(regular, pl.col("pause") >= pl.col("limit"))
    for owner, hour, passed, longest, hours in silent.select("owner", "hour", "passed", "longest", "limit").rows():
        agent, onset, time = agents[owner], (hour + 1) * HOUR, (int(clock[passed + hours - 1]) + 1) * HOUR
        before = f"Its longest pause before was {longest:,}" if longest else "It had missed none before"
        summary = (
            f"From {writer.moment(onset)} to {writer.moment(time)}, agent {agent} did not trade in any of the "
            f"market's {hours:,} trading hours. {before}."
        )
        yield writer.notice("silence", agent, onset, time, "medium", summary)
