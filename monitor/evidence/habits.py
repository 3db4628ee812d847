"""What the built-in kinds of evidence share: an agent's blocks are scored against those of its present regime."""

from typing import Any

import numpy as np

from monitor.arrays import Array, joined, runs
from monitor.evidence.activity import Activity
from monitor.evidence.comparison import LONGEST_SPAN, SPANS
from monitor.evidence.desk import KEPT, Desk, as_kept, kept_type, lanes_of, pause_code
from monitor.evidence.protocol import KINDS, Change, Context, Finding, Scores
from monitor.evidence.scan import DONE, IDLE, SETTLE, TRACK, VERDICT, Agents, Regimes, Setting, Task, scan
from monitor.settings.base import nanoseconds
from monitor.state import Log

REMEMBERED = 8  # behaviours of an agent


class Habit:
    """A subclass says what its blocks are. It scores nothing under a model that has no judge of its name."""

    name: str
    in_distances: tuple[bool, ...]
    """For each measure of a block, whether it counts when regimes are told apart."""
    lead = 2
    """As in `Setting`."""
    instruments = 1
    """How many of a block's instruments are followed."""

    def __init__(self, context: Context) -> None:
        self._context, self._judge = context, context.calibration.judges.get(self.name)
        self._rules = context.calibration.rules
        if self._judge is None:
            return
        self._dimensions, measures = self.dimensions(), len(self.in_distances)
        weights = np.append(np.ones(self._dimensions), np.array(self.in_distances) * self._rules.plain_weight**2)
        idle, known = nanoseconds(context.config.windows.idle_limit), pause_code(context.calibration.longest_pause)
        self._setting = Setting(
            self._judge, self._rules, weights, context.threshold, idle, np.log2(1.5 + known), self.lead
        )
        place = [("centre", "f4", (len(weights),)), ("hours", "f4")]
        self._kept = context.log("blocks", kept_type(self._dimensions, measures, self.instruments))
        self._pasts = context.log("past", [("sums", "f8", (lanes_of(self._dimensions, measures),))])
        self._tracks, self._former = context.registers("track", TRACK), context.log("former", place)
        self._anchors = context.log("anchor", place)

    def dimensions(self) -> int:
        """Of a block's embedding."""
        raise NotImplementedError

    def blocks(self, activity: Activity) -> Array:
        """The new ones, each agent's together and in order, with the fields of `behavior.blocks.block_type`."""
        raise NotImplementedError

    def observe(self, activity: Activity) -> Scores:
        blocks = self.blocks(activity) if self._judge else activity.windows[:0]
        verdicts = self.verdicts(blocks)

        def explain(index: int) -> Change:
            distance, onset, since, kind = verdicts[["distance", "onset", "since", "kind"]][index].item()
            assert self._context.explainer
            return self._context.explainer.change(
                blocks[index], Finding(self.name, KINDS[kind], since, onset, distance)
            )

        return Scores(blocks, verdicts["evidence"] / self._context.threshold, explain, began=verdicts["began"])

    def verdicts(self, blocks: Array) -> Array:
        """Take in some new blocks, and give a VERDICT on each."""
        verdicts = np.zeros(len(blocks), VERDICT)
        if not len(blocks):
            return verdicts
        kept, (slots, sizes) = self._kept, runs(blocks["slot"])
        shifts = kept.append(slots, sizes, as_kept(blocks, self._context.config.time_zone))
        task = Task(slots, kept.start[slots], kept.end[slots] - sizes, kept.end[slots], shifts, np.zeros_like(slots))
        tracks = self._tracks.edit(slots)
        while len(task.slots):
            self._scan(task, tracks, verdicts)
            for agent in np.flatnonzero(task.stops != DONE):
                slot, at, stop = task.slots[agent], task.at[agent], task.stops[agent]
                if stop == IDLE:
                    self._forget(slot, at)
                elif stop == SETTLE:
                    self._settle(slot, at)
                if tracks["blocks"][slot] == self._rules.anchor:
                    self._anchor(slot, at, blocks[at - 1 - task.shifts[agent]])
                task.begins[agent] = kept.start[slot]
            task = Task(*(column[task.at < task.ends] for column in task))
        kept.keep_last(slots, KEPT)
        return verdicts

    def _scan(self, task: Task, tracks: Array, verdicts: Array) -> None:
        """Only an agent with more blocks than are kept has a past, so that a quiet one needs no room for it."""
        is_old = task.ends - task.begins > KEPT
        rows = self._pasts.only_row(task.slots[is_old])
        stored = self._pasts.rows["sums"]
        pasts = np.zeros((len(is_old), stored.shape[1]))
        pasts[is_old] = stored[rows]
        agents = Agents(tracks, pasts, _as_regimes(self._former), _as_regimes(self._anchors))
        scan(task, self._setting, agents, Desk.for_blocks(self._kept.rows, self._dimensions), verdicts)
        stored[rows] = pasts[is_old]

    def _forget(self, slot: int, at: int) -> None:
        self._kept.start[slot] = at
        for table in (self._tracks, self._pasts, self._former, self._anchors):
            table.clear(np.array([slot]))

    def _anchor(self, slot: int, end: int, block: np.void) -> None:
        """The regime has lasted long enough to be measured from."""
        self._anchors.push(slot, (self._centre_until(slot, end, end), 0), 1)
        self._tracks.rows["anchored"][slot] = self._kept.rows["start"][end - 1]
        if self._context.explainer:
            self._context.explainer.remember(self.name, block, int(self._kept.rows["start"][end - LONGEST_SPAN]))

    def _settle(self, slot: int, end: int) -> None:
        """A change was found some blocks ago. If it has lasted, it begins a new regime."""
        track, rules, hours = self._tracks.rows[slot], self._rules, self._kept.rows["hour"]
        found = end - rules.settle
        onset, track["found"] = found - track["span"], 0
        old, new = self._centre_until(slot, onset, end), self._centre(onset, found)
        latest = self._centre(end - SPANS[2], end)
        lasted = track["drift"] or self._apart(latest, new) < self._apart(latest, old)
        if lasted:
            new = self._centre(found - 1, end)
        if self._apart(old, new) > rules.drift_distance / 4:
            if track["hours"] or lasted:
                self._remember(slot, old, int(track["hours"]))
            self._remember(slot, new, int(np.bitwise_or.reduce(1 << hours[onset:end].astype(int))))
            track["hours"] = 0
        if lasted:
            moving = max(track["blocks"] - max(track["near"], rules.anchor), 0)
            # The span may have begun with some old blocks, so the regime is known from its end.
            self._kept.start[slot], track["blocks"] = found - 1, end - found + 1
            self._pasts.clear(np.array([slot]))
            track["rest"], track["near"], track["calm"] = max(rules.rest * moving, 2 * rules.anchor), 0, False

    def _remember(self, slot: int, centre: Array, hours: int) -> None:
        """It takes the place of any behaviour that is about the same, and gains the hours at which that began."""
        known = self._former.of(slot)
        same = self._apart(known["centre"], centre) < self._rules.drift_distance / 4
        hours |= int(np.bitwise_or.reduce(known["hours"][same].astype(int)))
        known = joined([known.compress(~same), np.array([(centre, hours)], known.dtype)])[-REMEMBERED:]
        self._former.clear(slots := np.array([slot]))
        self._former.append(slots, np.array([len(known)]), known)

    def _centre(self, start: int, end: int) -> Array:
        """The mean embedding and measures of the blocks at these positions."""
        centre: Array = self._kept.rows["point"][start:end, : len(self._setting.weights)].mean(axis=0, dtype=float)
        return centre

    def _centre_until(self, slot: int, until: int, end: int) -> Array:
        """That of the regime's blocks before `until`, when the scan has reached `end`."""
        past, first = self._pasts.of(slot)["sums"].sum(axis=0), max(self._kept.start[slot], end - KEPT)
        kept = self._centre(first, until) * (until - first)
        centre: Array = (past[: len(kept)] + kept) / (past[-1] + until - first)
        return centre

    def _apart(self, one: Array, other: Array) -> Any:
        return (one - other) ** 2 @ self._setting.weights


def _as_regimes(log: Log) -> Regimes:
    return Regimes(log.rows.view(np.float32).reshape(-1, log.rows.itemsize // 4), log.start, log.end)
