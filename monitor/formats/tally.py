"""Accounting for every input row: used, passive, a duplicate, skipped by a rule, or rejected."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from monitor.errors import MonitorError
from monitor.events import DISORDER, NEW, ORDER_EVENTS, Batch, Kind, as_iso, only_fills

# A stream is not stopped for its rejects before this many rows show that they are the rule.
ROWS_TO_JUDGE = 1000
# Heartbeats and the like can outnumber the fills, and say nothing of whether those can be read.
_CHATTER = (
    "not_execution_report",
    "not_fill",
    "log_line",
    "other_channel",
    "other_section",
    "other_status",
    "unattributed",
)


@dataclass
class _Input:
    rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    messages: int = 0
    period: list[int] = field(default_factory=list)


class Tally:
    """`counts` holds what the engine reports: used, passive, duplicates, orders, windows, alerts, late, and so on."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.unquoted = 0
        """Fills for which the quotes and books that were given had no recent one."""
        self._inputs: defaultdict[Kind, _Input] = defaultdict(_Input)

    def read(self, batch: Batch, kind: Kind = "fills") -> None:
        tally = self._inputs[kind]
        tally.rows += batch.rows
        tally.skipped += batch.skipped
        if len(batch.rejected):
            reasons = batch.rejected.group_by("reason").agg(pl.len(), pl.first("where", "why"))
            for reason, count, where, why in reasons.rows():
                tally.rejected[reason] += count
                tally.examples.setdefault(reason, f"{where}: {why}")
        if len(batch.events):
            if "order_event" in batch.events:
                tally.messages += int((batch.events["order_event"] != "fill").sum())
            times = batch.events["time"].to_numpy()
            extremes = [int(times.min()), int(times.max()), *tally.period]
            tally.period = [min(extremes), max(extremes)]

    def skip(self, skipped: Counter[str], kind: Kind) -> None:
        """Rows that were read well, and then left out by a rule."""
        self._inputs[kind].skipped += skipped

    def count_unquoted(self, joined: pl.DataFrame) -> None:
        joined = only_fills(joined)
        self.unquoted += int((joined["bid"].is_null() & joined["ask"].is_null()).sum())

    def stop_if_mostly_rejected(self, at_end: bool = False) -> None:
        for kind, tally in self._inputs.items():
            rejected = tally.rejected.total()
            rows = tally.rows - sum(tally.skipped[rule] for rule in _CHATTER)
            if 2 * tally.rejected["no_aggressor"] > rejected:  # Only a fill can lack one, so messages are chatter too.
                rows -= tally.messages
            if 2 * rejected > rows and (at_end or rows >= ROWS_TO_JUDGE):
                example = tally.examples[tally.rejected.most_common(1)[0][0]]
                raise MonitorError(f"{rejected:,} of {rows:,} rows of {kind} were rejected, most like {example}")

    def summary(self) -> dict[str, Any]:
        """The counts of the fills (of the books or quotes, if there are no fills), and under `inputs` those of each."""
        inputs = {kind: self._accounts(kind) for kind in ("fills", "books", "quotes") if kind in self._inputs}
        results = ("orders", "windows", "alerts", "notices", "late", "after_flush")
        main = next(iter(inputs.values())) if inputs else self._accounts("fills")
        summary = main | {name: self.counts[name] for name in results} | {"unquoted": self.unquoted, "inputs": inputs}
        if self.counts["messages"]:  # They are among the rows used.
            for group, names in (("messages", ORDER_EVENTS[NEW:]), ("disorder", DISORDER)):
                summary[group] = {name: self.counts[name] for name in names}
        return summary

    def _accounts(self, kind: Kind) -> dict[str, Any]:
        tally = self._inputs.get(kind, _Input())
        counts = self.counts if kind == "fills" else Counter()
        skipped = tally.skipped + Counter({rule: counts[rule] for rule in ("already_replayed", "liquidation")})
        rejected = tally.rejected + Counter(too_old=counts["too_old"])
        apart = {
            "passive": counts["passive"],
            "duplicates": counts["duplicates"] + skipped.pop("duplicates", 0),  # by their ids, and in another file
            "skipped": skipped.total(),
            "rejected": rejected.total(),
        }
        period = pl.select(as_iso(pl.lit(pl.Series(tally.period or [None, None], dtype=pl.Int64)))).to_series()
        return {
            "rows": tally.rows,
            "used": counts["used"] if kind == "fills" else tally.rows - sum(apart.values()),
            **apart,
            "skipped_by_rule": dict(skipped.most_common()),
            "rejected_by_reason": dict(rejected.most_common()),
            "first_time": period[0],
            "last_time": period[1],
        }
