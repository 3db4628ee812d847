"""What the built-in kinds of evidence share: an agent's blocks are scored against those of its present regime."""

from typing import Any

import numpy as np

from monitor.arrays import Array, runs
from monitor.evidence.activity import Activity
from monitor.evidence.comparison import LONGEST_SPAN, SPANS
from monitor.evidence.desk import MEASURE_UNIT, UNIT, Desk, as_kept, kept_type
from monitor.evidence.protocol import KINDS, Change, Context, Finding, Scores
from monitor.evidence.rules import Rules
from monitor.evidence.scan import ANCHOR, DONE, IDLE, TRACK, VERDICT, Regimes, Setting, Task, scan
from monitor.settings.base import nanoseconds
from monitor.state import Log

REMEMBERED = 6  # former regimes of an agent


class Habit:
    """A subclass says what its blocks are. It scores nothing under a model that has no judge of its name."""

    name: str
    in_distances: tuple[bool, ...]
    """For each measure of a block, whether it counts when regimes are told apart."""
    instruments = 1
    """How many of a block's instruments are followed."""

    def __init__(self, context: Context) -> None:
        self._context, self._judge = context, context.calibration.judges.get(self.name)
        self._rules = self.rules(context.calibration.rules)
        if self._judge is None:
            return
        self._dimensions, measures = self.dimensions(), len(self.in_distances)
        plain = np.array(self.in_distances) * self._rules.plain_weight / MEASURE_UNIT
        weights = np.append(np.full(self._dimensions, 1 / UNIT), plain)
        self._setting = Setting(
            self._judge, self._rules, weights, context.threshold, nanoseconds(context.config.windows.idle_limit)
        )
        place = [("centre", "f4", (len(weights),)), ("hours", "f4")]
        self._kept = context.log("blocks", kept_type(self._dimensions, measures, self.instruments))
        self._tracks, self._former = context.registers("track", TRACK), context.log("former", place)
        self._anchors = context.log("anchor", place)

    @staticmethod
    def rules(usual: Rules) -> Rules:
        """Those that this kind follows."""
        return usual

    def dimensions(self) -> int:
        """Of a block's embedding."""
        raise NotImplementedError

    def blocks(self, activity: Activity) -> Array:
        """The new ones, each agent's together and in order, with the fields of `behavior.blocks.block_type`."""
        raise NotImplementedError

    def observe(self, activity: Activity) -> Scores:
        blocks = self.blocks(activity) if self._judge else activity.windows[:0]
        verdicts = np.zeros(len(blocks), VERDICT)
        if len(blocks):
            self._score(blocks, verdicts)

        def explain(index: int) -> Change:
            _, distance, onset, since, kind = verdicts[index].item()
            assert self._context.explainer
            return self._context.explainer.change(
                blocks[index], Finding(self.name, KINDS[kind], since, onset, distance)
            )

        return Scores(blocks, verdicts["evidence"] / self._context.threshold, explain, pooled=True)

    def _score(self, blocks: Array, verdicts: Array) -> None:
        kept, (slots, sizes) = self._kept, runs(blocks["slot"])
        shifts = kept.append(slots, sizes, as_kept(blocks, self._context.config.time_zone))
        task = Task(slots, kept.start[slots], kept.end[slots] - sizes, kept.end[slots], shifts, np.zeros_like(slots))
        while len(task.slots):
            desk = Desk.for_blocks(kept.rows, self._rules.history + sizes.max(), self._dimensions)
            regimes = _as_regimes(self._former), _as_regimes(self._anchors)
            scan(task, self._setting, self._tracks.edit(slots), regimes, desk, verdicts)
            for agent in np.flatnonzero(task.stops != DONE):
                slot, at, stop = task.slots[agent], task.at[agent], task.stops[agent]
                if stop == IDLE:
                    self._forget(slot, at)
                elif stop != ANCHOR:
                    self._settle(slot, at)
                if self._tracks.rows["blocks"][slot] == self._rules.anchor:
                    self._anchor(slot, at, blocks[at - 1 - task.shifts[agent]])
                task.begins[agent] = kept.start[slot]
            task = Task(*(column[task.at < task.ends] for column in task))
        kept.keep_last(slots, self._rules.history)

    def _forget(self, slot: int, at: int) -> None:
        self._kept.start[slot] = at
        for table in (self._tracks, self._former, self._anchors):
            table.clear(np.array([slot]))

    def _anchor(self, slot: int, end: int, block: np.void) -> None:
        """The regime has lasted long enough to be measured from."""
        _push(self._anchors, slot, (self._centre(end - self._rules.anchor, end), 0), 1)
        if self._context.explainer:
            self._context.explainer.remember(self.name, block, int(self._kept.rows["start"][end - LONGEST_SPAN]))

    def _settle(self, slot: int, end: int) -> None:
        """A change was found some blocks ago. Unless it was a burst, what came before it is a former regime."""
        track, rules = self._tracks.rows[slot], self._rules
        found, first = end - track["found"] + 2, max(self._kept.start[slot], end - rules.history)
        onset, track["found"] = found - track["span"], 0
        old, new, latest = self._centre(first, onset), self._centre(onset, found), self._centre(end - SPANS[2], end)
        if _apart(latest, old) < _apart(latest, new) and not track["drift"]:
            track["rest"] = max(track["rest"], track["blocks"] + 2 * rules.anchor)  # Nor is the burst a drift.
            return
        new, former = self._centre(onset, end), self._former.of(slot).copy()
        distances = np.append(_apart(former["centre"], new), rules.nearness * _apart(old, new))
        known = np.arange(len(former)) == distances.argmin()
        self._former.clear(np.array([slot]))
        for regime in (*former[~known], (old, track["hours"])):
            _push(self._former, slot, regime, REMEMBERED)
        track["hours"] = int(former["hours"][known].sum()) | 1 << int(self._kept.rows["hour"][onset])
        moving = max(track["blocks"] - max(track["near"], rules.anchor), 0)
        track["blocks"], track["rest"], track["near"], track["next_look"] = end - onset, rules.rest * moving, 0, 0
        self._kept.start[slot] = onset

    def _centre(self, start: int, end: int) -> Array:
        weights = self._setting.weights
        centre: Array = self._kept.rows["point"][start:end, : len(weights)].mean(axis=0) * weights
        return centre


def _as_regimes(log: Log) -> Regimes:
    return Regimes(log.rows.view(np.float32).reshape(-1, log.rows.itemsize // 4), log.start, log.end)


def _push(log: Log, slot: int, row: Any, most: int) -> None:
    slots = np.array([slot])
    log.append(slots, np.ones(1, np.int64), np.array([row], log.rows.dtype))
    log.keep_last(slots, most)


def _apart(one: Array, other: Array) -> Any:
    return ((one - other) ** 2).sum(axis=-1)
