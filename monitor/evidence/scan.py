"""The loop that scores each new block of each agent against that agent's earlier ones."""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, copy_into, inlined, summing
from monitor.events import SECOND
from monitor.evidence.comparison import GENERAL, LEAST_REFERENCE, LONGEST_SPAN, SPANS, compare, new_sheet
from monitor.evidence.desk import KEPT, Desk, lay_out, mean_of, mean_until, meet
from monitor.evidence.judge import Judge, log_odds
from monitor.evidence.rules import SHARPNESS, Rules

# Where an agent stands in its present regime. Its moments are counts of blocks since the regime began.
TRACK = np.dtype(
    [
        ("blocks", "i8"),  # now
        ("found", "i8"),  # when a change was found; 0 if none was, or it has settled
        ("span", "i4"),  # that showed it
        ("drift", "?"),  # it is a drift
        ("near", "i8"),  # when it was last near its anchor
        ("rest", "i8"),  # until when more of the move that began the regime is not told
        ("calm", "?"),  # at the last look
        ("evidence", "f4"),  # that was told then
        ("anchored", "i8"),  # when its anchor was complete, in ns
        ("hours", "u4"),  # a bit for each hour of the day at which the regime began
    ],
    align=True,
)
VERDICT = np.dtype(
    [
        ("evidence", "f4"),  # in nats; NaN while too little is known
        ("distance", "f4"),  # of the span from its reference, or of a drift from its anchor
        ("drifted", "f4"),  # the latter in any case, or 0 if it was not measured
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
    """A log of them. A row is the regime's centre, and then its `hours` as in TRACK."""

    rows: Array
    start: Array
    end: Array


class Agents(NamedTuple):
    """By slot, but for `pasts`."""

    tracks: Array
    pasts: Array  # of the task's agents, in its order
    former: Regimes
    anchors: Regimes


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
    weights: Array  # of the squares of a centre's coordinates in a distance
    threshold: float
    idle: int
    known_pause: float  # the longest that the judge has seen, as a feature
    lead: int  # blocks by which a change may have begun earlier still than a span before its onset


@compiled
def scan(task: Task, setting: Setting, agents: Agents, desk: Desk, verdicts: Array) -> None:
    hidden = np.empty((len(SPANS), setting.judge.first.shape[1]), np.float32)
    deeper = np.empty((len(SPANS), setting.judge.second.shape[1]), np.float32)
    room = new_sheet(desk), hidden, deeper, np.empty((len(SPANS), 1), np.float32), np.empty((3, len(setting.weights)))
    for agent in range(len(task.slots)):
        _scan_agent(agent, task, setting, agents, desk, room, verdicts)


@inlined
def _scan_agent(
    agent: int, task: Task, setting: Setting, agents: Agents, desk: Desk, room: tuple[Any, ...], verdicts: Array
) -> None:
    judge, rules, slot, (sheet, hidden, deeper, odds, centres) = setting.judge, setting.rules, task.slots[agent], room
    track, past, begin = agents.tracks[slot], agents.pasts[agent], task.begins[agent]
    lay_out(desk, max(begin, task.at[agent] - KEPT), task.at[agent])
    task.stops[agent] = DONE
    while task.at[agent] < task.ends[agent] and task.stops[agent] == DONE:
        at = task.at[agent]
        if track.blocks and _was_idle(desk, at, setting.idle):
            task.stops[agent] = IDLE
            break
        meet(desk, past, max(begin, at - KEPT), at, rules.memory)
        first, end, verdict = max(begin, at + 1 - KEPT), at + 1, verdicts[at - task.shifts[agent]]
        track.hours |= (track.blocks == 0) << desk.codes[at, desk.hour]
        track.blocks += 1
        task.at[agent] = end
        verdict.evidence, verdict.began = track.evidence, desk.starts[at, -1]
        if end - first < LEAST_REFERENCE + SPANS[0]:
            verdict.evidence = np.nan
        # While an agent is plainly itself, a look at every third block is as good, and takes a third of the time.
        elif not track.calm or track.blocks % 3 == 0:
            spans = compare(desk, sheet, past, first, end)
            log_odds(judge, sheet.features, hidden, deeper, odds)
            for span in range(spans):
                # Agents move over a pause, and the judge knows how far only for the pauses that it has seen.
                odds[span, 0] *= _UNKNOWN if sheet.features[span, _PAUSE] > setting.known_pause else 1
            verdict.evidence, span = _over_spans(odds, spans)
            _weigh(verdict, desk, (first, end - span, end), agents, (slot, agent), setting, centres)
        if track.found and track.blocks == track.found + rules.settle:
            task.stops[agent] = SETTLE
        elif track.blocks == rules.anchor:
            task.stops[agent] = ANCHOR


@inlined
def _weigh(
    verdict: Any,
    desk: Desk,
    blocks: tuple[int, int, int],
    agents: Agents,
    who: tuple[int, int],
    setting: Setting,
    centres: Array,
) -> None:
    """Set the judge's evidence beside the agent's former regimes, and beside the evidence of a drift."""
    (first, onset, end), (slot, agent), rules, weights = blocks, who, setting.rules, setting.weights
    track = agents.tracks[slot]
    old, new, other, told, sliding = centres[0], centres[1], centres[2], True, False
    if verdict.evidence > 1:
        mean_until(desk, agents.pasts[agent], first, onset, old)
        mean_of(desk, onset, end, new)
        mean_of(desk, max(onset - LONGEST_SPAN, first), onset, other)
        verdict.distance = _distance(old, new, weights)
        # The judge may be the first to see a slide. Its latest step is then short beside the whole way.
        sliding = _distance(other, new, weights) < verdict.distance / 2
        hours = _around(desk.codes[end - 1, desk.hour]) | _around(desk.codes[onset, desk.hour])
        for regime in agents.former.rows[agents.former.start[slot] : agents.former.end[slot]]:
            heading = _heading(old, new, regime, setting)
            if heading > rules.heading:
                verdict.kind = RETURN
            # A change that carries a young regime further from an earlier one is the same move going on.
            told &= heading > -rules.heading or track.blocks > track.rest
            # A change's first few blocks point only roughly, so at the hour of a routine they are taken for it.
            if heading > rules.heading * (0 < track.found <= track.blocks - SPANS[2]):
                told &= not int(regime[-1]) & hours
    if track.blocks <= track.rest and verdict.kind != RETURN:
        verdict.evidence *= rules.wary
    if track.blocks >= rules.anchor + KEPT:
        mean_of(desk, first, end, other)
        verdict.drifted = _distance(other, agents.anchors.rows[agents.anchors.start[slot]], weights)
        share = verdict.drifted / rules.drift_distance
        if share < 0.1:
            track.near = track.blocks
        evidence = rules.least_threshold * min(share**SHARPNESS, share**2)
        if sliding or evidence > verdict.evidence:
            verdict.evidence, verdict.distance, verdict.kind = max(evidence, verdict.evidence), verdict.drifted, DRIFT
            onset, told = end - LONGEST_SPAN, track.blocks > track.rest
    verdict.onset, verdict.since = desk.starts[onset, -1], desk.starts[max(onset - LONGEST_SPAN, first), -1]
    earliest = desk.starts[max(2 * onset - end - setting.lead, first), -1]
    verdict.began = track.anchored if verdict.kind == DRIFT else earliest
    if not track.found and verdict.evidence >= setting.threshold:
        track.found, track.span, track.drift = track.blocks, end - onset, verdict.kind == DRIFT
    track.calm = verdict.evidence < setting.threshold * rules.calm**2
    verdict.evidence *= told
    track.evidence = verdict.evidence


@inlined
def _was_idle(desk: Desk, at: int, limit: int) -> bool:
    """Between the starts of a block and the one before, in one pause. Pauses are kept to within a factor of two."""
    if desk.starts[at, -1] - desk.starts[at - 1, -1] <= limit:
        return False
    return bool(
        max(desk.codes[at, desk.pause], desk.codes[at - 1, desk.pause]) >= int(np.log2(1 + limit / SECOND / 3600))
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
def _heading(old: Array, new: Array, centre: Array, setting: Setting) -> float:
    """The cosine between the way from the old behaviour to the new, and that to the centre.

    It is 0 if the new one is far past the centre, or the old one hardly differs from it.
    """
    moved, way = _distance(old, new, setting.weights), _distance(old, centre, setting.weights)
    if way <= setting.rules.drift_distance / 4 or not 0 < moved < 4 * way:
        return 0.0
    return float((moved + way - _distance(new, centre, setting.weights)) / (2 * np.sqrt(moved * way)))


@inlined
def _around(hour: int) -> int:
    """The bits of an hour and of its two neighbours."""
    return 1 << hour | 1 << (hour + 1) % 24 | 1 << (hour + 23) % 24


@summing
def _distance(one: Array, other: Array, weights: Array) -> float:
    total = 0.0
    for d in range(len(weights)):
        total += weights[d] * (one[d] - other[d]) ** 2
    return total


@compiled
def comparisons(desk: Desk, bounds: Array, wanted: Array, memory: int) -> Array:
    """For training: the (spans, features) of each wanted block, or NaN. Agents are `bounds[i] : bounds[i + 1]`."""
    sheet = new_sheet(desk)
    found, count = np.full((wanted.sum(), *sheet.features.shape), np.nan, np.float32), 0
    for agent in range(len(bounds) - 1):
        begin, past = bounds[agent], np.zeros(desk.sums.shape[1])
        lay_out(desk, begin, begin)
        for at in range(begin, bounds[agent + 1]):
            meet(desk, past, max(begin, at - KEPT), at, memory)
            if wanted[at]:
                spans = compare(desk, sheet, past, max(begin, at + 1 - KEPT), at + 1)
                for span in range(spans):
                    copy_into(found[count, span], sheet.features[span])
                count += 1
    return found
