"""How far an agent has moved: the loop over its windows, which pauses wherever a decision is due.

A window is a point: its embedding, projected so that a typical agent's windows lie at a squared distance of 1 from
their mean, and then three plain measures. Scores are in units of the alert threshold.
`rules` is always `Rules.as_record()`.
"""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.evidence.calibration import LEARNED, POINT_SIZE

POINT = np.dtype([("point", "f4", (POINT_SIZE,))])
# Why the loop paused: no more windows; a fresh start; new behaviour; a possible return; a possible drift.
FINISHED, FRESH, JUMP, AWAY, SLIDE = range(5)


def track_dtype(blocks: int) -> np.dtype[Any]:
    """What is kept of an agent's present regime."""
    fields = [
        ("calm_until", "i8"),  # the end of the last block that was still near the anchor
        ("age", "i8"),  # windows in the current regime
        ("anchor", "f4", (POINT_SIZE,)),
        ("block", "f4", (POINT_SIZE,)),  # mean of the block so far
        ("block_scores", "f4", (blocks,)),  # oldest first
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
    ]
    return np.dtype(fields, align=True)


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
def advance(
    agents: Array, run: Run, steps: Steps, points: Array, tracks: Array, rules: Any, threshold: float, out: Trace
) -> None:
    """Take each of these agents to the end of its run, or to its next pause."""
    for k in agents:
        track = tracks[run.slot[k]]
        run.pause[k] = FINISHED
        while run.next[k] < run.end[k] and run.pause[k] == FINISHED:
            step = run.next[k]
            if steps.fresh[step]:
                run.pause[k] = FRESH
                break
            _count(track, steps.hours[step], rules)
            stop = step + run.shift[k] + 1
            own = points[stop - track.kept : stop]
            run.pause[k], run.score[k] = _judge(track, own, steps.times[step], rules, threshold)
            out.drift[step], out.watched[step], out.age[step] = track.drift, track.kept >= _warm_up(rules), track.age
            run.next[k] += 1


@compiled
def _judge(track: Any, points: Array, time: int, rules: Any, threshold: float) -> tuple[int, float]:
    """Score the last of the agent's points. Returns the decision that is due, if any, with its score."""
    pace = min(max(track.pace, track.today), rules.fastest_pace)
    unit = threshold * (1 + pace / rules.usual_pace) ** rules.pace_power
    # `away` compares with the present regime alone. `jump` must also hold against the latest windows of earlier ones.
    away = jump_score(points[-min(track.age, track.kept) :], rules)
    jump = away
    if track.age < track.kept:
        jump = min(away, jump_score(points, rules)) if track.age >= rules.settling else 0.0
    jump, away = jump / unit / _caution(track.kept, rules), away / unit / _caution(min(track.age, track.kept), rules)
    scored, slide = _slide(track, points, time, pace, unit, rules), float(track.block_scores[-1])
    track.drift = max(jump, slide)
    if jump >= 1:
        return JUMP, jump
    if scored and slide >= 1:
        return SLIDE, slide
    return AWAY if away >= rules.return_score else FINISHED, away


@inlined
def _warm_up(rules: Any) -> int:
    """The fewest windows that can be scored."""
    return int(rules.shortest_reference + rules.short_span)


@inlined
def _caution(windows: int, rules: Any) -> float:
    """What a score is divided by: more, the fewer windows it rests on."""
    return float(1 + rules.caution / max(windows - rules.long_span, rules.shortest_reference))


@compiled
def jump_score(points: Array, rules: Any) -> float:
    """The evidence that the last few of these points come from another behaviour than those before them."""
    if len(points) < _warm_up(rules):
        return 0.0
    best, means, columns = 0.0, np.empty((3, POINT_SIZE), np.float32), _columns(points)
    steps, to_latest = _steps(columns), _to_latest(columns, rules.long_span)
    for span, weight in ((rules.short_span, rules.short_span_weight), (rules.long_span, 1.0)):
        count = len(points) - span
        if count >= rules.shortest_reference:
            novelty = np.inf
            for latest in range(span):
                novelty = min(novelty, _to_neighbours(to_latest[latest, :count]))
            score = _pattern_score(points[:count], points[count:], novelty, means, rules)
            score /= _noisiness(steps[: count - 1], rules)
            if span == rules.long_span:
                score = max(score, rules.plain_weight * _plain_score(points[:count], points[count:], means[0], rules))
            best = max(best, weight * score)
    return best


