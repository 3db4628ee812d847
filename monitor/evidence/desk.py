"""What is remembered of an agent's blocks, and the running sums over them that make each comparison cheap.

The latest blocks are kept whole, and older ones only as a fading sum, the agent's *past*. A block's *point* is its
embedding, its measures, the measures' means over the stretch that it ends, and the three numbers of `NOTES`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, inlined, summing
from monitor.behavior.fills import market_hours

KEPT, STRETCH, LATELY = 60, 5, 20  # blocks
# Its likeness to the rest of its stretch, its likeness to the blocks before those, and its orders in new instruments.
NOTES = LIKE_NEIGHBOURS, LIKE_LATELY, NEW_INSTRUMENTS = (0, 1, 2)
RING = 63  # The running sum before a position is in the row `position & RING`.
_BUCKETS = 1 << 14  # for instruments
_OLDEST = 255


@cache
def kept_type(dimensions: int, measures: int, instruments: int) -> np.dtype[Any]:
    """What is stored of a block."""
    return np.dtype(
        [
            ("point", "f4", (dimensions + 2 * measures + len(NOTES),)),
            ("instruments", "i2", (instruments,)),  # the bucket of each order's
            ("ages", "i2", (instruments,)),  # blocks since the agent took up each
            ("hour", "i2"),  # on the market's clock
            ("pause", "i2"),  # as a logarithm
            ("start", "i8"),
        ],
        align=True,
    )


def lanes_of(dimensions: int, measures: int) -> int:
    """A sum has a lane for each number of a point, for the squares of its measures and their means, and for a count."""
    return dimensions + 4 * measures + len(NOTES) + 1


def pause_code(seconds: Any) -> Any:
    return np.floor(np.log2(1 + seconds / 3600))


def as_kept(blocks: Array, time_zone: str) -> Array:
    dimensions, measures, instruments = (blocks[name].shape[1] for name in ("embedding", "measures", "instruments"))
    kept = np.zeros(len(blocks), kept_type(dimensions, measures, instruments))
    kept["point"][:, :dimensions] = blocks["embedding"]
    kept["point"][:, dimensions : dimensions + measures] = blocks["measures"]
    kept["instruments"], kept["start"] = blocks["instruments"] % _BUCKETS, blocks["start"]
    kept["pause"] = pause_code(blocks["pause"])
    kept["hour"] = market_hours(blocks["start"], time_zone)
    return kept


class Desk(NamedTuple):
    """Room to work on one agent's blocks, in plain arrays, so that one compiled loop serves every kind of block."""

    dimensions: int
    measures: int
    notes: int  # the lane at which they begin
    points: Array  # the kept blocks as float32, by position
    codes: Array  # the same rows as int16, in which the next four fields begin at these columns
    instruments: int
    ages: int
    hour: int
    pause: int
    starts: Array  # the same rows as int64, with the block's start last
    sums: Array  # (RING + 1, lanes)
    last_seen: Array  # for each bucket of instruments: the position of its latest block, and of its first

    @classmethod
    def for_blocks(cls, kept: Array, dimensions: int) -> Desk:
        """`kept` has `kept_type`."""
        notes = kept["point"].shape[1] - len(NOTES)
        points, codes, starts = (kept.view(f).reshape(-1, kept.itemsize // int(f[1])) for f in ("f4", "i2", "i8"))
        instruments, ages, hour, pause = [field[1] // 2 for field in (kept.dtype.fields or {}).values()][1:5]
        measures, last_seen = (notes - dimensions) // 2, np.full((_BUCKETS, 2), -1, np.int32)
        sums = np.zeros((RING + 1, lanes_of(dimensions, measures)))
        return cls(dimensions, measures, notes, points, codes, instruments, ages, hour, pause, starts, sums, last_seen)


@inlined
def lay_out(desk: Desk, start: int, end: int) -> None:
    """Begin work on an agent whose kept blocks are at these positions."""
    desk.sums[start & RING] = 0
    for at in range(start, end):
        _add(desk, at)


@inlined
def meet(desk: Desk, past: Array, first: int, at: int, memory: int) -> None:
    """Add a new block to those from `first` on. If that makes too many, the oldest goes into the agent's past."""
    point, codes, sums = desk.points[at], desk.codes[at], desk.sums
    near = max(at + 1 - STRETCH, first)
    far = max(near - LATELY, first)
    for lane in range(desk.dimensions, desk.dimensions + desk.measures):
        total = point[lane] + sums[at & RING, lane] - sums[near & RING, lane]
        point[lane + desk.measures] = total / (at + 1 - near)
    # The first block has nothing to be like, and counts as halfway.
    like = _product(point, sums[near & RING], sums[at & RING], desk.dimensions) / (at - near) if at > near else 0.5
    point[desk.notes + LIKE_NEIGHBOURS] = like
    if near > far:
        like = _product(point, sums[far & RING], sums[near & RING], desk.dimensions) / (near - far)
    point[desk.notes + LIKE_LATELY] = like
    lag, new = min(max((at - first) // 2, 1), STRETCH), 0
    for i in range(desk.ages - desk.instruments):
        seen = desk.last_seen[np.uint16(codes[desk.instruments + i])]
        codes[desk.ages + i] = min(at - seen[1], _OLDEST) if first <= seen[0] < at else 0
        new += codes[desk.ages + i] < lag
    point[desk.notes + NEW_INSTRUMENTS] = new * (at > first)
    _add(desk, at)
    if at - first == KEPT:
        before, after, fading = sums[first & RING], sums[(first + 1) & RING], 1 - 1 / memory
        for lane in range(len(past)):
            past[lane] = past[lane] * fading + (after[lane] - before[lane])


@inlined
def _add(desk: Desk, at: int) -> None:
    point, codes, before, after = desk.points[at], desk.codes[at], desk.sums[at & RING], desk.sums[(at + 1) & RING]
    squares = desk.notes + len(NOTES)
    for lane in range(squares):
        after[lane] = before[lane] + point[lane]
    for m in range(2 * desk.measures):
        after[squares + m] = before[squares + m] + np.float64(point[desk.dimensions + m]) ** 2
    after[-1] = before[-1] + 1
    for i in range(desk.ages - desk.instruments):
        seen = desk.last_seen[np.uint16(codes[desk.instruments + i])]
        seen[0], seen[1] = at, at - codes[desk.ages + i]


@inlined
def mean_of(desk: Desk, start: int, end: int, out: Array) -> None:
    """Of the blocks at these positions, in as many lanes as `out` has."""
    before, after, share = desk.sums[start & RING], desk.sums[end & RING], 1 / (end - start)
    for lane in range(len(out)):
        out[lane] = (after[lane] - before[lane]) * share


@inlined
def mean_until(desk: Desk, past: Array, first: int, end: int, out: Array) -> float:
    """The same for all of an agent's blocks before `end`. Returns their number, with older ones counting for less."""
    before, after, count = desk.sums[first & RING], desk.sums[end & RING], past[-1] + end - first
    share = 1 / count
    for lane in range(len(out)):
        out[lane] = (past[lane] + after[lane] - before[lane]) * share
    return float(count)


@summing
def _product(point: Array, before: Array, after: Array, dimensions: int) -> float:
    total = 0.0
    for d in range(dimensions):
        total += point[d] * (after[d] - before[d])
    return total
