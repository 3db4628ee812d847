"""Any number of order-to-trade ratios in bounded memory: the highest, and the latest days'."""

import polars as pl

from monitor.behavior.sessions import NO_ACTIVITY, ORDERS, last_totals

MOST_RATIOS = 50_000
# Without a fill there is no ratio. Such a row is ranked as the limit judges it, against one fill.
_HEIGHT = ORDERS / pl.col("fills").clip(1)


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
            place = pl.int_range(pl.len())
            urgency = pl.struct(high=place < MOST_RATIOS // 2, day="day", place=-place)
            table, self.cut = table.filter(urgency.rank("ordinal", descending=True) <= MOST_RATIOS), True
        self.kept = table
