"""Following each agent from one regime to the next, and deciding which moves deserve an alert."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import SECOND, TIME
from monitor.evidence.calibration import POINT_SIZE
from monitor.evidence.protocol import Context
from monitor.evidence.rules import Rules
from monitor.evidence.taking import scores
from monitor.evidence.taking.drift import has_drifted
from monitor.evidence.taking.scores import Run, Steps, Trace
from monitor.state import State

_HABITS = ["hours", "days", "entered"]
REGIME = np.dtype([("centre", "f4", (POINT_SIZE,)), *((name, "i4") for name in _HABITS)])


class Move(NamedTuple):
    """A change of regime that deserves an alert."""

    step: int
    kind: Literal["change", "drift", "return"]
    score: float
    span: int  # how many windows, up to `step`, show the new behaviour
    before: int  # how many windows of the old regime precede them
    slow_onset: int | None  # when it began, if it was slow
    old: Array  # the two regimes' points
    new: Array


class Regimes:
    def __init__(self, tables: Context | State, rules: Rules, threshold: float) -> None:
        self.tracks = tables.registers("tracks", scores.track_dtype(rules.blocks))
        self._points = tables.log("points", scores.POINT)
        self._earlier = tables.log("regimes", REGIME)
        self._rules, self._record, self._threshold = rules, rules.as_record(), threshold

    def follow(self, steps: Steps, slots: Array, sizes: Array) -> tuple[Trace, list[Move]]:
        """The agent in `slots[k]` has the next `sizes[k]` steps. Moves come in the order of their steps."""
        count, end = len(steps.times), np.cumsum(sizes)
        trace = Trace(np.zeros(count, np.float32), np.zeros(count, bool), np.zeros(count, np.int64))
        shift = self._points.append(slots, sizes, steps.points.reshape(-1).view(scores.POINT))
        run = Run(slots, end - sizes, end, shift, np.zeros_like(end), np.zeros(len(end)))
        steps, tracks = steps._replace(fresh=steps.fresh.copy()), self.tracks.edit(slots)
        moves, agents = [], np.arange(len(slots))
        while len(agents):
            scores.advance(agents, run, steps, self._points.rows["point"], tracks, self._record, self._threshold, trace)
            agents = agents[run.pause[agents] != scores.FINISHED]
            moves += [move for k in agents if (move := self._decide(run, k, steps))]
        self._points.keep_last(slots, tracks["kept"][slots])
        return trace, sorted(moves, key=lambda move: move.step)

    def _decide(self, run: Run, k: int, steps: Steps) -> Move | None:
        slot, track = run.slot[k : k + 1], self.tracks.rows[run.slot[k]]
        if run.pause[k] == scores.FRESH:
            steps.fresh[run.next[k]] = False
            self.tracks.clear(slot)
            self._earlier.clear(slot)
            return None
        step, earlier = int(run.next[k]) - 1, self._earlier.of(slot[0])
        if run.pause[k] == scores.AWAY and not len(earlier):
            return None
        if run.pause[k] == scores.SLIDE:
            move = _slow_move(track, step, float(run.score[k]), self._rules)
        else:
            stop = step + run.shift[k] + 1
            points = self._points.rows["point"][stop - min(track["age"], track["kept"]) : stop]
            move = _sudden_move(track, step, float(run.score[k]), points, self._rules)
        if move is None:
            return None
        known, hour = _nearest(earlier["centre"], move, self._rules), int(steps.hours[step])
        if known is not None:
            return self._go_back(slot, move, hour, earlier.copy(), known)
        return None if run.pause[k] == scores.AWAY else self._move_on(slot, move, hour, earlier)

    def _go_back(self, slot: Array, move: Move, hour: int, earlier: Array, known: int) -> Move | None:
        """Enter an earlier regime again. That is a return, unless it was to be expected."""
        track, regime = self.tracks.rows[slot[0]], earlier[known]
        self._remember(slot, np.delete(earlier, known), move)
        _begin(track, move, regime["hours"], regime["days"] + (regime["entered"] != hour // 24), hour)
        expected = move.before < self._rules.settling or _is_routine(regime, hour, self._rules)
        return None if expected else move._replace(kind="return")

    def _move_on(self, slot: Array, move: Move, hour: int, earlier: Array) -> Move | None:
        """Enter a new regime. That is an alert, unless it only carries the last move further."""
        track = self.tracks.rows[slot[0]]
        if len(earlier) and _carries_on(track, earlier[-1]["centre"], move, self._rules):
            _begin(track, move._replace(kind="drift") if track["drifting"] else move, 0, 1, hour)
            return None
        self._remember(slot, earlier, move)
        _begin(track, move, 0, 1, hour)
        return move

    def _remember(self, slot: Array, earlier: Array, move: Move) -> None:
        """Keep these regimes, and the one that the agent is leaving."""
        left = np.array([(move.old, *self.tracks.rows[slot[0]][_HABITS])], REGIME)
        regimes = np.concatenate([earlier, left])[-self._rules.remembered :]
        self._earlier.clear(slot)
        self._earlier.append(slot, np.array([len(regimes)]), regimes)


def local_hours(times: Array, time_zone: str) -> Array:
    """Hours since 1970 on the market's clock, from ns."""
    local = pl.Series(times).cast(TIME).dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    hours: Array = local.to_physical().to_numpy() // (3600 * SECOND)
    return hours


