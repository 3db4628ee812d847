"""A book as a vector: the volume within each of some distances from the mid, on both sides (Bakhtiari)."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled

USABLE, EMPTY, ONE_SIDED, CROSSED, MALFORMED, NO_MAP = range(6)
REASONS = {EMPTY: "empty", ONE_SIDED: "one_sided", CROSSED: "crossed", MALFORMED: "malformed", NO_MAP: "no_map"}
_CELLS = 1024


class Side(NamedTuple):
    """Book i has the levels `prices[price_bounds[i] : price_bounds[i + 1]]`, best first; likewise its sizes."""

    price_bounds: Array
    prices: Array
    size_bounds: Array
    sizes: Array


class Levels(NamedTuple):
    bids: Side
    asks: Side


def levels_of(books: pl.DataFrame) -> Levels:
    """Views of the table's own memory."""

    def flat(name: str) -> list[Array]:
        lists = books[name].rechunk().to_arrow()
        views = [part.to_numpy(zero_copy_only=False) for part in (lists.offsets, lists.values)]
        for view in views:
            view.flags.writeable = False  # Numba compiles anew for each mix of flags.
        return views

    return Levels(*(Side(*flat(f"{side}_prices"), *flat(f"{side}_sizes")) for side in ("bid", "ask")))


@compiled
def inspect(levels: Levels) -> tuple[Array, Array]:
    """Each book's status, and its bid, ask, bid size and ask size (books, 4). A locked book is usable."""
    bids, asks = levels
    count = len(bids.price_bounds) - 1
    status, top = np.zeros(count, np.int8), np.full((count, 4), np.nan)
    for i in range(count):
        bid_levels, ask_levels = _level_count(bids, i), _level_count(asks, i)
        if min(bid_levels, ask_levels) < 0:
            status[i] = MALFORMED
        elif min(bid_levels, ask_levels) == 0:
            status[i] = ONE_SIDED if bid_levels + ask_levels else EMPTY
        else:
            top[i, 0], top[i, 2] = bids.prices[bids.price_bounds[i]], bids.sizes[bids.size_bounds[i]]
            top[i, 1], top[i, 3] = asks.prices[asks.price_bounds[i]], asks.sizes[asks.size_bounds[i]]
            if not np.isfinite(top[i, 0] + top[i, 1] + top[i, 2] + top[i, 3]):
                status[i] = MALFORMED
            elif top[i, 0] > top[i, 1]:
                status[i] = CROSSED
    return status, top


@compiled
def _level_count(side: Side, i: int) -> int:
    """-1 if prices and sizes disagree."""
    count: int = side.price_bounds[i + 1] - side.price_bounds[i]
    return count if count == side.size_bounds[i + 1] - side.size_bounds[i] else -1


class Rulers(NamedTuple):
    """Several maps' bucket edges, with a table that nearly always gives a level's bucket without a search."""

    edges: Array  # (maps, bid and ask, buckets): distances from the mid; the last is infinite.
    relative: Array  # (maps,): whether they are fractions of the mid.
    cells_a_unit: Array  # (maps, bid and ask)
    first_bucket: Array  # (maps, bid and ask, cells): the nearest bucket that a cell touches.


def rulers_of(edges: Array, relative: Array) -> Rulers:
    """`edges` is (maps, bid and ask, buckets - 1)."""
    cells_a_unit = (_CELLS - 2) / np.maximum(edges[..., -1], 1e-300)
    edge_cells = np.floor(edges * cells_a_unit[..., None])
    first_bucket = (edge_cells[..., None] < np.arange(_CELLS)).sum(2, dtype=np.uint8)
    return Rulers(np.insert(edges, edges.shape[2], np.inf, axis=2), relative, cells_a_unit, first_bucket)


@compiled
def bucket(levels: Levels, rows: Array, maps: Array, rulers: Rulers) -> Array:
    """Cumulative volumes (rows, 2 * buckets) of usable books: the farthest bid bucket first, the farthest ask last.

    Book `rows[i]` is measured with the ruler `maps[i]`.
    """
    bids, asks = levels
    edges, relative, cells_a_unit, first_bucket = rulers
    buckets = edges.shape[2]
    volumes, own = np.empty((len(rows), 2 * buckets)), np.zeros(buckets)
    for s, (price_bounds, prices, size_bounds, sizes) in enumerate(levels):
        for i in range(len(rows)):
            row, ruler = rows[i], np.uint64(maps[i])  # Unsigned indices spare Numba's test for negative ones.
            mid = (bids.prices[bids.price_bounds[row]] + asks.prices[asks.price_bounds[row]]) / 2
            unit, scale = abs(mid) if relative[ruler] else 1.0, cells_a_unit[ruler, s]
            first, first_size = np.uint64(price_bounds[row]), np.uint64(size_bounds[row])
            for level in range(np.uint64(price_bounds[row + 1] - price_bounds[row])):
                distance = abs(prices[first + level] - mid) / unit
                cell = distance * scale if distance * scale < _CELLS - 1 else _CELLS - 1
                j = np.uint64(first_bucket[ruler, s, np.uint32(cell)])
                while distance > edges[ruler, s, j]:
                    j += np.uint64(1)
                own[j] += sizes[first_size + level]
            total = 0.0
            for k in range(buckets):
                total += own[k]
                own[k] = 0
                volumes[i, np.uint64(buckets + k if s else buckets - 1 - k)] = total
    return volumes


def depth_and_imbalance(volumes: Array) -> tuple[Array, Array]:
    """The volume on both sides together; and the bids' less the asks', over that, from -1 to 1."""
    depth = volumes[:, 0] + volumes[:, -1]
    return depth, (volumes[:, 0] - volumes[:, -1]) / np.where(depth > 0, depth, 1)
