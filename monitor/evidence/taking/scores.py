"""How far an agent has moved: the loop over its windows, which pauses wherever a decision is due.

A window is a point: its embedding, projected so that a typical agent's windows lie at a squared distance of 1 from
their mean, and then three plain measures. Scores are in units of the alert threshold.
"""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined

LEARNED, POINT_SIZE = 12, 15  # coordinates from the embedding, and in all
REFERENCE = 64  # the latest windows are compared with up to this many before them
SHORTEST_REFERENCE = 4
# How many latest windows are tested together, and the weight of that test. Few can only show a glaring change.
SPANS = (3, 5)
SPAN_WEIGHTS = (0.62, 1.0)
WARM_UP = SHORTEST_REFERENCE + SPANS[0]
SETTLING = 10  # windows of a new regime, within which a further move or a return is part of the same event
PLAIN_WEIGHT = 0.5
LEAST_DEVIATION = 0.05  # of a plain coordinate: about 18% in frequency or size
ORDINARY_SCATTER = 1.5  # an agent that is noisier than this must move further
CAUTION = 6.0  # a score against n reference windows is divided by 1 + CAUTION / n
# A busy agent has more chances a day to look odd, so its threshold is (1 + pace / USUAL_PACE) ** PACE_POWER higher.
USUAL_PACE, FASTEST_PACE, PACE_POWER = 20.0, 5000.0, 0.1  # paces in windows a day
RETURN_SCORE = 0.9  # going back to a known regime needs less evidence than a new one does

ANCHOR = 16  # drift is measured from the mean of a regime's first windows: this many, or a day's worth
BLOCK, BLOCKS = 8, 12  # drift is scored once a block: this many windows, or a quarter of a day's worth
DRIFT_WEIGHT = 0.8  # a slow move must be a little longer than a sudden one
CALM_SCORE = 0.5

POINT = np.dtype([("point", "f4", (POINT_SIZE,))])
TRACK = np.dtype(
    [
        ("calm_until", "i8"),  # the end of the last block that was still near the anchor
        ("age", "i8"),  # windows in the current regime
        ("anchor", "f4", (POINT_SIZE,)),
        ("block", "f4", (POINT_SIZE,)),  # mean of the block so far
        ("block_scores", "f4", (BLOCKS,)),  # oldest first
        ("kept", "i4"),  # points in the log
        ("in_anchor", "i4"),
        ("in_block", "i4"),
        ("blocks", "i4"),
        ("pace", "f4"),  # windows on a usual day of trading
        ("today", "i4"),
        ("day", "i4"),
        ("hours", "i4"),  # a bit for each hour of the day in which the regime has been seen
        ("days", "i4"),  # on how many days it was entered
        ("entered", "i4"),  # the last of those days
        ("drift", "f4"),
        ("drifting", "?"),  # the regime began with a drift
    ],
    align=True,
)
# Why the loop paused: no more windows; a fresh start; new behaviour; a possible return; a possible drift.
FINISHED, FRESH, JUMP, AWAY, SLIDE = range(5)


class Steps(NamedTuple):
    """A value a window, with each agent's windows together and in order."""

    points: Array  # (windows, POINT_SIZE) float32
    times: Array  # of the last order
    hours: Array  # of the last order, counted from 1970 on the market's clock
    fresh: Array


class Trace(NamedTuple):
    """Where the agent stood after each window."""

    drift: Array
    watched: Array
    age: Array


class Run(NamedTuple):
    """A value an agent, for its windows in this batch."""

    slot: Array
    next: Array  # the step that it has reached
    end: Array
    shift: Array  # from a step to its position in the log of points
    pause: Array  # why it stopped, and with what score
    score: Array


