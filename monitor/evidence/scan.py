"""The loop that scores each new block of each agent against that agent's earlier ones."""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined, summing
from monitor.events import SECOND
from monitor.evidence.comparison import GENERAL, LONGEST_SPAN, SPANS, compare, new_sheet
from monitor.evidence.desk import STRETCH, Desk, lay_out, meet, uncounted
from monitor.evidence.judge import Judge, log_odds
from monitor.evidence.rules import SHARPNESS, Rules

# Where an agent stands in its present regime. Lengths are in blocks.
TRACK = np.dtype(
    [
        ("blocks", "i8"),  # since the regime began
        ("found", "i4"),  # 2 at the block that showed a change, and 1 more at each later one; 0 once it has settled
        ("span", "i4"),  # that showed it
        ("near", "i8"),  # `blocks`, when it was last near its anchor
        ("next_look", "i8"),  # `blocks`, when it is next compared
        ("evidence", "f4"),  # at the last look
        ("rest", "i8"),  # a drift is not told while `blocks` is no more than this
        ("anchored", "i8"),  # when its anchor was complete, in ns
        ("hours", "u4"),  # a bit for each hour of the day at which the regime began
        ("drift", "?"),  # the change that was found is a drift
    ],
    align=True,
)
VERDICT = np.dtype(
    [
        ("evidence", "f4"),  # in nats; NaN while too little is known
        ("distance", "f4"),  # of the span from its reference, or of a drift from its anchor
        ("onset", "i8"),
        ("since", "i8"),  # the start of the blocks just before the onset, as many as in the longest span
        ("began", "i8"),  # the earliest that the change may have: a span before the onset, or for a drift its anchor
        ("kind", "i1"),
    ],
    align=True,
)
_, DRIFT, RETURN = range(3)  # as in `protocol.KINDS`
_PAUSE, _UNKNOWN = GENERAL.index("pause"), 2 / 3
# The scan of an agent stops where its regimes must be changed, which is rare and left to Python.
DONE, IDLE, ANCHOR, SETTLE = range(4)


class Regimes(NamedTuple):
    """A log of them. A row is the regime's centre among weighted points, and then its `hours` as in TRACK."""

    rows: Array
    start: Array
    end: Array


class Task(NamedTuple):
    """An entry for each agent. Positions are in the log of kept blocks."""

    slots: Array
    begins: Array  # of its regime, or the earliest that is kept
    at: Array  # the next block to score; the scan moves it on
    ends: Array
    shifts: Array  # from an index among the new blocks to a position
    stops: Array  # why the scan stopped


class Setting(NamedTuple):
    judge: Judge
    rules: Rules
    weights: Array  # of a point's coordinates in a distance
    threshold: float
    idle: int
    known_pause: float  # the longest that the judge has seen, as a feature
    lead: int  # blocks by which a change may have begun earlier still than a span before its onset


