"""A digest as the named pieces of data that the page's scripts draw."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.analysis.clusters import MEANINGS, quartiles, ratings
from monitor.behavior.indicators import INDICATORS, MEASURES
from monitor.cases.words import MARKET_WIDE
from monitor.evidence.calibration import Calibration
from monitor.evidence.messages.windows import LENGTH, MESSAGE_MEASURES
from monitor.model import Model
from monitor.settings.config import Config
from monitor.web.agent_parts import LISTED_AGENTS, LISTED_RATIOS, SHARDS, agent_table, linked, shard_part, shown_ratios
from monitor.web.book_parts import book_part, instruments
from monitor.web.digest import Digest
from monitor.web.market_events import market_events
from monitor.web.page import rounded
from monitor.web.timeline import timeline

Kind = Literal["replay", "model", "evaluation", "live", "case"]

TABLED_ALERTS = 2000  # The leading ones. An alert's tables by name are several times as large as the rest of it.
_AGENT_COLUMNS = (
    "agent",
    "shard",
    "status",
    "windows",
    "message_windows",
    "orders",
    "passive_ratio",
    "mix",
    "last",
    "cluster",
    "drift",
    "peak",
)


class Parts:
    """Of the digest as it is now. Each part is worked out only when it is asked for."""

    def __init__(
        self, digest: Digest, model: Model | None, config: Config, kind: Kind, evaluation: dict[str, Any] | None = None
    ) -> None:
        """`evaluation` is the result of `monitor evaluate`, in a report of that kind."""
        self._digest, self._model, self._config, self._kind = digest, model, config, kind
        self._evaluation = evaluation
        self._behavior, self._maps = (model.behavior, model.maps) if model else (None, {})
        self._named = self._behavior.clusters.named(config.clusters.names) if self._behavior else None
        self._windows = digest.windows
        self._clusters = sorted({*self._windows.sizes["cluster"], *(self._named.numbers if self._named else ())})
        self._instruments, self._instrument_total = instruments(digest, self._maps)

    @property
    def makers(self) -> dict[str, Callable[[], object]]:
        books = enumerate(self._instruments)
        return {
            "core": self._core,
            "clusters": self._cluster_study,
            "model": self._model_card,
            "input": self._input,
            **{f"agents-{shard}": partial(self._shard, shard) for shard in range(SHARDS)},
            **{f"book-{at}": partial(book_part, name, self._digest, self._maps.get(name)) for at, name in books},
        }

    @cached_property
    def _agents(self) -> pl.DataFrame:
        return agent_table(self._digest, self._clusters, self._config.windows.length)

    def _shard(self, shard: int) -> object:
        return shard_part(shard, self._agents.head(LISTED_AGENTS), self._digest)

    def _core(self) -> dict[str, Any]:
        digest, windows, listed = self._digest, self._windows, self._agents.head(LISTED_AGENTS)
        summary, days = digest.summary or {}, digest.days
        coverage = summary.get("agents") or dict(self._agents["status"].drop_nulls().value_counts().rows())
        events = market_events(digest.alerts, coverage.get("watched", 0), (days[:, 1] - days[:, 0]).sum())
        tables = pl.when(pl.int_range(pl.len()) < TABLED_ALERTS).then(pl.col("by_instrument", "by_counterparty"))
        measures = [
            {"name": name, "meaning": MEANINGS.get(name), **it._asdict()}
            for name, it in MEASURES.items()
            if name in windows.measures
        ]
        names = dict(enumerate(self._named.names)) if self._named else self._config.clusters.names
        return {
            "kind": self._kind,
            "parts": list(self.makers),
            "model_id": self._model and self._model.id,
            "has_behavior": self._has_behavior(),
            "time_zone": digest.time_zone,
            "window_length": self._config.windows.length,
            "clusters": self._clusters,
            "cluster_names": [names.get(number) for number in range(max(names, default=-1) + 1)],
            "indicators": [measure for measure in measures if measure["name"] in INDICATORS],
            "measures": measures,
            "message_window_length": LENGTH,
            "message_measures": [{"name": n, "label": m.label, "unit": m.unit} for n, m in MESSAGE_MEASURES.items()],
            "absent_indicators": [i.label for name, i in INDICATORS.items() if name not in windows.measures],
            "instruments": self._instruments,
            "days": days,
            "period": digest.period,
            "coverage": coverage,
            "knows_quiet": digest.roster is not None,
            "orders_of_period": self._agents["orders"].sum() == summary.get("orders"),
            "unquoted": summary.get("unquoted", 0),
            "strays": digest.strays,
            "books_trained_on": self._model and self._model.record.get("books", {}).get("days"),
            "totals": {
                "agents": max(self._agents["counted"].count(), sum(coverage.values())),
                "alerts": digest.alert_total,
                "notices": digest.notices.counts,
                "windows": windows.total,
                "kept_windows": len(windows.traces),
                "unfamiliar_windows": windows.agents["unfamiliar"].sum(),
                "orders": summary.get("orders"),
                "instruments": self._instrument_total,
            },
            "agents": rounded(listed.select(_AGENT_COLUMNS)),
            "alert_fields": [name for name in ALERTS if name != "trend"],
            "alerts": digest.alerts.with_columns(events, tables),
            "tabled_alerts": TABLED_ALERTS,
            "notices": digest.notices.kept,
            "notices_cut": digest.notices.cut,
            "ratios": shown_ratios(digest.ratios.highest(LISTED_RATIOS)),
            "listed_ratios": LISTED_RATIOS,
            "ratios_cut": digest.ratios.cut,
            "linked": None if digest.look_alikes is None else linked(digest.look_alikes),
            "market_wide": MARKET_WIDE,
            "timeline": timeline(listed, windows.traces, digest.messages.traces, days),
        }

    def _has_behavior(self) -> bool:
        """False where there are only books."""
        if self._digest.summary:
            return "fills" in self._digest.summary["inputs"]
        return bool(self._windows.total or self._behavior or not self._instruments)

    def _cluster_study(self) -> dict[str, Any]:
        sample = self._windows.sample
        sizes = self._windows.sizes.rename({"count": "windows"})
        sizes = sizes.join(self._windows.mix.group_by("cluster").len("agents"), "cluster", "left")
        return {
            "sample": len(sample),
            "sizes": sizes.to_dicts(),
            "ratings": rounded(ratings(sample)),
            "quartiles": rounded(quartiles(sample)),
            "plane": self._plane(),
        }

    def _plane(self) -> pl.DataFrame | None:
        """Windows on the t-SNE map that was made at training, unless they bring their own places."""
        mapped, plane = self._windows.mapped, self._named and self._named.plane
        if "x" not in mapped.columns:
            embeddings = mapped["embedding"].to_numpy()
            if not plane or embeddings.shape[1] != plane.landmarks.shape[1]:
                return None
            x, y = plane.place(embeddings).T
            mapped = mapped.with_columns(x=x, y=y)
        return rounded(mapped["agent", "cluster", "x", "y"], 4)

    def _model_card(self) -> dict[str, Any] | None:
        if not self._model:
            return None
        card: dict[str, Any] = {"record": self._model.record, "maps": len(self._maps), "advice": self._model.advice}
        if self._evaluation:
            shown = "days", "failure_rate", "linking", "books"
            card["evaluation"] = {name: self._evaluation.get(name) for name in shown}
        if self._behavior:
            encoder = self._behavior.encoder
            card["encoder"] = {"kind": encoder.kind, "dimensions": encoder.dimensions, "columns": list(encoder.columns)}
            card["calibration"] = _calibration_curves(self._behavior.calibration, self._config.alerts.budget)
        return card

    def _input(self) -> dict[str, Any]:
        return {"summary": self._digest.summary, "rejected": self._digest.rejected, "examples": self._digest.examples}


def _calibration_curves(calibration: Calibration, budget: float) -> dict[str, Any]:
    """`rate` is the one expected at the threshold in use, which a steady market keeps below the budget."""
    threshold = calibration.threshold(budget)
    rate = np.exp(np.interp(np.log(threshold), np.log(calibration.thresholds), np.log(calibration.rates)))
    names = "thresholds", "rates", "held_out_rates", "held_out_windows"
    return {name: getattr(calibration, name) for name in names} | {
        "budget": budget,
        "threshold": threshold,
        "rate": rate,
    }
