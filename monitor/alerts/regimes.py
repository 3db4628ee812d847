"""Following each agent from one regime to the next, and deciding which moves deserve an alert."""

from typing import NamedTuple

import numpy as np

from monitor.alerts import evidence
from monitor.alerts.drift import has_drifted
from monitor.alerts.evidence import DIMENSIONS, LEAST_DEVIATION, REFERENCE, SHORTEST_REFERENCE, SPANS, Run, Steps, Trace
from monitor.arrays import Array, ranges
from monitor.state import Log, State

REMEMBERED = 6  # earlier regimes of an agent
LONGEST_ONSET = 12  # windows
SHORTEST_REGIME = 10  # windows; coming back sooner than this is part of the same event
ROUTINE_DAYS = 3
RETURN_NEARNESS = 0.35  # squared distance to the earlier regime, as a share of that to the one just left
UNDER_WAY = 0.2
DRIFT_BLOCKS = 4 * evidence.BLOCKS  # for how long a drift that keeps its heading counts as the same one

_HABITS = ["hours", "days", "entered"]
REGIME = np.dtype([("centre", "f4", (DIMENSIONS,)), *((name, "i4") for name in _HABITS)])


class Move(NamedTuple):
    """A change of regime that deserves an alert."""

    step: int
    kind: str
    score: float
    span: int  # how many windows, up to `step`, show the new behaviour
    before: int  # how many windows of the old regime precede them
    slow_onset: int | None  # when it began, if it was slow
    old: Array  # the two regimes' points
    new: Array


