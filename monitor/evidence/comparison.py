"""How an agent's latest blocks differ from those before them, as numbers that name no agent and no instrument.

A *span* is the latest 2 to 30 blocks, and its *reference* is the kept blocks before it. Likeness is a cosine.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, borrowed, compiled, inlined, summing
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.features import signed_log
from monitor.evidence.desk import LAG_PLACES, MEASURE_UNIT, STRETCH, UNIT, Desk, direction

SPANS = (2, 3, 5, 7, 10, 15, 22, 30)
LONGEST_SPAN = SPANS[-1]
LEAST_REFERENCE = 3
FEWEST_ORDERS = (LEAST_REFERENCE + SPANS[0]) * BLOCK_ORDERS
GENERAL = (
    *("span", "reference", "from_reference", "from_just_before", "from_lately", "just_before_from_reference"),
    *("reference_scatter", "span_scatter", "just_before_scatter", "from_nearest_stretch", "stretch_scatter"),
    *("from_nearest", "least_from_nearest", "most_from_nearest", "first_from_nearest", "usually_from_nearest"),
    *("new_instruments", "usually_new_instruments", "pause", "usual_pace"),
)
OF_A_MEASURE = ("shift", "shift_in_deviations", "beyond_any_stretch")

_JUST_BEFORE, _LATELY = 5, 20  # blocks
_STEEPNESS = 2.0  # Distances are multiplied by this before their signed logarithm.


class Sheet(NamedTuple):
    """Room for one comparison."""

    features: Array  # (spans, features)
    directions: Array  # each span's unit mean embedding
    likeness: Array  # of each span to each stretch
    taken_up: Array  # the latest orders, by the blocks since the agent took up their instrument
    extremes: Array  # (measures, 2): the least and the greatest sum of a stretch of the reference


@inlined
def new_sheet(desk: Desk) -> Sheet:
    measures, spans = desk.squares.shape[1], len(SPANS)
    return Sheet(
        np.zeros((spans, len(GENERAL) + len(OF_A_MEASURE) * measures), np.float32),
        np.zeros((spans, desk.embeddings.shape[1]), np.float32),
        np.empty(spans * len(desk.stretches), np.float32),
        np.empty(LONGEST_SPAN + 1, np.int64),
        np.empty((measures, 2), np.int32),
    )


@compiled
def compare(desk: Desk, room: Sheet, base: int, first: int, end: int, phase: int) -> int:
    """Fill in the features of the spans that end at row `end`. Returns how many have enough of a reference."""
    spans, sheet = 0, _uncounted(room)
    while spans < len(SPANS) and end - SPANS[spans] - first >= LEAST_REFERENCE:
        direction(desk.sums[end - SPANS[spans]], desk.sums[end], sheet.directions[spans])
        spans += 1
    earliest = done = (first + phase + STRETCH - 1) // STRETCH
    stretches = max((end + phase) // STRETCH - earliest, 0)
    likeness = sheet.likeness[: len(SPANS) * stretches].reshape(len(SPANS), stretches)
    if spans and stretches:
        np.dot(sheet.directions, desk.stretches[earliest : earliest + stretches].T, likeness)
    _count_taken_up(desk, sheet.taken_up, base + max(first, end - LONGEST_SPAN), base + end)
    sheet.extremes[:, 0], sheet.extremes[:, 1] = 2**30, -(2**30)
    for span in range(spans - 1, -1, -1):  # Each shorter span's reference has a few more stretches.
        onset, out = end - SPANS[span], sheet.features[span]
        upto = max((onset + phase) // STRETCH, earliest)
        out[0], out[1] = SPANS[span], onset - first
        _likeness(out, desk, likeness[span, : upto - earliest], first, onset, end)
        _novelty(out, desk, sheet.taken_up, base, first, onset, end)
        for m in range(len(sheet.extremes)):
            _widen(sheet.extremes[m], desk.stretch_sums[m, done:upto])
            _shift(out, desk, m, sheet.extremes[m], first, onset, end)
        done = upto
    numbers = sheet.features[:spans].reshape(-1)
    for i in range(len(numbers)):
        numbers[i] = signed_log(numbers[i])
    return spans


@inlined
def _uncounted(sheet: Sheet) -> Sheet:
    features, directions, likeness, taken_up, extremes = sheet
    return Sheet(borrowed(features), borrowed(directions), borrowed(likeness), borrowed(taken_up), borrowed(extremes))


@inlined
def _likeness(out: Array, desk: Desk, to_stretches: Array, first: int, onset: int, end: int) -> None:
    near, far = max(onset - _JUST_BEFORE, first), max(onset - _LATELY, first)
    ss, rr, nn, ff, sr, sn, sf, nr = _products(desk.sums, desk.embeddings.shape[1], first, far, near, onset, end)
    out[2], out[3], out[4] = _apart(sr, ss, rr), _apart(sn, ss, nn), _apart(sf, ss, ff)
    out[5], out[6] = _apart(nr, nn, rr), _scatter(rr, onset - first)
    out[7], out[8] = _scatter(ss, end - onset), _scatter(nn, onset - near)
    best, variance = _best_and_variance(to_stretches, np.float32(sn / np.sqrt(ss * nn)))
    out[9], out[10] = _STEEPNESS * (1 - best), _STEEPNESS * np.sqrt(max(variance, 0) + 1e-4)


@inlined
def _novelty(out: Array, desk: Desk, taken_up: Array, base: int, first: int, onset: int, end: int) -> None:
    total, least, most, pause = 0, 2 * UNIT, 0, 0
    for ago in range(end - onset):
        block = desk.kept[base + onset + ago]
        apart = UNIT - block[desk.nearest + LAG_PLACES[ago + 1]]
        total, least, most, pause = total + apart, min(least, apart), max(most, apart), max(pause, block[desk.pause])
    scale, lanes = _STEEPNESS / UNIT, desk.sums.shape[1]
    out[11], out[12], out[13] = scale * total / (end - onset), scale * least, scale * most
    out[14] = scale * (UNIT - desk.kept[base + onset, desk.nearest])
    out[15], out[16] = scale * _mean(desk.sums, lanes - 2, first, onset), taken_up[end - onset - 1] / (end - onset)
    out[17], out[18] = _mean(desk.sums, lanes - 1, first, onset), pause
    # The last measure is a block's duration. A busy agent has more chances to look odd, which a judge can allow for.
    out[19] = _mean(desk.sums, lanes - 3, first, onset) / (4 * MEASURE_UNIT)


@inlined
def _shift(out: Array, desk: Desk, m: int, extremes: Array, first: int, onset: int, end: int) -> None:
    lane, at = desk.embeddings.shape[1] + m, len(GENERAL) + len(OF_A_MEASURE) * m
    now, usual = _mean(desk.sums, lane, onset, end), _mean(desk.sums, lane, first, onset)
    scale = 1 / np.sqrt(max(_mean(desk.squares, m, first, onset) - usual**2, 0) + 0.02 * MEASURE_UNIT**2)
    lately = _mean(desk.sums, lane, max(onset - 2 * _JUST_BEFORE, first), onset)
    beyond = now - max(lately, extremes[1] / STRETCH) if now > usual else min(lately, extremes[0] / STRETCH) - now
    out[at], out[at + 1], out[at + 2] = (now - usual) / MEASURE_UNIT, (now - usual) * scale, beyond * scale


@inlined
def _count_taken_up(desk: Desk, taken_up: Array, start: int, end: int) -> None:
    """`taken_up[k]` becomes the number of orders in instruments that were taken up within the last k + 1 blocks."""
    taken_up[:] = 0
    for at in range(start, end):
        ages = desk.kept[at, desk.ages : desk.hour]
        for i in range(len(ages)):
            if end - 1 - at + ages[i] < LONGEST_SPAN:
                taken_up[end - 1 - at + ages[i]] += 1
    for ago in range(LONGEST_SPAN):
        taken_up[ago + 1] += taken_up[ago]


@inlined
def _widen(extremes: Array, values: Array) -> None:
    least, greatest = extremes[0], extremes[1]
    for i in range(len(values)):
        least, greatest = min(least, values[i]), max(greatest, values[i])
    extremes[0], extremes[1] = least, greatest


@summing
def _best_and_variance(values: Array, one_more: np.float32) -> tuple[float, float]:
    best, total, square = one_more, np.float32(0), np.float32(0)
    for i in range(len(values)):
        best, apart = values[i] if values[i] > best else best, values[i] - one_more
        total, square = total + apart, square + apart * apart
    return float(best), float(square / (len(values) + 1) - (total / (len(values) + 1)) ** 2)


@summing
def _products(sums: Array, dimensions: int, first: int, far: int, near: int, onset: int, end: int) -> tuple[float, ...]:
    """Dot products of the summed embeddings of the span (s), the reference (r), and its near and far ends (n, f)."""
    at_first, at_far, at_near, at_onset, at_end = sums[first], sums[far], sums[near], sums[onset], sums[end]
    ss = rr = nn = ff = 1.0
    sr = sn = sf = nr = 0.0
    for d in range(dimensions):
        s, r, n, f = (
            at_end[d] - at_onset[d],
            at_onset[d] - at_first[d],
            at_onset[d] - at_near[d],
            at_onset[d] - at_far[d],
        )
        ss, rr, nn, ff = ss + s * s, rr + r * r, nn + n * n, ff + f * f
        sr, sn, sf, nr = sr + s * r, sn + s * n, sf + s * f, nr + n * r
    return ss, rr, nn, ff, sr, sn, sf, nr


@inlined
def _mean(sums: Array, lane: int, start: int, end: int) -> float:
    return float(
        (sums[np.uint64(end), np.uint64(lane)] - sums[np.uint64(start), np.uint64(lane)]) * (1 / (end - start))
    )


@inlined
def _apart(product: float, one: float, other: float) -> float:
    return float(_STEEPNESS * (1 - product / np.sqrt(one * other)))


@inlined
def _scatter(square: float, blocks: int) -> float:
    return float(_STEEPNESS * (1 - np.sqrt(square) / (UNIT * blocks)))
