"""How well maps fit some books."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from monitor.arrays import Array
from monitor.books.map import BookMap, Placed, StackedMaps, keys_of
from offline.training.book_sample import Books, batches


def evaluate_maps(maps: Mapping[str, BookMap], books: Books) -> dict[str, Any]:
    """`instruments`: the scores of each map that got a book; `skipped`: the other books, by reason.

    Unexplained variance is the mean squared distance to the winner over the books' variance, on raw volumes
    (None if they do not vary). Topographic error is the share of books whose two nearest neurons do not touch.
    """
    stacked, skipped = StackedMaps(maps), Counter[str]()
    scores = {name: _Score(book_map) for name, book_map in maps.items()}
    for batch in batches(books):
        for part in batch.iter_slices():
            placed = stacked.place(part, keys_of(part["instrument"]))
            skipped += placed.skipped
            for number in np.unique(placed.maps):
                scores[stacked.instruments[number]].add(placed, placed.maps == number)
    return {"instruments": {n: s.result() for n, s in scores.items() if s.hits.any()}, "skipped": dict(skipped)}


class _Score:
    def __init__(self, book_map: BookMap) -> None:
        self.hits = np.zeros(len(book_map.weights), np.int64)
        self._weights, self._neighbours = book_map.weights, book_map.neighbours
        self._origin: Array | None = None  # Sums are taken about the first book, so that the variance keeps its digits.
        self._sum = np.zeros(self._weights.shape[1])
        self._squares = self._errors = 0.0
        self._apart = self._unfamiliar = 0

    def add(self, placed: Placed, own: Array) -> None:
        winners = placed.neurons[own]
        if self._origin is None:
            self._origin = placed.volumes[own][0].copy()
        volumes, weights = placed.volumes[own] - self._origin, self._weights - self._origin
        farness = (weights**2).sum(1) - 2 * volumes @ weights.T
        farness[np.arange(len(winners)), winners] = np.inf
        self.hits += np.bincount(winners, minlength=len(self.hits))
        self._sum += volumes.sum(0)
        self._squares += (volumes**2).sum()
        self._errors += (placed.distances[own] ** 2).sum()
        self._apart += int((~self._neighbours[winners, farness.argmin(1)]).sum())
        self._unfamiliar += int(placed.unfamiliar[own].sum())

    def result(self) -> dict[str, Any]:
        books = int(self.hits.sum())
        scatter = self._squares - (self._sum**2).sum() / books
        return {
            "books": books,
            "unexplained_variance": float(self._errors / scatter) if scatter > 0 else None,
            "topographic_error": self._apart / books,
            "unfamiliar_share": self._unfamiliar / books,
            "neurons_used": int(np.count_nonzero(self.hits)),
        }
