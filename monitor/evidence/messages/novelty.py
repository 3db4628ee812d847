"""How far an agent's last three message windows are from the nearest behaviour that it has shown before.

Real brokers switch among many ways of sending messages, so their mean says little. Each agent keeps a few dozen
examples instead. The constants were chosen on the training part of the ASX data.
"""

import numpy as np

from monitor.arrays import Array, compiled, copy_into, inlined
from monitor.events import CANCEL, DAY, FILL, NEW, ORDER_EVENTS, REJECT
from monitor.evidence.messages.windows import LENGTH, TICK

SPAN = 3  # windows that are scored together
LAG = 4  # A span becomes an example so many windows later, when it has had its chance to alert.
EXAMPLES = 48
_GOES_ON = 12  # windows, within which an example that alerted must have been seen to be the same episode
_FEWEST, _MOST_PASSED = 20, 40  # events of a window outside baskets; windows in a row
_TRADING = 0.25  # The root of the share of fills, over which a window without any stands out.

# A point has the roots of the events' shares, and then these. Durations and lives are logs to base 10.
_DURATION, _TIMED, _LIFE = range(len(ORDER_EVENTS), len(ORDER_EVENTS) + 3)
_POINT = _LIFE + 1
_OF_DURATION, _OF_LIFE, _MOST_LIFE = 0.08, 0.8, 3.0  # two weights, and the largest difference in life that counts
_SAME = 0.1  # Points that are nearer share an example.
_STEADIEST = 0.12  # Added to an agent's usual distance, so that a clockwork agent does not alert on a trifle.
_DOUBT, _MEMORY = 4, 100  # windows: with so little history a score is halved; the usual distance fades over so many

TRACK = np.dtype(
    [
        ("alerted", "i8"),  # when the last change that reached the threshold began
        ("loud", "i8"),  # the spans learned before this window were part of that
        ("born", "i8"),  # the start of its first window
        ("traded", "i8"),  # `windows` after the first with a fill, or 0
        ("windows", "i8"),  # but for those of an open or a close, which are passed over
        ("passed", "i4"),  # such windows in a row
        ("examples", "i4"),
        ("usual", "f4"),  # the mean distance of a span
        ("starts", "i8", (SPAN,)),  # of the latest windows; a ring, as the next is
        ("latest", "f4", (SPAN + LAG, _POINT)),
        ("points", "f4", (EXAMPLES, _POINT)),
        ("seen", "i8", (EXAMPLES,)),  # the last window that each example was learned at
        ("odd", "i8", (EXAMPLES,)),  # for one that was such a change, when that began; else 0
    ],
    align=True,
)


@compiled
def score(windows: Array, places: Array, afresh: Array, tracks: Array, threshold: float) -> Array:
    """Give each window its score, and return when its span began. Its agent is `tracks[places[i]]`."""
    began, span = np.zeros(len(windows), np.int64), np.zeros(_POINT, np.float32)
    for i, window in enumerate(windows):
        track = tracks[places[i]]
        if afresh[i]:
            track.windows = track.traded = track.loud = track.passed = track.examples = 0
            track.born = window.start
        began[i], window.score = window.start, 0 if track.examples else np.nan
        # Fills alone, of orders that it was not seen to place: its messages are missing from the input.
        if window.counts[FILL] == LENGTH and window.unplaced:
            continue
        track.passed = track.passed + 1 if _is_basket(window) or _is_call(window, track, span) else 0
        if 0 < track.passed <= _MOST_PASSED:
            continue
        _place(window, track.latest[track.windows % (SPAN + LAG)])
        track.starts[track.windows % SPAN] = window.start
        track.windows += 1
        if window.counts[FILL] and not track.traded:
            track.traded = track.windows
        if track.windows < SPAN + LAG:
            continue
        _span(track, LAG, span)
        _learn(track, span)
        # On its first day, all that is known of an agent may be from before the open. Its first fills are no change.
        opening = track.windows < track.traded + SPAN + LAG and window.time < track.born + DAY
        distance = 0.0 if track.traded and opening else _novelty(track, span, window.start)
        doubt = 1 + _DOUBT / (track.windows - LAG - 1)
        began[i], window.score = track.starts.min(), distance / (doubt * (_STEADIEST + track.usual) * threshold)
        if window.score >= 1:
            track.alerted = track.alerted if track.windows < track.loud else window.start
            track.loud = track.windows + LAG + SPAN
    return began


