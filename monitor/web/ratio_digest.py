"""Any number of order-to-trade ratios in bounded memory: the highest, and the latest days'."""

import polars as pl

from monitor.behavior.sessions import NO_ACTIVITY, ORDERS, last_totals

MOST_RATIOS = 50_000
# Rows without a fill have no ratio. They are ranked apart, by their orders, or they would crowd out all others.
_HEIGHT = ORDERS / pl.col("fills").clip(1)
_PLACE = pl.int_range(pl.len()).over(pl.col("fills") > 0)


class RatioDigest:
    def __init__(self) -> None:
        self.kept = NO_ACTIVITY
        """Rows of activity.parquet, the highest ratio first."""
        self.cut = False
        """Whether any was left out."""

    def add(self, activity: pl.DataFrame) -> None:
        """A later row of an agent, instrument and day replaces an earlier one."""
        table = last_totals([self.kept, activity]).sort(_HEIGHT, descending=True, maintain_order=True)
        if len(table) > MOST_RATIOS:
            urgency = pl.struct(high=_PLACE.lt(MOST_RATIOS // 4), day="day", place=-_PLACE)
            table, self.cut = table.filter(urgency.rank("ordinal", descending=True) <= MOST_RATIOS), True
        self.kept = table

    def add_file(self, activity: pl.LazyFrame) -> None:
        """All of activity.parquet, which is in order of days. Only the rows that may be kept are sorted."""
        rows = activity.with_row_index().with_columns(height=_HEIGHT)
        highest = pl.concat(
            rows.filter(kind).top_k(MOST_RATIOS // 4, by=["height", "index"], reverse=[False, True]).select("index")
            for kind in (pl.col("fills") > 0, pl.col("fills") == 0)
        ).collect(engine="streaming")["index"]
        since = activity.tail(MOST_RATIOS + 1).select(pl.min("day")).collect().item()
        rows = rows.filter(pl.col("index").is_in(highest.implode()) | (pl.col("day") >= since))
        for batch in rows.select(NO_ACTIVITY.columns).collect_batches(chunk_size=2 * MOST_RATIOS):
            self.add(batch)

    def highest(self, count: int) -> pl.DataFrame:
        """So many with fills, and as many without."""
        return self.kept.filter(_PLACE.lt(count))