class Regimes:
    def __init__(self, state: State, threshold: float) -> None:
        self.tracks = state.registers("tracks", evidence.TRACK)
        self._points = state.log("points", evidence.POINT)
        self._earlier = state.log("regimes", REGIME)
        self._threshold = threshold

    def follow(self, steps: Steps, slots: Array, sizes: Array) -> tuple[Trace, list[Move]]:
        """The agent in `slots[k]` has the next `sizes[k]` steps. Moves come in the order of their steps."""
        count, end = len(steps.times), np.cumsum(sizes)
        trace = Trace(np.zeros(count, np.float32), np.zeros(count, bool), np.zeros(count, np.int64))
        shift = append(self._points, slots, sizes, steps.points.reshape(-1).view(evidence.POINT))
        remembers = self._earlier.end[slots] > self._earlier.start[slots]
        run = Run(slots, end - sizes, end, shift, remembers, np.zeros_like(end), np.zeros(len(end)))
        steps, tracks = steps._replace(fresh=steps.fresh.copy()), self.tracks.edit(slots)
        moves, agents = [], np.arange(len(slots))
        while len(agents):
            evidence.advance(agents, run, steps, self._points.rows["point"], tracks, self._threshold, trace)
            agents = agents[run.pause[agents] != evidence.FINISHED]
            moves += [move for k in agents if (move := self._decide(run, k, steps))]
        self._points.keep_last(slots, np.minimum(tracks["age"][slots], REFERENCE + SPANS[-1]))
        return trace, sorted(moves, key=lambda move: move.step)

    def _decide(self, run: Run, k: int, steps: Steps) -> Move | None:
        slot, track = run.slot[k : k + 1], self.tracks.rows[run.slot[k]]
        if run.pause[k] == evidence.FRESH:
            steps.fresh[run.next[k]] = run.remembers[k] = False
            self.tracks.clear(slot)
            self._earlier.clear(slot)
            return None
        step, score = int(run.next[k]) - 1, float(run.score[k])
        stop = step + run.shift[k] + 1
        points = self._points.rows["point"][stop - min(track["age"], REFERENCE + SPANS[-1]) : stop]
        if run.pause[k] == evidence.JUMP:
            span = _onset(points)
            if span < SPANS[0]:  # A glaring change shows at once, but where it leads takes a few windows to see.
                return None
            old, new = points[:-span].mean(axis=0), points[1 - span :].mean(axis=0)
            slow = _was_under_way(points[:-span], old, new) and track["in_anchor"] >= evidence.ANCHOR
        elif has_drifted(track["block_scores"]):
            span, old, new, slow = LONGEST_ONSET, track["anchor"].copy(), track["block"].copy(), True
        else:
            return None
        kind, onset = ("drift", int(track["calm_until"])) if slow else ("change", None)
        move = Move(step, kind, score, span, int(track["age"]) - span, onset, old, new)
        announced = self._switch(slot, move, int(steps.hours[step]))
        run.remembers[k] = self._earlier.end[slot[0]] > self._earlier.start[slot[0]]
        return announced

    def _switch(self, slot: Array, move: Move, hour: int) -> Move | None:
        """Enter the regime that `move` leads to. Returns the move as it should be announced, if it should."""
        track = self.tracks.rows[slot[0]]
        earlier = self._earlier.rows[self._earlier.start[slot[0]] : self._earlier.end[slot[0]]].copy()
        left = np.array([(move.old, *track[_HABITS])], REGIME)
        known = _nearest(earlier["centre"], move)
        if known is not None:
            regime = earlier[known]
            self._remember(slot, np.concatenate([np.delete(earlier, known), left]))
            _begin(track, move, regime["hours"], regime["days"] + (regime["entered"] != hour // 24), hour)
            expected = move.before < SHORTEST_REGIME or _is_routine(regime, hour)
            return None if expected else move._replace(kind="return")
        if move.score < 1:
            return None
        recent = len(earlier) and track["blocks"] <= DRIFT_BLOCKS
        carries_on = recent and (track["drifting"] or move.kind == "drift") and _same_heading(earlier[-1], move)
        if not carries_on:
            self._remember(slot, np.concatenate([earlier, left])[-REMEMBERED:])
        _begin(track, move, 0, 1, hour)
        track["drifting"] |= bool(carries_on)
        return None if carries_on else move

    def _remember(self, slot: Array, regimes: Array) -> None:
        self._earlier.clear(slot)
        append(self._earlier, slot, np.array([len(regimes)]), regimes)


def append(log: Log, slots: Array, sizes: Array, rows: Array) -> Array:
    """Add `sizes[k]` of `rows` to each slot. Returns, for each slot, the shift from an index in `rows` to the log."""
    log.reserve(slots, sizes)
    log.rows.view(f"V{rows.itemsize}")[ranges(log.end[slots], sizes)] = rows.view(f"V{rows.itemsize}")
    log.end[slots] += sizes
    shift: Array = log.end[slots] - np.cumsum(sizes)
    return shift


def _onset(points: Array) -> int:
    """How many of the last points show the new behaviour: the split that fits an old and a new mean best."""
    earlier = points[: max(len(points) - SPANS[-1], SHORTEST_REFERENCE)]
    old, new = earlier.mean(axis=0), points[-2:].mean(axis=0)
    last = points[::-1][: min(LONGEST_ONSET, len(points) - SHORTEST_REFERENCE)]
    gain = np.cumsum(((last - old) ** 2 - (last - new) ** 2) @ (1 / (earlier.var(axis=0) + LEAST_DEVIATION**2)))
    return 1 + int(gain.argmax())


def _was_under_way(points: Array, old: Array, new: Array) -> bool:
    """Whether the last of the points before the onset had already gone a good part of the way."""
    moved = new - old
    return bool((points[-SPANS[-1] - 1 : -1].mean(axis=0) - old) @ moved > UNDER_WAY * (moved @ moved))


def _nearest(centres: Array, move: Move) -> int | None:
    """The earlier regime that the agent has gone back to, if any."""
    apart = ((centres - move.new) ** 2).sum(axis=1)
    ways, moved = centres - move.old, move.new - move.old
    went_far_enough = ways @ moved > 0.6 * (ways**2).sum(axis=1)
    near = went_far_enough & (apart < RETURN_NEARNESS * (moved @ moved) + 1 / move.span)  # a mean of few is noisy
    return int(np.where(near, apart, np.inf).argmin()) if near.any() else None


def _is_routine(regime: np.void, hour: int) -> bool:
    """Already entered today, or entered on a few days and seen before within an hour of this time of day."""
    usual_hour = any(regime["hours"] >> (hour + step) % 24 & 1 for step in (-1, 0, 1))
    return bool(regime["entered"] == hour // 24 or (regime["days"] >= ROUTINE_DAYS - 1 and usual_hour))


def _same_heading(origin: np.void, move: Move) -> bool:
    so_far, further = move.old - origin["centre"], move.new - move.old
    return bool(so_far @ further > 0.1 * np.linalg.norm(so_far) * np.linalg.norm(further))


def _begin(track: np.void, move: Move, hours: int, days: int, hour: int) -> None:
    # The first window of a sudden change is part old and part new, so it is left out of the new norm.
    track["age"], track["drifting"] = move.span - 1, move.kind == "drift"
    track["hours"], track["days"], track["entered"] = hours | 1 << hour % 24, days, hour // 24
    for name in ("anchor", "block", "block_scores", "in_anchor", "in_block", "blocks"):
        track[name] = 0