@compiled
def scan(
    task: Task,
    setting: Setting,
    tracks: Array,
    regimes: tuple[Regimes, Regimes],
    room: Desk,
    verdicts: Array,
) -> None:
    """`regimes` are the former ones, and the anchors."""
    judge, rules, desk, sheet = setting.judge, setting.rules, uncounted(room), new_sheet(room)
    hidden = np.empty((len(SPANS), judge.first.shape[1]), np.float32)
    deeper, odds = np.empty((len(SPANS), judge.second.shape[1]), np.float32), np.empty((len(SPANS), 1), np.float32)
    for agent, slot in enumerate(task.slots):
        track, base = tracks[slot], max(task.begins[agent], task.at[agent] + 1 - rules.history)
        phase = (track.blocks - (task.at[agent] - base)) % STRETCH
        lay_out(desk, base, 0, task.at[agent] - base, phase)
        task.stops[agent] = DONE
        while task.at[agent] < task.ends[agent] and task.stops[agent] == DONE:
            at = task.at[agent]
            if track.blocks and _was_idle(desk, at, setting.idle):
                task.stops[agent] = IDLE
                break
            end, verdict = at + 1 - base, verdicts[at - task.shifts[agent]]
            first = max(end - rules.history, 0)
            meet(desk, base, first, end - 1)
            lay_out(desk, base, end - 1, end, phase)
            track.hours |= (track.blocks == 0) << desk.kept[at, desk.hour]
            track.blocks += 1
            task.at[agent] += 1
            verdict.evidence, verdict.began = track.evidence, desk.starts[at, -1]
            if track.blocks >= track.next_look:
                spans = compare(desk, sheet, base, first, end, phase)
                verdict.evidence = np.nan
                if spans:
                    log_odds(judge, sheet.features, hidden, deeper, odds)
                    for span in range(spans):
                        # Agents move over a pause, and the judge knows how far only for the pauses that it has seen.
                        odds[span, 0] *= _UNKNOWN if sheet.features[span, _PAUSE] > setting.known_pause else 1
                    _weigh(verdict, track, _over_spans(odds, spans), desk, (base, first, end), slot, regimes, setting)
            track.found += track.found > 0
            if track.found > rules.settle + 1:
                task.stops[agent] = SETTLE
            elif track.blocks == rules.anchor:
                task.stops[agent] = ANCHOR


@compiled
def _weigh(
    verdict: Any,
    track: Any,
    judged: tuple[float, int],
    desk: Desk,
    rows: tuple[int, int, int],
    slot: int,
    regimes: tuple[Regimes, Regimes],
    setting: Setting,
) -> None:
    """Set the judge's evidence beside that of drift, and beside the agent's former regimes."""
    (base, first, end), (former, anchors), rules, told = rows, regimes, setting.rules, True
    verdict.evidence, span = judged
    if verdict.evidence > 1:
        verdict.distance = _distance(desk.sums, end - span, end, first, end - span, setting.weights)
        now, then = desk.kept[base + end - 1, desk.hour], desk.kept[base + end - span, desk.hour]
        for regime in range(former.start[slot], former.end[slot]):
            heading = _heading(desk.sums, first, end - span, end, former.rows[regime], setting)
            if heading > rules.heading:
                verdict.kind = RETURN
            # A change's first few blocks point only roughly, so at the hour of a routine they are taken for it.
            if heading > rules.heading * (track.found > SPANS[2]):
                told &= not int(former.rows[regime, -1]) & (_around(now) | _around(then))
    if track.blocks >= 2 * rules.anchor and _drifted(verdict, track, desk.sums, span, end, anchors, slot, setting):
        span, told = LONGEST_SPAN, track.blocks > track.rest
    verdict.onset = desk.starts[base + end - span, -1]
    verdict.since = desk.starts[base + max(end - span - LONGEST_SPAN, first), -1]
    verdict.began = (
        track.anchored if verdict.kind == DRIFT else desk.starts[base + max(end - 2 * span - setting.lead, first), -1]
    )
    if not track.found and verdict.evidence >= setting.threshold:
        track.found, track.span, track.drift = 1, span, verdict.kind == DRIFT
    # While an agent is plainly itself, a look at every third block is as good, and takes a third of the time.
    track.next_look = track.blocks + (3 if verdict.evidence < setting.threshold * rules.calm**3 else 1)
    verdict.evidence *= told
    track.evidence = verdict.evidence


@inlined
def _was_idle(desk: Desk, at: int, limit: int) -> bool:
    """Between the starts of a block and the one before, in one pause. Pauses are kept to within a factor of two."""
    if desk.starts[at, -1] - desk.starts[at - 1, -1] <= limit:
        return False
    return bool(
        max(desk.kept[at, desk.pause], desk.kept[at - 1, desk.pause]) >= int(np.log2(1 + limit / SECOND / 3600))
    )


