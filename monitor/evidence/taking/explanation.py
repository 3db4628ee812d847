"""Turning a move between regimes into an alert that explains itself."""

import hashlib
import json
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from monitor.arrays import Array
from monitor.behavior.clusters import Clusters
from monitor.events import DAY, SECOND, UNNAMED_INSTRUMENT
from monitor.evidence.taking.calibration import Calibration
from monitor.evidence.taking.facts import MEASURES, levels, typical
from monitor.evidence.taking.regimes import Move
from monitor.evidence.wording import Shift, sentence
from monitor.settings.config import Config
from monitor.state import State

EXTREME = 5.0  # times a measure's usual variation
DORMANT = 7 * DAY
_NAMES = list(MEASURES)
_MARKET = [_NAMES.index(name) for name in ("spread", "queue_size", "opposite_queue_size")]
# These say as much about the market, or about how long a window lasts, as about the agent.
_INDIRECT = [i for i, name in enumerate(_NAMES) if "queue" in name or name in ("spread", "passive_fills")]
# Measures that tell one story. An alert names only the one of each group that moved most.
_ALIKE = (
    ("order_size", "trade_size", "relative_queue_size", "opposite_relative_queue_size"),
    ("queue_size", "opposite_queue_size"),
    ("direction", "buy_share"),
    ("frequency", "passive_fills"),
)


class Explainer:
    def __init__(self, calibration: Calibration, clusters: Clusters, model_id: str, config: Config, state: State):
        self._calibration, self._names, self._model_id, self._state = calibration, clusters.names, model_id, state
        self._zone, self._muted = ZoneInfo(config.time_zone), config.alerts.muted

    def alert(self, agent: str, move: Move, facts: Array, anchor: np.void) -> dict[str, Any]:
        """A row of ALERTS. `facts` end at the window that raised it; `anchor` sums up the old regime's start."""
        old, new, time = facts[: -move.span], facts[-move.span :], int(facts["end"][-1])
        if move.slow_onset is None:
            before, (onset, silence) = typical(old), _sudden_onset(old, new)
        else:
            before, onset, silence = anchor, move.slow_onset, None
        after, onset = typical(new[1:] if len(new) > 2 else new), min(onset, time)
        shifts = self._shifts(before, after)
        instruments = self._instruments(new)
        former = [name for name in self._instruments(old) if name not in instruments]
        market_changed = _market_changed(old, new, before, after)
        now = self._local(time)
        identity = json.dumps([self._model_id, agent, move.kind, onset, time, instruments, move.before])
        return {
            "id": hashlib.sha256(identity.encode()).hexdigest()[:16],
            "kind": move.kind,
            "agent": agent,
            "time": _iso(time),
            "onset": _iso(onset),
            "severity": self._severity(move, shifts),
            "summary": sentence(agent, move.kind, self._local(onset), now, shifts, instruments, former, silence),
            "score": round(move.score, 3),
            "cluster_before": self._names[before["cluster"]],
            "cluster_after": self._names[after["cluster"]],
            "cluster_number_before": int(before["cluster"]),
            "cluster_number_after": int(after["cluster"]),
            "indicators": [
                {"name": shift.name, **MEASURES[shift.name]._asdict(), "before": shift.before, "after": shift.after}
                for shift in shifts
            ],
            "instruments": instruments,
            "neuron_before": int(before["neuron"]) if before["neuron"] >= 0 else None,
            "neuron": int(after["neuron"]) if after["neuron"] >= 0 else None,
            "market_changed": market_changed,
            "dormant_days": silence,
            "resembles": self._calibration.resembles(agent, move.old, move.new),
            "model_id": self._model_id,
            "muted": agent in self._muted and now.date() <= self._muted[agent],
        }

    def _shifts(self, before: np.void, after: np.void) -> list[Shift]:
        """The three measures that moved most against their usual variation."""
        sizes = np.abs(levels(after["measures"]) - levels(before["measures"])) / self._calibration.level_scatter
        sizes[_INDIRECT] /= 2
        shifts: list[Shift] = []
        told: set[str] = set()
        for i in np.argsort(-sizes, kind="stable"):
            if _NAMES[i] not in told and not np.isnan(sizes[i]):
                values = (float(f"{side['measures'][i]:.4g}") for side in (before, after))
                shifts.append(Shift(_NAMES[i], next(values), next(values), float(sizes[i])))
                told.update(*(group for group in _ALIKE if _NAMES[i] in group))
        return shifts[:3]

    def _severity(self, move: Move, shifts: list[Shift]) -> str:
        """High if the agent has moved as far as two training agents typically lie apart, or a measure extremely."""
        if move.kind == "return":
            return "low"
        known = self._calibration.agent_points
        far = len(known) > 1 and ((move.new - move.old) ** 2).sum() > 2 * known.var(axis=0).sum()
        return "high" if far or shifts[0].size >= EXTREME else "medium"

    def _instruments(self, facts: Array) -> list[str]:
        main = [instrument for instrument, _ in Counter(facts["instrument"].tolist()).most_common(3)]
        return [name for name in self._state.instrument_names(np.array(main, np.uint64)) if name != UNNAMED_INSTRUMENT]

    def _local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // SECOND, self._zone)


def _sudden_onset(old: Array, new: Array) -> tuple[int, float | None]:
    """When the new behaviour began, and the days of silence before it if the agent had been dormant.

    A long pause at the edge of the new windows is the likelier moment, and they are known to lie after its end.
    """
    times = [int(time) for row in (old[-1], new[0]) for time in (row["start"], row["end"])]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if max(gaps) <= 5 * max(np.median(side["end"] - side["start"].astype(float)) for side in (old, new[1:])):
        return times[2], None
    return max(times[gaps.index(max(gaps)) + 1], times[2]), round(max(gaps) / DAY, 1) if max(gaps) >= DORMANT else None


def _market_changed(old: Array, new: Array, before: np.void, after: np.void) -> bool | None:
    """Whether the spread, or the queues on both sides, moved by half, or the books left a neuron they had kept to."""
    spread, *queues = (levels(after["measures"]) - levels(before["measures"]))[_MARKET] / np.log(1.5)
    if np.isnan([spread, *queues]).all() and min(before["neuron"], after["neuron"]) < 0:
        return None
    kept_to = before["neuron"] >= 0 and (old["neuron"] == before["neuron"]).mean() >= 0.5
    left = kept_to and after["neuron"] >= 0 and before["neuron"] not in new["neuron"][1:]
    same_book = np.isin(new["instrument"], old["instrument"]).all()  # Each instrument has its own map.
    return bool(abs(spread) > 1 or min(queues) > 1 or max(queues) < -1 or (left and same_book))


def _iso(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{time % SECOND:09d}Z"