@compiled
def advance(agents: Array, run: Run, steps: Steps, points: Array, tracks: Array, threshold: float, out: Trace) -> None:
    """Take each of these agents to the end of its run, or to its next pause."""
    for k in agents:
        track = tracks[run.slot[k]]
        run.pause[k] = FINISHED
        while run.next[k] < run.end[k] and run.pause[k] == FINISHED:
            step = run.next[k]
            if steps.fresh[step]:
                run.pause[k] = FRESH
                break
            _count(track, steps.hours[step])
            stop = step + run.shift[k] + 1
            run.pause[k], run.score[k] = _judge(track, points[stop - track.kept : stop], steps.times[step], threshold)
            out.drift[step], out.watched[step], out.age[step] = track.drift, track.kept >= WARM_UP, track.age
            run.next[k] += 1


@compiled
def _judge(track: Any, points: Array, time: int, threshold: float) -> tuple[int, float]:
    """Score the last of the agent's points. Returns the decision that is due, if any, with its score."""
    pace = min(max(track.pace, track.today), FASTEST_PACE)
    unit = threshold * (1 + pace / USUAL_PACE) ** PACE_POWER
    # Any move is judged within the regime. To be new, it must also be unlike what the agent did lately in others.
    away = jump_score(points[-min(track.age, track.kept) :])
    jump = away if track.age >= track.kept else min(away, jump_score(points)) if track.age >= SETTLING else 0.0
    jump, away = jump / unit / _caution(track.kept), away / unit / _caution(min(track.age, track.kept))
    scored, slide = _slide(track, points, time, pace, unit), float(track.block_scores[-1])
    track.drift = max(jump, slide)
    if jump >= 1:
        return JUMP, jump
    if scored and slide >= 1:
        return SLIDE, slide
    return AWAY if away >= RETURN_SCORE else FINISHED, away


@inlined
def _caution(windows: int) -> float:
    """The less is known of an agent, the further it must move."""
    return 1 + CAUTION / max(windows - SPANS[-1], SHORTEST_REFERENCE)


@compiled
def jump_score(points: Array) -> float:
    """The evidence that the last few of these points come from another behaviour than those before them."""
    if len(points) < WARM_UP:
        return 0.0
    best, means, columns = 0.0, np.empty((3, POINT_SIZE), np.float32), _columns(points)
    steps, to_latest = _steps(columns), _to_latest(columns)
    for k, span in enumerate(SPANS):
        count = len(points) - span
        if count >= SHORTEST_REFERENCE:
            novelty = np.inf
            for latest in range(span):
                novelty = min(novelty, _to_neighbours(to_latest[latest, :count]))
            score = _pattern_score(points[:count], points[count:], novelty, means) / _noisiness(steps[: count - 1])
            if span == SPANS[-1]:
                score = max(score, PLAIN_WEIGHT * _plain_score(points[:count], points[count:], means[0]))
            best = max(best, SPAN_WEIGHTS[k] * score)
    return best


@inlined
def _pattern_score(reference: Array, latest: Array, novelty: float, means: Array) -> float:
    """The geometric mean of three distances, so all must be large. Leaves the reference's mean in `means[0]`.

    From the latest mean to the reference's: it is not the agent's norm. From it to the mean just before: it came
    suddenly. The `novelty`, from the most familiar of the latest points to its neighbours: it has lasted, and is no
    known habit.
    """
    usual, recent, now = means[0], means[1], means[2]
    _mean(reference, usual)
    _mean(reference[max(len(reference) - SPANS[-1], 0) :], recent)
    _mean(latest, now)
    mean = (_apart(now, usual) * _apart(now, recent) * novelty) ** (1 / 6)
    return float(min(mean, 1.5 * np.sqrt(novelty)))  # No distance makes a known habit new.


@inlined
def _plain_score(reference: Array, latest: Array, usual: Array) -> float:
    """By how many of the agent's own deviations every latest point is off, to one side, in any plain measure.

    An encoder learns to recognise an agent whatever its sizes or side, so alone it can miss a runaway algorithm.
    """
    best = 0.0
    for d in range(LEARNED, POINT_SIZE):
        deviation, above, below = 0.0, np.inf, np.inf
        for i in range(len(reference)):
            deviation += abs(reference[i, d] - usual[d])
        deviation *= 1.25 / len(reference)  # as a normal's standard deviation
        for i in range(len(latest)):
            above, below = min(above, latest[i, d] - usual[d]), min(below, usual[d] - latest[i, d])
        best = max(best, max(above, below) / np.hypot(deviation, LEAST_DEVIATION))
    return best


