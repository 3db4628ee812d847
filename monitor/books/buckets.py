"""A book as a vector: the volume within each of some distances from the mid, on both sides (Bakhtiari)."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled

USABLE, EMPTY, ONE_SIDED, CROSSED, MALFORMED, NO_MAP = range(6)
REASONS = {EMPTY: "empty", ONE_SIDED: "one_sided", CROSSED: "crossed", MALFORMED: "malformed", NO_MAP: "no_map"}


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


@compiled
def bucket(levels: Levels, rows: Array, maps: Array, edges: Array, relative: Array) -> Array:
    """Cumulative volumes (rows, 2 * buckets) of usable books: the farthest bid bucket first, the farthest ask last.

    Book `rows[i]` is cut at `edges[maps[i]]`, which is (bid and ask, buckets - 1) distances from the mid, as
    fractions of it where `relative[maps[i]]`. What lies beyond the last edge belongs to the last bucket.
    """
    buckets = edges.shape[2] + 1
    volumes = np.zeros((len(rows), 2 * buckets))
    for i, row in enumerate(rows):
        bids, asks = levels
        mid = (bids.prices[bids.price_bounds[row]] + asks.prices[asks.price_bounds[row]]) / 2
        unit = abs(mid) if relative[maps[i]] else 1.0
        for s in range(2):
            side = levels[s]
            nearest, outward = buckets - 1 + s, 2 * s - 1
            first, first_size = side.price_bounds[row], side.size_bounds[row]
            j = 0
            for level in range(side.price_bounds[row + 1] - first):
                distance = abs(side.prices[first + level] - mid) / unit
                while j < buckets - 1 and distance > edges[maps[i], s, j]:
                    j += 1
                while j > 0 and distance <= edges[maps[i], s, j - 1]:  # Only if the levels are out of order.
                    j -= 1
                volumes[i, nearest + outward * j] += side.sizes[first_size + level]
            for j in range(1, buckets):
                volumes[i, nearest + outward * j] += volumes[i, nearest + outward * (j - 1)]
    return volumes


def depth_and_imbalance(volumes: Array) -> tuple[Array, Array]:
    """The volume on both sides together; and the bids' less the asks', over that, from -1 to 1."""
    depth = volumes[:, 0] + volumes[:, -1]
    return depth, (volumes[:, 0] - volumes[:, -1]) / np.where(depth > 0, depth, 1)
