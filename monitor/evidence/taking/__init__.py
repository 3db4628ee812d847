"""Evidence from an agent's aggressive orders: its windows are points, and a change is a move to another regime."""

import numpy as np

from monitor.arrays import Array, runs
from monitor.evidence.activity import Activity
from monitor.evidence.protocol import Change, Context, Scores
from monitor.evidence.taking.explanation import Explainer
from monitor.evidence.taking.facts import FACTS, facts_of, typical
from monitor.evidence.taking.regimes import Move, Regimes, local_hours
from monitor.evidence.taking.scores import Steps


class Taking:
    name = "taking"

    def __init__(self, context: Context) -> None:
        self._calibration, self._time_zone = context.calibration, context.config.time_zone
        self._rules = context.calibration.rules
        self._regimes = Regimes(context, self._rules, self._calibration.threshold(context.config.alerts.budget))
        self._facts, self._anchors = context.log("facts", FACTS), context.registers("anchor_facts", FACTS)
        self._explainer = Explainer(context)

    def observe(self, activity: Activity) -> Scores:
        """Windows that overlap a judged one bring no new evidence, and are left out."""
        windows = activity.windows.take(np.flatnonzero(activity.windows["judged"]))
        changes: dict[int, Change] = {}
        values = np.zeros(0, np.float32)
        if len(windows):
            times, fresh = np.ascontiguousarray(windows["time"]), windows["fresh"]
            steps = Steps(self._calibration.points(windows), times, local_hours(times, self._time_zone), fresh)
            trace, moves = self._regimes.follow(steps, *runs(windows["slot"]))
            values, changes = np.where(trace.watched, trace.drift, np.nan), self._explain(windows, trace.age, moves)
        # A score over 1 is no alert if it is a routine, and a return needs less, so the regimes decide.
        return Scores(windows, values, changes.__getitem__, np.array(list(changes), np.int64))

    def _explain(self, windows: Array, ages: Array, moves: list[Move]) -> dict[int, Change]:
        """Keep the windows' facts, and explain each move from them. `ages` count the windows in each one's regime."""
        slots, kept = windows["slot"], 2 * self._rules.longest_onset
        distinct, sizes = runs(slots)
        stops = np.repeat(self._facts.append(distinct, sizes, facts_of(windows)), sizes) + np.arange(len(slots)) + 1
        anchored: dict[int, Move | None] = dict.fromkeys(np.flatnonzero(ages == self._rules.anchor).tolist())
        changes = {}
        for step, move in sorted((anchored | {move.step: move for move in moves}).items()):
            slot, own = slots[step : step + 1], self._facts.rows[stops[step] - min(ages[step], kept) : stops[step]]
            if move:
                changes[step] = self._explainer.change(slot, move, own, self._anchors.rows[slot[0]])
            else:
                self._anchors.edit(slot)[slot] = typical(own)
        self._facts.keep_last(distinct, kept)
        return changes
