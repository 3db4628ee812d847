"""The one detector: the scores of every kind of evidence in; alerts, and each window's drift, out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.alerts.writer import AlertWriter
from monitor.arrays import Array, compiled
from monitor.evidence import Scores
from monitor.state import State

# Where an agent stands with one kind of evidence.
_STANDING = np.dtype(
    [
        ("score", "f4"),  # the latest, or 0 while it warms up
        ("alerts", "i4"),
        ("watched", "?"),
        ("raised", "?"),  # the score has reached 1, and has not been calm since
    ],
    align=True,
)

_HIGHEST = 1e30  # JSON has no infinity.


class Verdict(NamedTuple):
    drift: Array  # for each window, the highest of the kinds' latest scores when it ended
    watched: Array  # and whether any kind had a score
    alerts: pl.DataFrame


class Detector:
    """A score that rises to 1 raises one alert. It must fall below `calm_score` before it can raise another."""

    def __init__(
        self,
        kinds: Sequence[str],
        state: State,
        calm_score: float,
        writer: AlertWriter,
        agent_names: Callable[[Array], pl.Series],
    ) -> None:
        self._standings = {kind: state.registers(f"detector:{kind}", _STANDING) for kind in kinds}
        self._calm_score, self._writer, self._agent_names = calm_score, writer, agent_names
        self._no_alerts = ALERTS.to_frame()

    def judge(self, windows: Array, evidence: Mapping[str, Scores]) -> Verdict:
        """`evidence` has one batch's scores by kind, and `windows` are those of the same batch."""
        drift, watched, timeline = np.zeros(len(windows), np.float32), np.zeros(len(windows), bool), _timeline(windows)
        found: list[tuple[int, int, dict[str, Any]]] = []
        for kind, scores in evidence.items():
            events, values = scores.events, np.clip(scores.values, 0, _HIGHEST).astype(np.float32)
            if values.shape != events.shape:
                raise ValueError(f"evidence {kind} gave {values.size} scores for {len(events)} events")
            standings = self._standings[kind].edit(events["slot"])
            risen = _follow(standings, _timeline(events), values, self._calm_score, timeline, drift, watched)
            for index in np.flatnonzero(risen) if scores.alerts is None else scores.alerts:
                event, slot = events[index], events["slot"][index : index + 1]
                standings["alerts"][slot] += 1
                about = self._agent_names(slot).item(), int(event["time"]), float(values[index])
                alert = self._writer.alert(kind, *about, standings["alerts"][slot].item(), scores.explain(int(index)))
                found.append((event["slot"], event["sequence"], alert))
        alerts = [alert for *_, alert in sorted(found, key=lambda each: each[:2])]
        return Verdict(drift, watched, pl.DataFrame(alerts, ALERTS) if alerts else self._no_alerts)

    def watched(self, slots: Array) -> Array:
        """Whether any kind of evidence knows enough of each agent to score it."""
        watched: Array = np.logical_or.reduce([table.rows["watched"][slots] for table in self._standings.values()])
        return watched


def _timeline(events: Array) -> Array:
    """(3, events): the index, slot and sequence number of each, in the order in which they happened."""
    order = np.argsort(events["sequence"], kind="stable")
    return np.array([order, events["slot"][order], events["sequence"][order]], np.int64)


@compiled
def _follow(
    standings: Array, events: Array, values: Array, calm: float, windows: Array, drift: Array, watched: Array
) -> Array:
    """Walk one kind's scores and the windows together. Returns whether each score rose to 1."""
    risen, done = np.zeros(len(values), np.bool_), 0
    for w in range(windows.shape[1] + 1):
        past_last = w == windows.shape[1]
        while done < len(values) and (past_last or events[2, done] <= windows[2, w]):
            standing, value = standings[events[1, done]], values[events[0, done]]
            risen[events[0, done]] = value >= 1 and not standing.raised
            standing.raised = value >= 1 or (standing.raised and not value < calm)  # NaN is not calm.
            standing.watched, standing.score = not np.isnan(value), 0 if np.isnan(value) else value
            done += 1
        if not past_last:
            window, standing = windows[0, w], standings[windows[1, w]]
            drift[window] = max(drift[window], standing.score)
            watched[window] |= standing.watched
    return risen