@inlined
def _pattern_score(reference: Array, latest: Array, novelty: float, means: Array, rules: Any) -> float:
    """The geometric mean of three distances, so all must be large. Leaves the reference's mean in `means[0]`.

    1. From the latest mean to the reference's mean, which shows that the behaviour is not the agent's norm.
    2. From the latest mean to the mean just before, which shows that it came suddenly.
    3. `novelty`, from the most familiar latest point to its nearest earlier ones, which shows that it is new.
    """
    usual, recent, now = means[0], means[1], means[2]
    _mean(reference, usual)
    _mean(reference[max(len(reference) - rules.long_span, 0) :], recent)
    _mean(latest, now)
    mean = (_apart(now, usual) * _apart(now, recent) * novelty) ** (1 / 6)
    # Cap the score, so that behaviour seen before cannot alert however far it is from the mean.
    return float(min(mean, rules.novelty_cap * np.sqrt(novelty)))


@inlined
def _plain_score(reference: Array, latest: Array, usual: Array, rules: Any) -> float:
    """By how many of the agent's own deviations every latest point is off, to one side, in any plain measure.

    An encoder learns to recognise an agent whatever its sizes or side, so alone it can miss a runaway algorithm.
    """
    best = 0.0
    for d in range(LEARNED, POINT_SIZE):
        deviation, above, below = 0.0, np.inf, np.inf
        for i in range(len(reference)):
            deviation += abs(reference[i, d] - usual[d])
        deviation *= 1.25 / len(reference)  # From the mean absolute deviation to a normal's standard deviation.
        for i in range(len(latest)):
            above, below = min(above, latest[i, d] - usual[d]), min(below, usual[d] - latest[i, d])
        best = max(best, max(above, below) / np.hypot(deviation, rules.least_deviation))
    return best


@inlined
def _count(track: Any, hour: int, rules: Any) -> None:
    if hour // 24 != track.day:
        share = rules.pace_update if track.pace else 1.0
        track.pace = (1 - share) * track.pace + share * track.today
        track.day, track.today = hour // 24, 0
    track.today += 1
    track.age += 1
    track.kept = min(track.kept + 1, rules.longest_reference + rules.long_span)
    track.hours |= 1 << hour % 24
    if not track.days:
        track.days, track.entered = 1, track.day


@compiled
def _slide(track: Any, points: Array, time: int, pace: float, unit: float, rules: Any) -> bool:
    """Add the last point to the anchor or, after that, to a block. True if a block was finished and scored."""
    anchoring = track.in_block + track.blocks == 0 and track.in_anchor < max(rules.anchor, pace)
    if anchoring:
        track.in_anchor, track.calm_until = track.in_anchor + 1, time
    else:
        track.in_block += 1
    mean, count = (track.anchor, track.in_anchor) if anchoring else (track.block, track.in_block)
    for d in range(POINT_SIZE):
        mean[d] += (points[-1, d] - mean[d]) / count
    if track.in_block < max(rules.block, pace / rules.blocks_a_day):
        return False
    noisiness = _noisiness(_steps(_columns(points)), rules)
    score = rules.drift_weight * np.sqrt(_apart(track.block, track.anchor)) / noisiness / unit
    for i in range(rules.blocks - 1):
        track.block_scores[i] = track.block_scores[i + 1]
    track.block_scores[-1], track.in_block, track.blocks = score, 0, track.blocks + 1
    if score < rules.calm_score:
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
    """(POINT_SIZE, points), a layout in which the compiler can vectorise distances."""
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
def _to_latest(columns: Array, count: int) -> Array:
    """(count, points): squared distances to the last point, to the one before it, and so on."""
    size = columns.shape[1]
    apart = np.zeros((count, size), np.float32)
    for latest in range(count):
        for d in range(POINT_SIZE):
            own = columns[d, size - 1 - latest]
            for i in range(size):
                apart[latest, i] += (own - columns[d, i]) * (own - columns[d, i])
    return apart


@inlined
def _noisiness(steps: Array, rules: Any) -> float:
    """How many times further than is ordinary the agent steps from one window to the next, and at least 1."""
    total = 0.0
    for i in range(len(steps)):
        total += steps[i] / 2
    return float(np.sqrt(max(total / len(steps) / rules.ordinary_scatter, 1.0)))


@inlined
def _to_neighbours(apart: Array) -> float:
    """The mean of the four least of these squared distances."""
    a = b = c = d = np.float32(np.inf)
    for i in range(len(apart)):
        x = apart[i]
        a, b, c, d = min(a, x), min(b, max(a, x)), min(c, max(b, x)), min(d, max(c, x))
    return (np.float64(a) + b + c + d) / 4
