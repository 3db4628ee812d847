"""Everything that a page shows, summarised in bounded memory as it arrives."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from monitor.alerts.schema import ALERTS, SEVERITIES
from monitor.arrays import Array
from monitor.books.market import NEURONS
from monitor.events import REJECTED
from monitor.web.message_digest import MessageDigest
from monitor.web.notice_digest import NoticeDigest
from monitor.web.ratio_digest import RatioDigest
from monitor.web.sampling import Days, counted, joined, lot
from monitor.web.window_digest import WindowDigest

MOST_ALERTS = 10_000
FAVOURED_AGENTS = 200
TRACED_BOOKS = 100_000
TRACED_BOOKS_AN_INSTRUMENT = 2000
EXAMPLES_A_REASON = 5
LONGEST_EXAMPLE = 300

_PRIORITY = pl.col("priority").fill_null(0)
_URGENCY = [~pl.col("muted"), pl.col("severity").cast(pl.Enum(SEVERITIES)), _PRIORITY, pl.col("time"), pl.col("id")]


class Digest:
    def __init__(self, time_zone: str) -> None:
        self.time_zone = time_zone
        self.windows = WindowDigest(time_zone)
        self.messages = MessageDigest()
        self.ratios = RatioDigest()
        self.books = BookDigest(time_zone)
        self.alerts = ALERTS.to_frame()
        """The most severe first, then by priority; muted ones last."""
        self.alert_total = 0
        self.notices = NoticeDigest()
        self.look_alikes: pl.DataFrame | None = None
        """As in look_alikes.parquet. None where nobody has looked for them."""
        self.rejected: Counter[str] = Counter()
        self.examples = REJECTED.to_frame().drop("input")
        self.strays: dict[str, int] = {}
        """By output topic, the messages that no worker wrote."""
        self.summary: dict[str, Any] | None = None
        """As in summary.json. The output topics have none."""
        self.roster: pl.DataFrame | None = None
        """As in agents.parquet, which also has the agents without a window."""

    @property
    def period(self) -> tuple[int, int] | None:
        """In milliseconds. A window that began long before it, as after a warm start, does not widen it."""
        spans = self.windows.days.spans
        spans = spans[spans[:, 1] >= self.windows.first_end]
        if self.summary and self.summary["first_time"]:
            texts = [self.summary["first_time"], self.summary["last_time"]]
            moments = [self.windows.first_end, spans[-1, 1]] if len(spans) else []
        else:
            times = pl.concat([self.alerts["time"], self.notices.kept["time"]])
            texts = [times.min(), times.max()] if len(times) else []
            moments = [*spans[:1, 0], *spans[-1:, 1]]
        moments += map(_milliseconds, texts)
        return (int(min(moments)), int(max(moments))) if moments else None

    @property
    def days(self) -> Array:
        """(days, 2): the first and the last millisecond of each day of the period that has windows."""
        (first, _), spans = self.period or (0, 0), self.windows.days.spans
        return spans[spans[:, 1] > first].clip(first)

    def add_windows(self, windows: pl.DataFrame) -> None:
        self.windows.add(windows, self.alerts["agent"].unique(maintain_order=True).head(FAVOURED_AGENTS))

    def add_message_windows(self, windows: pl.DataFrame) -> None:
        self.messages.add(windows)
        self.windows.add_times(windows)

    def add_neurons(self, neurons: pl.DataFrame) -> None:
        self.books.add(neurons)

    def add_alerts(self, alerts: pl.DataFrame) -> None:
        """Past the limit, half of the room is for the newest and the rest for the most severe."""
        self.alert_total += len(alerts)
        table = joined(self.alerts, alerts.select(ALERTS.names()))
        if len(table) > MOST_ALERTS:
            new = pl.col("time").rank("ordinal", descending=True) <= MOST_ALERTS // 2
            table = table.top_k(MOST_ALERTS, by=[new, *_URGENCY])
        self.alerts = table.sort(_URGENCY, descending=True)

    def add_rejected(self, rejected: pl.DataFrame) -> None:
        self.rejected.update(dict(rejected["reason"].value_counts().rows()))
        examples = joined(self.examples, rejected.select(pl.col(self.examples.columns).str.head(LONGEST_EXAMPLE)))
        self.examples = examples.filter(pl.int_range(pl.len()).reverse().over("reason") < EXAMPLES_A_REASON)


def _milliseconds(iso: str) -> int:
    return (datetime.fromisoformat(iso) - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)


class BookDigest:
    def __init__(self, time_zone: str) -> None:
        self.days = Days(time_zone)
        self.hits = pl.DataFrame()
        """instrument, neuron, unfamiliar, count."""
        self.traces = pl.DataFrame()
        """A random sample of each instrument's books, and its latest."""
        self.add(NEURONS.to_frame())

    def add(self, neurons: pl.DataFrame) -> None:
        self.days.add(neurons["time"])
        self.hits = counted(self.hits, neurons, ["instrument", "neuron", "unfamiliar"])
        share = min(TRACED_BOOKS_AN_INSTRUMENT, 1 + TRACED_BOOKS // max(1, self.hits["instrument"].n_unique()))
        rows = neurons.select("instrument", "time", "neuron", "depth", "imbalance", lot("time", "depth"))
        latest = pl.int_range(pl.len()) == pl.col("time").arg_max()
        kept = (pl.when(latest).then(0).otherwise("lot").rank("ordinal") <= share).over("instrument")
        self.traces = joined(self.traces, rows).filter(kept)