@inlined
def _over_spans(odds: Array, spans: int) -> tuple[float, int]:
    """The evidence for a change at any of the onsets, and the likeliest span. Odds of 1 to 1 give 0.7 nats."""
    best = 0
    for span in range(spans):
        best = span if odds[span, 0] > odds[best, 0] else best
    top = max(odds[best, 0], np.float32(0))
    total = np.exp(-top)
    for span in range(spans):
        total += np.exp(odds[span, 0] - top) / 3  # About three neighbouring spans see the same change.
    return top + np.log(total), SPANS[best]


@inlined
def _drifted(
    verdict: Any, track: Any, sums: Array, span: int, end: int, anchors: Regimes, slot: int, setting: Setting
) -> bool:
    """Whether the change is a drift. If so, the verdict now says so."""
    rules = setting.rules
    distance = _distance_to(sums, end - rules.anchor, end, anchors.rows[anchors.start[slot]], setting.weights)
    if distance < rules.drift_distance / 10:
        track.near = track.blocks
    share = distance / rules.drift_distance
    evidence = rules.least_threshold * min(share**SHARPNESS, share**2)
    # The judge may be the first to see a slide. Its latest step is then short beside the whole way.
    step = _distance(sums, end - span, end, end - span - LONGEST_SPAN, end - span, setting.weights)
    sliding = verdict.evidence > 1 and step < verdict.distance / 2
    if evidence <= verdict.evidence and not sliding:
        return False
    verdict.evidence, verdict.distance, verdict.kind = max(evidence, verdict.evidence), distance, DRIFT
    return True


@inlined
def _heading(sums: Array, first: int, onset: int, end: int, centre: Array, setting: Setting) -> float:
    """The cosine between the way from the reference to the span, and that to the centre.

    It is 0 if the span is far past the centre, or the reference hardly differs from it.
    """
    weights, product, moved, way = setting.weights, 0.0, 0.0, 0.0
    for d in range(len(weights)):
        old = weights[d] * (sums[onset, d] - sums[first, d]) / (onset - first)
        step, ahead = weights[d] * (sums[end, d] - sums[onset, d]) / (end - onset) - old, centre[d] - old
        product, moved, way = product + step * ahead, moved + step**2, way + ahead**2
    apart = way > setting.rules.drift_distance / 4 and 0 < moved < 4 * way
    return float(product / np.sqrt(moved * way)) if apart else 0.0


@inlined
def _around(hour: int) -> int:
    """The bits of an hour and of its two neighbours."""
    return 1 << hour | 1 << (hour + 1) % 24 | 1 << (hour + 23) % 24


@inlined
def _distance(sums: Array, start: int, end: int, other_start: int, other_end: int, weights: Array) -> float:
    total = 0.0
    for d in range(len(weights)):
        other = (sums[other_end, d] - sums[other_start, d]) / (other_end - other_start)
        total += (weights[d] * ((sums[end, d] - sums[start, d]) / (end - start) - other)) ** 2
    return total


@summing
def _distance_to(sums: Array, start: int, end: int, centre: Array, weights: Array) -> float:
    total, share = 0.0, 1 / (end - start)
    for d in range(len(weights)):
        total += (weights[d] * (sums[end, d] - sums[start, d]) * share - centre[d]) ** 2
    return total


@compiled
def comparisons(room: Desk, bounds: Array, wanted: Array, history: int) -> Array:
    """For training: the (spans, features) of each wanted block, or NaN. Agents are `bounds[i] : bounds[i + 1]`."""
    desk, sheet = uncounted(room), new_sheet(room)
    found, count = np.full((wanted.sum(), *sheet.features.shape), np.nan, np.float32), 0
    for agent in range(len(bounds) - 1):
        base = bounds[agent]
        for end in range(1, bounds[agent + 1] - base + 1):
            first = max(end - history, 0)
            meet(desk, base, first, end - 1)
            lay_out(desk, base, end - 1, end, 0)
            if wanted[base + end - 1]:
                spans = compare(desk, sheet, base, first, end, 0)
                found[count, :spans] = sheet.features[:spans]
                count += 1
    return found
