"""A trained self-organising map of one instrument's books, and the placing of books on such maps."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.books.buckets import MALFORMED, NO_MAP, REASONS, USABLE, bucket, inspect, levels_of, rulers_of


@dataclass(frozen=True)
class BookMap:
    """A book is 2 * buckets cumulative volumes, from the farthest bid bucket through the mid to the farthest ask."""

    edges: Array  # (bid and ask, buckets - 1): distances from the mid. The last bucket has no end.
    relative: bool  # The edges are fractions of the mid; else prices, as a training mid was zero or less.
    weights: Array  # (neurons, 2 * buckets)
    coordinates: Array  # (neurons, 2): hexagon centres, 1 from their neighbours, in horizontal rows.
    unfamiliar_distance: float
    hits: Array  # (neurons,): training books.
    mean_books: Array  # (neurons, 2 * buckets); the weights of a neuron without hits.
    samples: Array  # (samples, 2 * buckets): a few training books of each neuron.
    sample_neurons: Array  # (samples,)
    descriptions: list[str]

    @property
    def neighbours(self) -> Array:
        """(neurons, neurons): whether two hexagons touch."""
        touching: Array = np.isclose(np.linalg.norm(self.coordinates[:, None] - self.coordinates, axis=2), 1)
        return touching

    @property
    def neighbour_distances(self) -> Array:
        """(neurons,): the mean distance from each neuron's weights to its neighbours', the U-matrix."""
        neuron, neighbour = np.nonzero(self.neighbours)
        distances = np.linalg.norm(self.weights[neuron] - self.weights[neighbour], axis=1)
        return np.bincount(neuron, distances) / np.bincount(neuron)

    def samples_of(self, neuron: int) -> Array:
        samples: Array = self.samples[self.sample_neurons == neuron]
        return samples


class Placed(NamedTuple):
    status: Array  # Of every book, as is `top` (books, 4). The rest is of the books `rows`, which got a neuron.
    top: Array
    rows: Array
    maps: Array
    volumes: Array
    neurons: Array
    distances: Array
    unfamiliar: Array

    @property
    def skipped(self) -> Counter[str]:
        counts = np.bincount(self.status, minlength=len(REASONS) + 1)
        return Counter({reason: int(counts[code]) for code, reason in REASONS.items() if counts[code]})


class StackedMaps:
    """A model's maps, stacked so that books of many instruments are placed in one pass. They have one shape."""

    def __init__(self, maps: Mapping[str, BookMap]) -> None:
        names = pl.Series(list(maps), dtype=pl.String)
        self.instruments: list[str] = names.gather(np.argsort(keys_of(names))).to_list()
        self._keys = np.sort(keys_of(names))
        ordered = [maps[name] for name in self.instruments]
        edges = np.array([m.edges for m in ordered] or np.zeros((0, 2, 1)))
        self._rulers = rulers_of(edges, np.array([m.relative for m in ordered], dtype=bool))
        self._weights = np.array([m.weights.T for m in ordered] or np.zeros((0, 4, 1)), order="C")
        self._limits = np.array([m.unfamiliar_distance for m in ordered])

    def place(self, books: pl.DataFrame, keys: Array) -> Placed:
        """`keys` are those of the books' instruments. `Placed.maps` counts in `self.instruments`."""
        levels = levels_of(books)
        status, top = inspect(levels)
        maps = np.searchsorted(self._keys, keys)
        status[(status == USABLE) & (maps == np.searchsorted(self._keys, keys, side="right"))] = NO_MAP
        rows = np.flatnonzero(status == USABLE)
        maps = maps[rows]
        volumes = bucket(levels, rows, maps, self._rulers)
        neurons, distances = nearest(volumes, maps, self._weights)
        placed = [rows, maps, volumes, neurons, distances, distances > self._limits[maps]]
        if not (finite := np.isfinite(distances)).all():
            status[rows[~finite]] = MALFORMED
            placed = [column[finite] for column in placed]
        return Placed(status, top, *placed)


def keys_of(instruments: pl.Series) -> Array:
    """Hashes that stand for instruments within this process; they are never stored."""
    return instruments.hash().to_numpy(writable=True)


@compiled
def nearest(volumes: Array, maps: Array, weights: Array) -> tuple[Array, Array]:
    """Each book's winner and Euclidean distance to it. `weights` is (maps, 2 * buckets, neurons).

    Neurons are the inner loop, which vectorises without reordering any sum: the batch cannot affect a result.
    """
    winners, distances = np.zeros(len(volumes), np.int32), np.empty(len(volumes))
    squares = np.empty(weights.shape[2])
    for i in range(len(volumes)):
        squares[:] = 0
        own = weights[maps[i]]
        for j in range(0, volumes.shape[1], 2):
            first, second = volumes[i, j], volumes[i, j + 1]
            for neuron in range(len(squares)):
                squares[neuron] += (first - own[j, neuron]) ** 2 + (second - own[j + 1, neuron]) ** 2
        winner, least = 0, squares[0]
        for neuron in range(1, len(squares)):
            if squares[neuron] < least:
                winner, least = neuron, squares[neuron]
        winners[i], distances[i] = winner, np.sqrt(least)
    return winners, distances