@inlined
def _novelty(track: np.record, span: Array, time: int) -> float:
    """The last two windows must each be new too. Otherwise a short burst, or the end of a long one, would alert."""
    _span(track, 0, span)
    distance = _nearest(track, span, time)[1]
    for ago in (1, 2):
        distance = min(distance, _nearest(track, track.latest[(track.windows - ago) % (SPAN + LAG)], time)[1])
    return distance


@inlined
def _is_basket(window: np.record) -> bool:
    """Such windows come with every open and close, so they are passed over unless they go on and on."""
    return bool(window.plain.sum() < _FEWEST or max(window.counts[NEW], window.counts[CANCEL]) > LENGTH - _FEWEST // 2)


@inlined
def _is_call(window: np.record, track: np.record, span: Array) -> bool:
    """Before an auction nothing trades, and an agent that was trading only keeps its orders up to date.

    A fault shows in rejects, in orders that last under a second, or in more than a message a second.
    """
    calm = not window.counts[REJECT] and window.log_life >= 0 and window.duration > LENGTH
    if not calm or window.plain[FILL] or track.windows < SPAN:
        return False
    _span(track, 0, span)
    return bool(span[FILL] > _TRADING)


@inlined
def _place(window: np.record, point: Array) -> None:
    """Roots make a first few rejects count for more than a few more cancellations."""
    counts = window.counts if _is_basket(window) else window.plain
    total = counts.sum()
    for event in range(_DURATION):
        point[event] = np.sqrt(counts[event] / total)
    point[_DURATION] = np.log10(window.duration + LENGTH * TICK)
    point[_TIMED], point[_LIFE] = window.timed / total, window.log_life


@inlined
def _span(track: np.record, ago: int, span: Array) -> None:
    """`span` becomes the mean of the SPAN points that ended `ago` windows ago."""
    span[:] = 0
    for number in range(track.windows - ago - SPAN, track.windows - ago):
        point = track.latest[number % (SPAN + LAG)]
        for axis in range(_POINT):
            span[axis] += point[axis] * (point[_TIMED] if axis == _LIFE else 1) / SPAN
    span[_LIFE] /= max(span[_TIMED], 1e-9)


@inlined
def _nearest(track: np.record, span: Array, time: int) -> tuple[int, float]:
    """An example and its distance. Given a time, one that alerted counts only while it goes on, or as a routine."""
    nearest, least, points, odd, seen = 0, np.inf, track.points, track.odd, track.seen
    for example in range(track.examples):
        if time and odd[example] and track.windows - seen[example] > _GOES_ON and not _daily(time - odd[example]):
            continue
        square = _OF_DURATION * (span[_DURATION] - points[example, _DURATION]) ** 2
        life = min(abs(span[_LIFE] - points[example, _LIFE]), _MOST_LIFE)
        square += _OF_LIFE * min(span[_TIMED], points[example, _TIMED]) * life**2
        for event in range(_DURATION):
            square += (span[event] - points[example, event]) ** 2
        if square < least:
            nearest, least = example, square
    return nearest, np.sqrt(least)


@inlined
def _daily(elapsed: int) -> bool:
    """Whether it is within two hours of the same time on a later day."""
    days, rest = divmod(elapsed + DAY // 12, DAY)
    return days > 0 and rest <= DAY // 6


@inlined
def _learn(track: np.record, span: Array) -> None:
    """A new example takes the place of the one that was seen longest ago."""
    example, distance = _nearest(track, span, 0)
    loud = track.windows < track.loud
    odd = track.alerted if loud else track.odd[example] * (track.examples > 0)
    if not track.examples:
        track.usual = 0
    elif not loud:
        track.usual += (distance - track.usual) / min(track.windows - SPAN - LAG, _MEMORY)
    if distance > _SAME:
        example = track.examples if track.examples < EXAMPLES else track.seen.argmin()
        track.examples = min(track.examples + 1, EXAMPLES)
        copy_into(track.points[example], span)
        track.odd[example] = odd
    elif track.odd[example]:
        track.odd[example] = odd
    track.seen[example] = track.windows
