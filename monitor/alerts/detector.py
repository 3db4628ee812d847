"""Windows in; a drift score for each, and alerts, out."""

from typing import Any

import numpy as np
import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.arrays import Array
from monitor.behavior.clusters import Clusters
from monitor.events import SECOND
from monitor.evidence.taking.calibration import Calibration
from monitor.evidence.taking.explanation import Explainer
from monitor.evidence.taking.facts import FACTS, facts_of, levels, typical
from monitor.evidence.taking.regimes import LONGEST_ONSET, Move, Regimes
from monitor.evidence.taking.scores import ANCHOR, WARM_UP, Steps, Trace
from monitor.settings.config import Config
from monitor.state import State

KEPT_FACTS = 2 * LONGEST_ONSET


class Detector:
    def __init__(self, calibration: Calibration, clusters: Clusters, model_id: str, config: Config, state: State):
        self._calibration, self._time_zone = calibration, config.time_zone
        self._regimes = Regimes(state, calibration.threshold(config.alerts.budget))
        self._facts = state.log("facts", FACTS)
        self._anchors = state.registers("anchor_facts", FACTS)
        self._explainer = Explainer(calibration, clusters, model_id, config, state)
        self._no_alerts = ALERTS.to_frame()

    def observe(
        self, windows: pl.DataFrame, slots: Array, fresh: Array, judged: Array
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The columns drift, watched and unfamiliar, and the alerts.

        Each agent's windows are together and in order. It starts afresh where `fresh`. A window that is not `judged`
        overlaps the one before, so it brings no new evidence and repeats the agent's latest scores.
        """
        facts, rows = facts_of(windows), np.flatnonzero(judged)
        measured, stored = levels(facts["measures"]), self._regimes.tracks.rows
        drift, watched = stored["drift"][slots], stored["kept"][slots] >= WARM_UP
        alerts: list[dict[str, Any]] = []
        if len(rows):
            points = self._calibration.points(windows["embedding"].to_numpy()[rows], measured[rows])
            steps = Steps(
                points, facts["end"][rows], local_hours(windows["end_time"], self._time_zone)[rows], fresh[rows]
            )
            trace, alerts = self._judge(steps, facts.take(rows), slots[rows], windows["agent"].gather(rows))
            latest = np.cumsum(judged) - 1
            same = (latest >= 0) & (slots[rows[latest]] == slots)
            drift, watched = np.where(same, trace.drift[latest], drift), np.where(same, trace.watched[latest], watched)
        distance = windows["distance"].to_numpy()
        unfamiliar = self._calibration.unfamiliar(facts["cluster"], distance, measured)
        columns = pl.DataFrame({"drift": drift, "watched": watched, "unfamiliar": unfamiliar})
        return columns, pl.DataFrame(alerts, ALERTS) if alerts else self._no_alerts

    def watched(self) -> Array:
        """By slot, whether the agent is past its warm-up."""
        watched: Array = self._regimes.tracks.rows["kept"] >= WARM_UP
        return watched

    def _judge(self, steps: Steps, facts: Array, slots: Array, agents: pl.Series) -> tuple[Trace, list[dict[str, Any]]]:
        distinct, sizes = runs(slots)
        trace, moves = self._regimes.follow(steps, distinct, sizes)
        stops = np.repeat(self._facts.append(distinct, sizes, facts), sizes) + np.arange(len(slots)) + 1
        anchored: dict[int, Move | None] = dict.fromkeys(np.flatnonzero(trace.age == ANCHOR).tolist())
        alerts = []
        for step, move in sorted((anchored | {move.step: move for move in moves}).items()):
            own = self._facts.rows[stops[step] - min(trace.age[step], KEPT_FACTS) : stops[step]]
            if move:
                alerts.append(self._explainer.alert(agents[step], move, own, self._anchors.rows[slots[step]]))
            else:
                self._anchors.edit(slots[step : step + 1])[slots[step]] = typical(own)
        self._facts.keep_last(distinct, KEPT_FACTS)
        return trace, alerts


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each stretch of equal values."""
    first = np.flatnonzero(np.diff(values, prepend=-1))
    return values[first].astype(np.int64), np.diff(first, append=len(values))


def local_hours(times: pl.Series, time_zone: str) -> Array:
    """Hours since 1970 on the market's clock."""
    local = times.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    hours: Array = local.to_physical().to_numpy() // (3600 * SECOND)
    return hours
