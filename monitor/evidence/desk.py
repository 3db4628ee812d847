"""An agent's kept blocks, and the running sums over them that make each comparison cheap.

A block's *point* is its embedding, its measures, and two numbers that say how new it was when it came. Points are
stored as whole numbers, whose sums are exact wherever a batch begins.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, borrowed, compiled, inlined, summing
from monitor.events import as_datetime

UNIT, MEASURE_UNIT = 16384, 256
STRETCH = 5  # blocks
LAGS = (1, 2, 3, 5, 8, 12, 19, 30)
LAG_PLACES = np.searchsorted(LAGS, np.arange(LAGS[-1] + 1))  # of the least lag that is no less than each number
_BUCKETS = 1 << 14  # for instruments
_OLDEST = 255


@cache
def kept_type(dimensions: int, measures: int, instruments: int) -> np.dtype[Any]:
    """What is stored of a block."""
    return np.dtype(
        [
            ("point", "i2", (dimensions + measures + 2,)),
            ("nearest", "i2", (len(LAGS),)),  # its likeness to the nearest block that is at least each lag older
            ("instruments", "i2", (instruments,)),  # the bucket of each order's
            ("ages", "i2", (instruments,)),  # blocks since the agent took up each
            ("hour", "i2"),  # on the market's clock
            ("pause", "i2"),  # as a logarithm
            ("start", "i8"),
        ],
        align=True,
    )


def pause_code(seconds: Any) -> Any:
    return np.floor(np.log2(1 + seconds / 3600))


def as_kept(blocks: Array, time_zone: str) -> Array:
    embeddings, measures = blocks["embedding"], blocks["measures"]
    kept = np.zeros(len(blocks), kept_type(embeddings.shape[1], measures.shape[1], blocks["instruments"].shape[1]))
    kept["point"][:, :-2] = np.rint(np.hstack([embeddings * UNIT, measures * MEASURE_UNIT]))
    kept["instruments"], kept["start"] = blocks["instruments"] % _BUCKETS, blocks["start"]
    kept["pause"] = pause_code(blocks["pause"])
    local = as_datetime(pl.lit(pl.Series(np.ascontiguousarray(blocks["start"])))).dt.convert_time_zone(time_zone)
    kept["hour"] = pl.select(local.dt.hour()).to_series()
    return kept


class Desk(NamedTuple):
    """Room to work on one agent's blocks, in plain arrays, so that one compiled loop serves every kind of block.

    A *position* is in `kept`. A *row* counts from the first block that was laid out.
    """

    kept: Array  # int16 (positions, columns): the point is first, and the next five fields begin at these columns
    nearest: int
    instruments: int
    ages: int
    hour: int
    pause: int
    starts: Array  # the same rows as int64, with the block's start last
    embeddings: Array
    sums: Array  # of the points before each row
    squares: Array  # likewise, of the measures
    stretches: Array  # the unit mean embedding of each run of blocks
    stretch_sums: Array  # (measures, stretches)
    last_seen: Array  # for each bucket of instruments: the position of its latest block, and of its first
    likeness: Array

    @classmethod
    def for_blocks(cls, kept: Array, rows: int, dimensions: int) -> "Desk":
        """`kept` has `kept_type`, and at most `rows` of it will be laid out at once."""
        lanes, stretches = kept["point"].shape[1], rows // STRETCH + 2
        nearest, instruments, ages, hour, pause = [field[1] // 2 for field in (kept.dtype.fields or {}).values()][1:6]
        return cls(
            kept.view(np.int16).reshape(-1, kept.itemsize // 2),
            *(nearest, instruments, ages, hour, pause),
            kept.view(np.int64).reshape(-1, kept.itemsize // 8),
            np.empty((rows, dimensions), np.float32),
            np.zeros((rows + 1, lanes)),
            np.zeros((rows + 1, lanes - dimensions - 2)),
            np.empty((stretches, dimensions), np.float32),
            np.empty((lanes - dimensions - 2, stretches), np.int32),
            np.full((_BUCKETS, 2), -1, np.int32),
            np.empty(rows, np.float32),
        )


@inlined
def uncounted(desk: Desk) -> Desk:
    return Desk(
        borrowed(desk.kept),
        desk.nearest,
        desk.instruments,
        desk.ages,
        desk.hour,
        desk.pause,
        borrowed(desk.starts),
        borrowed(desk.embeddings),
        borrowed(desk.sums),
        borrowed(desk.squares),
        borrowed(desk.stretches),
        borrowed(desk.stretch_sums),
        borrowed(desk.last_seen),
        borrowed(desk.likeness),
    )


@inlined
def meet(desk: Desk, base: int, first: int, row: int) -> None:
    """Note how new the block at `base + row` is, against those from `base + first` on."""
    at, count, block = base + row, row - first, desk.kept[base + row]
    _scale(block, 1 / UNIT, desk.embeddings[row])
    if count:
        np.dot(desk.embeddings[first:row], desk.embeddings[row], desk.likeness[:count])
    best, done = -1.0, 0
    for place in range(len(LAGS) - 1, -1, -1):
        upto = min(max(count + 1 - LAGS[place], 1), count)
        best, done = _greatest(desk.likeness[done:upto], best), upto
        block[desk.nearest + place] = np.rint(best * UNIT) if count else 0
    lag, new = min(max(count // 2, 1), STRETCH), 0
    for i in range(desk.ages - desk.instruments):
        latest, earliest = desk.last_seen[block[desk.instruments + i]]
        block[desk.ages + i] = min(at - earliest, _OLDEST) if base + first <= latest < at else 0
        new += block[desk.ages + i] < lag
    # The first block has nothing to be like, and counts as halfway.
    block[desk.nearest - 2] = min(UNIT - block[desk.nearest + LAG_PLACES[lag]], 2 * UNIT - 1) if count else UNIT // 2
    block[desk.nearest - 1] = new * (count > 0)


@compiled
def lay_out(desk: Desk, base: int, start: int, end: int, phase: int) -> None:
    """Add these rows to the desk. A stretch ends where a row's count and `phase` make a multiple of STRETCH."""
    dimensions, sums = desk.embeddings.shape[1], desk.sums
    for row in range(start, end):
        block, before, after = desk.kept[base + row], sums[row], sums[row + 1]
        _scale(block, 1 / UNIT, desk.embeddings[row])
        for d in range(len(after)):
            after[d] = before[d] + block[d]
        for m in range(desk.squares.shape[1]):
            desk.squares[row + 1, m] = desk.squares[row, m] + np.float64(block[dimensions + m]) ** 2
        for i in range(desk.ages - desk.instruments):
            seen = desk.last_seen[np.uint16(block[desk.instruments + i])]
            seen[0], seen[1] = base + row, base + row - block[desk.ages + i]
        if (row + 1 + phase) % STRETCH == 0 and row + 1 >= STRETCH:
            stretch, before = (row + phase) // STRETCH, sums[row + 1 - STRETCH]
            direction(before, after, desk.stretches[stretch])
            for m in range(desk.squares.shape[1]):
                desk.stretch_sums[m, stretch] = after[dimensions + m] - before[dimensions + m]


@summing
def direction(before: Array, after: Array, out: Array) -> None:
    """The unit mean embedding of the rows between two running sums."""
    square = 1.0
    for d in range(len(out)):
        square += (after[d] - before[d]) ** 2
    scale = 1 / np.sqrt(square)
    for d in range(len(out)):
        out[d] = (after[d] - before[d]) * scale


@inlined
def _scale(block: Array, factor: float, out: Array) -> None:
    for d in range(len(out)):
        out[d] = block[d] * np.float32(factor)


@summing
def _greatest(values: Array, least: float) -> float:
    best = np.float32(least)
    for i in range(len(values)):
        best = values[i] if values[i] > best else best
    return float(best)
