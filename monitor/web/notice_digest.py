"""Any number of notices in bounded memory: exact counts, and the newest of each kind."""

from collections import Counter

import polars as pl

from monitor.notices import SURVEYED
from monitor.notices.schema import NOTICES
from monitor.web.sampling import joined

MOST_OF_A_KIND = 1000  # So that a crash's liquidations leave room for the other kinds.


class NoticeDigest:
    def __init__(self) -> None:
        self.kept = NOTICES.to_frame().with_columns(earlier=False)
        """The newest first. The `earlier` ones are of the replays that a warm start carried on from."""
        self.counts: Counter[str] = Counter()
        """By kind, without the earlier ones."""
        self.cut = False
        """Whether any was left out."""

    def add(self, notices: pl.DataFrame) -> None:
        if "earlier" not in notices.columns:
            notices = notices.with_columns(earlier=False)
        self.counts.update(dict(notices.remove("earlier")["kind"].value_counts().rows()))
        table = joined(self.kept, notices.select(self.kept.columns)).sort("time", "id", descending=True)
        self.kept = table.filter(pl.int_range(pl.len()).over("kind") < MOST_OF_A_KIND)
        self.cut |= len(self.kept) < len(table)

    def forget_results(self) -> None:
        """Keep only the kinds that come from the workers' state, and not from their output topics."""
        self.kept = self.kept.filter(pl.col("kind").is_in(SURVEYED))
        self.counts = Counter({kind: count for kind, count in self.counts.items() if kind in SURVEYED})
        self.cut = self.counts.total() > len(self.kept)