def _sudden_move(track: np.void, step: int, score: float, points: Array, rules: Rules) -> Move | None:
    span = _onset(points, rules)
    if span < rules.short_span:  # A glaring change shows at once, but where it leads takes a few windows to see.
        return None
    old, new = points[:-span].mean(axis=0), points[1 - span :].mean(axis=0)
    move = Move(step, "change", score, span, int(track["age"]) - span, None, old, new)
    if track["in_anchor"] >= rules.anchor and _was_under_way(points[:-span], old, new, rules):
        return move._replace(kind="drift", slow_onset=int(track["calm_until"]))
    return move


def _slow_move(track: np.void, step: int, score: float, rules: Rules) -> Move | None:
    if not has_drifted(track["block_scores"], rules):
        return None
    before, onset = int(track["age"]) - rules.longest_onset, int(track["calm_until"])
    return Move(step, "drift", score, rules.longest_onset, before, onset, track["anchor"].copy(), track["block"].copy())


def _onset(points: Array, rules: Rules) -> int:
    """How many of the last points show the new behaviour: the split that fits an old and a new mean best."""
    earlier = points[: max(len(points) - rules.long_span, rules.shortest_reference)]
    old, new = earlier.mean(axis=0), points[-2:].mean(axis=0)
    last = points[::-1][: min(rules.longest_onset, len(points) - rules.shortest_reference)]
    gain = np.cumsum(((last - old) ** 2 - (last - new) ** 2) @ (1 / (earlier.var(axis=0) + rules.least_deviation**2)))
    return 1 + int(gain.argmax())


def _was_under_way(points: Array, old: Array, new: Array, rules: Rules) -> bool:
    """Whether the last of the points before the onset had already gone a good part of the way."""
    moved = new - old
    return bool((points[-rules.long_span - 1 : -1].mean(axis=0) - old) @ moved > rules.under_way * (moved @ moved))


def _nearest(centres: Array, move: Move, rules: Rules) -> int | None:
    """The earlier regime that the agent has gone back to, if any."""
    apart = ((centres - move.new) ** 2).sum(axis=1)
    ways, moved = centres - move.old, move.new - move.old
    went_far_enough = ways @ moved > rules.return_progress * (ways**2).sum(axis=1)
    # The last term allows for the noise in a mean of few windows.
    near = went_far_enough & (apart < rules.return_nearness * (moved @ moved) + 1 / move.span)
    return int(np.where(near, apart, np.inf).argmin()) if near.any() else None


def _is_routine(regime: np.void, hour: int, rules: Rules) -> bool:
    """Already entered today, or entered on a few days and seen before within an hour of this time of day."""
    usual_hour = any(regime["hours"] >> (hour + step) % 24 & 1 for step in (-1, 0, 1))
    return bool(regime["entered"] == hour // 24 or (regime["days"] >= rules.routine_days - 1 and usual_hour))


def _carries_on(track: np.void, origin: Array, move: Move, rules: Rules) -> bool:
    """Whether this move is a further leg of the one that took the agent away from `origin`.

    An encoder maps a steady slide of behaviour to a curve, so a late leg can have any heading. But it is short against
    the way so far, while a third behaviour lies about as far from the second as that does from the first.
    """
    so_far, further = move.old - origin, move.new - move.old
    gone, leg = np.linalg.norm(so_far), np.linalg.norm(further)
    onward, bend = bool(so_far @ further > rules.onward * gone * leg), bool(leg < rules.longest_bend * gone)
    if move.before < rules.settling:
        return bend or (onward and bool(leg < rules.longest_leg * gone))
    slow, blocks = move.kind == "drift", int(track["blocks"])
    if bend and track["drifting"] and blocks <= (rules.slow_bend_blocks if slow else rules.sudden_bend_blocks):
        return True
    limit = rules.slow_onward_blocks if slow else rules.sudden_onward_blocks
    return onward and bool(track["drifting"] or slow) and blocks <= limit


def _begin(track: np.void, move: Move, hours: int, days: int, hour: int) -> None:
    # The first window of a sudden change is part old and part new, so it is left out of the new norm.
    track["age"], track["drifting"] = move.span - 1, move.kind == "drift"
    track["hours"], track["days"], track["entered"] = hours | 1 << hour % 24, days, hour // 24
    for name in ("anchor", "block", "block_scores", "in_anchor", "in_block", "blocks"):
        track[name] = 0
