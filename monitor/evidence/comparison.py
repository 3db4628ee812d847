"""How an agent's latest blocks differ from those before them, as numbers that name no agent and no instrument.

A *span* is the latest 2 to 30 blocks, and its *reference* is all the blocks before it. Likeness is a cosine.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined, summing
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.features import signed_log
from monitor.evidence.desk import (
    LATELY,
    LIKE_LATELY,
    LIKE_NEIGHBOURS,
    NEW_INSTRUMENTS,
    NOTES,
    STRETCH,
    Desk,
    mean_of,
    mean_until,
)

SPANS = (2, 3, 5, 7, 10, 15, 22, 30)
LONGEST_SPAN = SPANS[-1]
LEAST_REFERENCE = 3
FEWEST_ORDERS = (LEAST_REFERENCE + SPANS[0]) * BLOCK_ORDERS

# A comparison has these features, then those of each measure, and then those of each dimension of the embedding.
GENERAL = (
    *("span", "reference", "from_reference", "from_lately", "from_just_before", "just_before_from_reference"),
    *("first_half_from_reference", "second_half_from_reference", "reference_scatter", "span_scatter"),
    *("reference_wander", "reference_slow_wander", "new_instruments", "usually_new_instruments", "pause", "usual_pace"),
)
OF_A_MEASURE = ("shift", "shift_in_deviations", "shift_in_deviations_of_stretches", "shift_from_lately")
# Where the two lie matters too: some moves are usual in a market, and others never happen within one agent. Both are
# multiplied by the distance between them, so that no place is suspect in itself.
OF_A_DIMENSION = ("span", "reference")

_PLACE_SCALE = 6.0  # brings those to about the range of the other features
_STEEPNESS = 2.0  # Distances are multiplied by this before their signed logarithm.
_STEADIEST = 0.02  # The least variance of a measure.


@inlined
def feature_count(dimensions: int, measures: int) -> int:
    return len(GENERAL) + len(OF_A_MEASURE) * measures + len(OF_A_DIMENSION) * dimensions


class Sheet(NamedTuple):
    """Room for one comparison."""

    features: Array  # (spans, features)
    taken_up: Array  # the latest orders, by the blocks since the agent took up their instrument
    span: Array  # the mean in each lane, as are the next three
    reference: Array
    lately: Array
    part: Array


@compiled
def new_sheet(desk: Desk) -> Sheet:
    plain = desk.dimensions + desk.measures
    return Sheet(
        np.zeros((len(SPANS), feature_count(desk.dimensions, desk.measures)), np.float32),
        np.empty(LONGEST_SPAN + 1, np.int64),
        np.empty(plain),
        np.empty(desk.sums.shape[1]),
        np.empty(plain),
        np.empty(desk.dimensions),
    )


@inlined
def compare(desk: Desk, sheet: Sheet, past: Array, first: int, end: int) -> int:
    """Fill in the features of the spans that end at `end`. Returns how many have a reference at least half as long."""
    spans, pause = 0, 0
    _count_taken_up(desk, sheet.taken_up, max(first, end - LONGEST_SPAN), end)
    while spans < len(SPANS) and end - SPANS[spans] - first >= max(LEAST_REFERENCE, SPANS[spans] // 2):
        onset, out = end - SPANS[spans], sheet.features[spans]
        for at in range(onset, end - SPANS[spans - 1] if spans else end):
            pause = max(pause, desk.codes[at, desk.pause])
        mean_of(desk, onset, end, sheet.span)
        mean_of(desk, max(onset - LATELY, first), onset, sheet.lately)
        out[0], out[1] = end - onset, mean_until(desk, past, first, onset, sheet.reference)
        _likeness(out, desk, sheet, first, onset, end)
        out[12] = sheet.taken_up[end - onset - 1] / (end - onset)
        out[13], out[14] = sheet.reference[desk.notes + NEW_INSTRUMENTS], pause
        # The last measure is a block's duration. A judge can allow for a busy agent's many chances to look odd.
        out[15] = sheet.reference[len(sheet.span) - 1] / 4
        _shifts(out[len(GENERAL) :], desk, sheet)
        plain = len(GENERAL) + len(OF_A_MEASURE) * desk.measures
        for i in range(plain):
            out[i] = signed_log(out[i])
        _places(out[plain:], sheet.span, sheet.reference, desk.dimensions)
        spans += 1
    return spans


@inlined
def _likeness(out: Array, desk: Desk, sheet: Sheet, first: int, onset: int, end: int) -> None:
    span, reference, part, count = sheet.span, sheet.reference, sheet.part, desk.dimensions
    out[2], out[3] = _apart(span, reference, count), _apart(span, sheet.lately, count)
    mean_of(desk, max(onset - STRETCH, first), onset, part)
    out[4], out[5] = _apart(span, part, count), _apart(part, reference, count)
    mean_of(desk, onset, (onset + end) // 2, part)
    out[6] = _apart(part, reference, count)
    mean_of(desk, (onset + end) // 2, end, part)
    out[7], square = _apart(part, reference, count), _square(reference, count)
    out[8], out[9] = _STEEPNESS * (1 - np.sqrt(square)), _STEEPNESS * (1 - np.sqrt(_square(span, count)))
    # How much more alike its blocks are when they are close in time.
    out[10] = 2 * _STEEPNESS * (reference[desk.notes + LIKE_NEIGHBOURS] - square)
    out[11] = 2 * _STEEPNESS * (reference[desk.notes + LIKE_LATELY] - square)


@inlined
def _shifts(out: Array, desk: Desk, sheet: Sheet) -> None:
    reference, count, squares = sheet.reference, desk.measures, desk.notes + len(NOTES)
    for m in range(count):
        lane = desk.dimensions + m
        shift, of_stretches = sheet.span[lane] - reference[lane], reference[lane + count]
        scale = 1 / np.sqrt(max(reference[squares + m] - reference[lane] ** 2, 0) + _STEADIEST)
        out[4 * m], out[4 * m + 1] = shift, shift * scale
        out[4 * m + 2] = shift / np.sqrt(max(reference[squares + count + m] - of_stretches**2, 0) + _STEADIEST)
        out[4 * m + 3] = (sheet.span[lane] - sheet.lately[lane]) * scale


@inlined
def _places(out: Array, span: Array, reference: Array, count: int) -> None:
    scale, of_reference = _PLACE_SCALE * np.sqrt(_square_between(span, reference, count)), out[count:]
    for d in range(count):
        out[d], of_reference[d] = scale * span[d], scale * reference[d]


@inlined
def _count_taken_up(desk: Desk, taken_up: Array, start: int, end: int) -> None:
    """`taken_up[k]` becomes the number of orders in instruments that were taken up within the last k + 1 blocks."""
    taken_up[:] = 0
    for at in range(start, end):
        ages = desk.codes[at, desk.ages : desk.hour]
        for i in range(len(ages)):
            if end - 1 - at + ages[i] < LONGEST_SPAN:
                taken_up[end - 1 - at + ages[i]] += 1
    for ago in range(LONGEST_SPAN):
        taken_up[ago + 1] += taken_up[ago]


@summing
def _apart(one: Array, other: Array, count: int) -> float:
    product, square, other_square = 0.0, 1e-9, 1e-9
    for d in range(count):
        product, square, other_square = product + one[d] * other[d], square + one[d] ** 2, other_square + other[d] ** 2
    return float(_STEEPNESS * (1 - product / np.sqrt(square * other_square)))


@summing
def _square(values: Array, count: int) -> float:
    total = 0.0
    for d in range(count):
        total += values[d] ** 2
    return total


@summing
def _square_between(one: Array, other: Array, count: int) -> float:
    total = 0.0
    for d in range(count):
        total += (one[d] - other[d]) ** 2
    return total