@inlined
def _count(track: Any, hour: int) -> None:
    if hour // 24 != track.day:
        track.pace = 0.7 * track.pace + 0.3 * track.today if track.pace else track.today
        track.day, track.today = hour // 24, 0
    track.today += 1
    track.age += 1
    track.kept = min(track.kept + 1, REFERENCE + SPANS[-1])
    track.hours |= 1 << hour % 24
    if not track.days:
        track.days, track.entered = 1, track.day


@compiled
def _slide(track: Any, points: Array, time: int, pace: float, unit: float) -> bool:
    """Add the last point to the anchor or, after that, to a block. True if a block was finished and scored."""
    anchoring = track.in_block + track.blocks == 0 and track.in_anchor < max(ANCHOR, pace)
    if anchoring:
        track.in_anchor, track.calm_until = track.in_anchor + 1, time
    else:
        track.in_block += 1
    mean, count = (track.anchor, track.in_anchor) if anchoring else (track.block, track.in_block)
    for d in range(POINT_SIZE):
        mean[d] += (points[-1, d] - mean[d]) / count
    if track.in_block < max(BLOCK, pace / 4):
        return False
    score = DRIFT_WEIGHT * np.sqrt(_apart(track.block, track.anchor)) / _noisiness(_steps(_columns(points))) / unit
    for i in range(BLOCKS - 1):
        track.block_scores[i] = track.block_scores[i + 1]
    track.block_scores[-1], track.in_block, track.blocks = score, 0, track.blocks + 1
    if score < CALM_SCORE:
        track.calm_until = time
    return True


@inlined
def _apart(a: Array, b: Array) -> float:
    """Squared distance."""
    total = np.float32(0)
    for d in range(POINT_SIZE):
        total += (a[d] - b[d]) * (a[d] - b[d])
    return float(total)


@inlined
def _mean(points: Array, mean: Array) -> None:
    for d in range(POINT_SIZE):
        total = np.float32(0)
        for i in range(len(points)):
            total += points[i, d]
        mean[d] = total / len(points)


@compiled
def _columns(points: Array) -> Array:
    """(POINT_SIZE, points), in which distances are found many at once."""
    columns = np.empty((POINT_SIZE, len(points)), np.float32)
    for d in range(POINT_SIZE):
        for i in range(len(points)):
            columns[d, i] = points[i, d]
    return columns


@compiled
def _steps(columns: Array) -> Array:
    """Squared distances from each point to the next."""
    steps = np.zeros(columns.shape[1] - 1, np.float32)
    for d in range(POINT_SIZE):
        for i in range(len(steps)):
            steps[i] += (columns[d, i + 1] - columns[d, i]) * (columns[d, i + 1] - columns[d, i])
    return steps


@compiled
def _to_latest(columns: Array) -> Array:
    """(SPANS[-1], points): squared distances to the last point, to the one before it, and so on."""
    apart = np.empty((SPANS[-1], columns.shape[1]), np.float32)
    for latest in range(SPANS[-1]):
        point = columns[:, -1 - latest]
        for i in range(columns.shape[1]):
            apart[latest, i] = _apart(point, columns[:, i])
    return apart


@inlined
def _noisiness(steps: Array) -> float:
    """How many times further than is ordinary the agent steps from one window to the next, and at least 1."""
    total = 0.0
    for i in range(len(steps)):
        total += steps[i] / 2
    return float(np.sqrt(max(total / len(steps) / ORDINARY_SCATTER, 1.0)))


@inlined
def _to_neighbours(apart: Array) -> float:
    """The mean of the four least of these squared distances."""
    a = b = c = d = np.float32(np.inf)
    for i in range(len(apart)):
        x = apart[i]
        a, b, c, d = min(a, x), min(b, max(a, x)), min(c, max(b, x)), min(d, max(c, x))
    return (np.float64(a) + b + c + d) / 4
