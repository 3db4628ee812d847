"""Prometheus metrics. The work loop reports each batch, cheaply; series are made when Prometheus asks."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from starlette.responses import Response
from starlette.routing import Route

from monitor import __version__
from monitor.engine import STATUSES, Output
from monitor.events import DISORDER, NEW, ORDER_EVENTS, SCHEMAS, Batch, Kind, local_day
from monitor.evidence.protocol import KINDS
from monitor.model import Model
from monitor.ops.health import Health
from monitor.ops.series import Latest, label
from monitor.settings.config import Config

# Name: (labels, meaning). `monitor_` goes before each name, and `_total` after a counter's.
COUNTERS: dict[str, tuple[tuple[str, ...], str]] = {
    "rows": (("input", "outcome"), "Input rows that were read, skipped by a rule, or rejected."),
    "rejected": (("reason",), "Input rows that were set aside."),
    "skipped": (("reason",), "Input rows that a rule skipped."),
    "fills": (
        ("outcome",),
        "Fills that were read: used in an order, passive, duplicates, too old, or already replayed.",
    ),
    "partition_fills": (("partition",), "Usable fills that were read from each partition."),
    "messages": (("event",), "New orders, amendments, cancellations and rejects."),
    "disorder": (("kind",), "Order events that do not fit the agent's earlier ones, and open orders forgotten."),
    "orders": ((), "Aggressive orders."),
    "exceptions": (("kind",), "Late fills, joins that timed out, and interruptions by Kafka."),
    "windows": (("cluster",), "Windows, by their cluster."),
    "unfamiliar_windows": ((), "Windows unlike anything in training."),
    "alerts": (("kind",), "Alerts announced."),
    "muted_alerts": (("kind",), "Alerts recorded but not announced."),
    "notices": (("kind",), "Notices announced, but for silences and successors, which `monitor serve` counts."),
    "books": ((), "Books given a neuron."),
    "unfamiliar_books": ((), "Books unlike anything in training."),
}
GAUGES: dict[str, tuple[tuple[str, ...], str]] = {
    "info": (("version", "model"), "The monitor's version and the model's id."),
    "cluster_info": (("cluster", "name"), "The name of each cluster."),
    "ready": ((), "1 while /readyz passes."),
    "agents": (("status",), "Agents that are watched, warming up, or too quiet to judge."),
    "consumer_lag": (("partition",), "Messages not yet processed."),
    "last_input_timestamp_seconds": (("input",), "When an input last delivered a usable row, or else was opened."),
    "agent_cluster": (("agent",), "The cluster of the agent's latest window."),
    "agent_drift": (("agent",), "The evidence that a watched agent has changed; 1 is the alert threshold."),
    "agent_muted": (("agent",), "1 for an agent whose alerts are not announced."),
    "agent_last_alert_timestamp_seconds": (("agent", "kind", "severity"), "When its latest alert was announced."),
    "book_neuron": (("instrument",), "The neuron of the instrument's latest book."),
    "book_distance": (("instrument",), "The distance of the instrument's latest book from its neuron."),
    "omitted": (("of",), "Active agents or instruments that the cap leaves without series."),
}
FILL_OUTCOMES = ("used", "passive", "duplicates", "too_old", "already_replayed")
EXCEPTIONS = ("late", "after_flush", "join_timeouts")
LATENCY_BOUNDS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300])  # Seconds.

_WINDOW = pl.Schema(
    {"end_time": pl.Datetime("ns", "UTC"), "cluster": pl.Int32(), "drift": pl.Float64(), "watched": pl.Boolean()}
)
_Samples = dict[str, dict[tuple[str, ...], float]]  # Name, then label values.


class Metrics:
    """Safe to scrape from one thread while another reports."""

    def __init__(
        self, model: Model, config: Config, health: Health | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._config = model.configure(config)
        self._health = health
        self._clock = clock
        self._lock = threading.Lock()
        self._samples: _Samples = {name: {} for name in COUNTERS | GAUGES}
        self._latencies = np.zeros(len(LATENCY_BOUNDS) + 1, np.int64)
        self._latency_sum = 0.0
        lifetime = config.service.series_lifetime
        self._agents = Latest("agent", _WINDOW, lifetime)
        self._alerted = Latest("agent", pl.Schema({"kind": pl.String, "severity": pl.String}), lifetime)
        self._books = Latest("instrument", pl.Schema({"neuron": pl.Int32, "distance": pl.Float64}), lifetime)
        self._start(model)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def _start(self, model: Model) -> None:
        """Counters start at zero, since Prometheus sees no increase in a series that first appears at one."""
        self._samples["info"][__version__, model.id] = 1
        self._add_counts({})
        self._add_all("messages", dict.fromkeys(ORDER_EVENTS[NEW:], 0))
        for name in ("unfamiliar_windows", "books", "unfamiliar_books"):
            self._add(name, 0)
        for change in KINDS:
            self._add("alerts", 0, change)
            self._add("muted_alerts", 0, change)
        for fact in ("liquidation", "loss", "order_to_trade"):
            self._add("notices", 0, fact)
        for kind in SCHEMAS:
            self._add("rows", 0, kind, "read")
            self._add("rows", 0, kind, "rejected")
        if model.behavior:
            clusters = model.behavior.clusters.named(self._config.clusters.names)
            for number in clusters.numbers:
                self._add("windows", 0, str(number))
                self._samples["cluster_info"][str(number), clusters.names[number]] = 1
        self.set_coverage({})

    @property
    def routes(self) -> list[Route]:
        return [metrics_route(self._registry)]

    def expect(self, kind: Kind) -> None:
        """This input is open, so that its silence shows even if it never delivers."""
        with self._lock:
            self._samples["last_input_timestamp_seconds"].setdefault((kind,), self._clock())

    def observe_input(self, batch: Batch, kind: Kind) -> None:
        with self._lock:
            if len(batch.events):
                self._samples["last_input_timestamp_seconds"][kind,] = self._clock()
            self._add("rows", len(batch.events), kind, "read")
            self._add("rows", batch.skipped.total(), kind, "skipped")
            self._add("rows", len(batch.rejected), kind, "rejected")
            self._add_all("skipped", batch.skipped)
            if len(batch.rejected):
                self._add_all("rejected", _counted(batch.rejected["reason"]))

    def observe_results(self, results: Output, partition: int = 0) -> None:
        windows, alerts = results.windows, results.alerts
        with self._lock:
            self._add_counts(results.counts)
            if len(results.rejected):
                self._add_all("rejected", _counted(results.rejected["reason"]))
            if len(windows):
                by_cluster = np.bincount(windows["cluster"].to_numpy()).tolist()
                self._add_all("windows", {str(cluster): n for cluster, n in enumerate(by_cluster) if n})
                self._add("unfamiliar_windows", int(windows["unfamiliar"].sum()))
                self._agents.add(windows, partition, self._clock())
            if len(alerts):
                announced = alerts.filter(~alerts["muted"])
                self._add_all("alerts", _counted(announced["kind"]))
                self._add_all("muted_alerts", _counted(alerts["kind"].filter(alerts["muted"])))
                self._alerted.add(announced, partition, self._clock())
        self.observe_notices(results.notices)

    def observe_notices(self, notices: pl.DataFrame) -> None:
        if len(notices):
            with self._lock:
                self._add_all("notices", _counted(notices["kind"].filter(~notices["muted"])))

    def observe_neurons(self, batch: Batch, partition: int = 0) -> None:
        with self._lock:
            self._add_all("skipped", batch.skipped)
            if len(batch.events):
                self._add("books", len(batch.events))
                self._add("unfamiliar_books", int(batch.events["unfamiliar"].sum()))
                self._books.add(batch.events, partition, self._clock())

    def observe_latency(self, seconds: ArrayLike) -> None:
        """One latency or an array of them. A producer's clock may run ahead, so one below zero counts as zero."""
        values = np.maximum(np.asarray(seconds, np.float64).ravel(), 0)
        with self._lock:
            self._latencies += np.bincount(LATENCY_BOUNDS.searchsorted(values), minlength=len(self._latencies))
            self._latency_sum += float(values.sum())

    def set_lag(self, partition: int, messages: int) -> None:
        with self._lock:
            self._samples["consumer_lag"][str(partition),] = max(messages, 0)
            self._add("partition_fills", 0, str(partition))

    def count_fills(self, partition: int, number: int) -> None:
        with self._lock:
            self._add("partition_fills", number, str(partition))

    def set_coverage(self, agents: Mapping[str, int]) -> None:
        """Agents by status, over all of this worker's partitions."""
        with self._lock:
            self._samples["agents"] = {(status,): agents.get(status, 0) for status in STATUSES}

    def count(self, name: str, number: int = 1) -> None:
        """An exception that the engine cannot see, such as `join_timeouts`."""
        with self._lock:
            self._add("exceptions", number, name)

    def drop_partition(self, partition: int) -> None:
        """This partition of the fills went to another worker, which now reports its agents."""
        with self._lock:
            self._samples["consumer_lag"].pop((str(partition),), None)
            self._agents.drop(partition, self._clock())
            self._alerted.drop(partition, self._clock())

    def drop_book_partition(self, partition: int) -> None:
        with self._lock:
            self._books.drop(partition, self._clock())

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            now = self._clock()
            samples = {name: dict(values) for name, values in self._samples.items()}
            agents, alerted, books = self._agents.table(now), self._alerted.table(now), self._books.table(now)
            buckets = zip([*map(str, LATENCY_BOUNDS), "+Inf"], self._latencies.cumsum().tolist(), strict=True)
            latency_sum = self._latency_sum
        samples["ready"][()] = not (self._health and self._health.why_unready(self._config.service.stall_limit))
        self._draw_agents(samples, agents, alerted)
        self._draw_books(samples, books)
        for family_type, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, (labels, meaning) in table.items():
                family = family_type(f"monitor_{name}", meaning, labels=labels)
                for values, number in samples[name].items():
                    family.add_metric([label(value) for value in values], number)
                yield family
        meaning = "From a message's Kafka time stamp to the commit of its results."
        yield HistogramMetricFamily("monitor_latency_seconds", meaning, list(buckets), latency_sum)

    def _draw_agents(self, samples: _Samples, agents: pl.DataFrame, alerted: pl.DataFrame) -> None:
        """Room goes first to the latest alerts, then to the most drift; muted agents come last."""
        last_muted_day = pl.col("agent").replace_strict(self._config.alerts.muted, default=None, return_dtype=pl.Date)
        muted = (local_day(pl.col("end_time"), self._config.time_zone) <= last_muted_day).fill_null(False)
        shown = (
            agents.join(alerted.select("agent", "kind", "severity", alerted="seen"), on="agent", how="left")
            .with_columns(drift=pl.when("watched").then("drift"), muted=muted)  # Zero would look like safety.
            .top_k(self._config.service.max_agents, by=[~pl.col("muted"), "alerted", "drift", "seen", "agent"])
        )
        samples["agent_cluster"] = _series(shown, "cluster", "agent")
        samples["agent_drift"] = _series(shown, "drift", "agent")
        samples["agent_muted"] = _series(shown.filter("muted"), "muted", "agent")
        samples["agent_last_alert_timestamp_seconds"] = _series(shown, "alerted", "agent", "kind", "severity")
        samples["omitted"]["agents",] = len(agents) - len(shown)

    def _draw_books(self, samples: _Samples, books: pl.DataFrame) -> None:
        shown = books.top_k(self._config.service.max_instruments, by=["rows", "instrument"])
        samples["book_neuron"] = _series(shown, "neuron", "instrument")
        samples["book_distance"] = _series(shown, "distance", "instrument")
        samples["omitted"]["instruments",] = len(books) - len(shown)

    def _add(self, name: str, number: int, *labels: str) -> None:
        self._samples[name][labels] = self._samples[name].get(labels, 0) + number

    def _add_counts(self, counts: Mapping[str, int]) -> None:
        self._add("orders", counts.get("orders", 0))
        self._add_all("fills", {name: counts.get(name, 0) for name in FILL_OUTCOMES})
        self._add_all("exceptions", {name: counts.get(name, 0) for name in EXCEPTIONS})
        if messages := counts.get("messages"):
            self._add("fills", -messages, "used")
            self._add_all("messages", {name: counts.get(name, 0) for name in ORDER_EVENTS[NEW:]})
        self._add_all("disorder", {name: counts.get(name, 0) for name in DISORDER})

    def _add_all(self, name: str, numbers: Mapping[str, int]) -> None:
        for value, number in numbers.items():
            self._add(name, number, value)


def metrics_route(registry: CollectorRegistry) -> Route:
    media_type = "text/plain; version=0.0.4; charset=utf-8"
    return Route("/metrics", lambda _: Response(generate_latest(registry), media_type=media_type))


def _counted(values: pl.Series) -> dict[str, int]:
    return dict(values.value_counts().iter_rows())


def _series(table: pl.DataFrame, value: str, *labels: str) -> dict[tuple[str, ...], float]:
    return {row[1:]: row[0] for row in table.select(value, *labels).drop_nulls().iter_rows()}
