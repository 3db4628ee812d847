"""A trained self-organising map of one instrument's books, and the placing of books on such maps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.books.buckets import Levels, bucket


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
        return np.isclose(np.linalg.norm(self.coordinates[:, None] - self.coordinates, axis=2), 1)

    @property
    def neighbour_distances(self) -> Array:
        """(neurons,): the mean distance from each neuron's weights to its neighbours', the U-matrix."""
        neuron, neighbour = np.nonzero(self.neighbours)
        distances = np.linalg.norm(self.weights[neuron] - self.weights[neighbour], axis=1)
        return np.bincount(neuron, distances) / np.bincount(neuron)

    def samples_of(self, neuron: int) -> Array:
        samples: Array = self.samples[self.sample_neurons == neuron]
        return samples


class Atlas:
    """A model's maps, stacked so that books of many instruments are placed in one pass. They have one shape."""

    def __init__(self, maps: Mapping[str, BookMap]) -> None:
        keys = pl.Series(list(maps), dtype=pl.String).hash().to_numpy()
        self._keys = np.sort(keys)
        unsorted = list(maps.values())
        ordered = [unsorted[i] for i in np.argsort(keys)]
        self._edges = np.array([m.edges for m in ordered] or np.zeros((0, 2, 1)))
        self._relative = np.array([m.relative for m in ordered], dtype=bool)
        self._weights = np.array([m.weights.T for m in ordered] or np.zeros((0, 4, 1)), order="C")
        self.unfamiliar_distances = np.array([m.unfamiliar_distance for m in ordered])

    def find(self, instruments: Array) -> Array:
        """The number of each hashed instrument's map, or -1."""
        first = np.searchsorted(self._keys, instruments)
        return np.where(first < np.searchsorted(self._keys, instruments, side="right"), first, -1)

    def place(self, levels: Levels, rows: Array, maps: Array) -> tuple[Array, Array, Array]:
        """The volumes, neurons and distances of the usable books `rows`, each on its own map."""
        volumes = bucket(levels, rows, maps, self._edges, self._relative)
        return volumes, *nearest(volumes, maps, self._weights)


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
