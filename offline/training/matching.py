"""Keeping cluster numbers and names through retraining, by comparing two models on the same windows."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array
from monitor.behavior.clusters import Clusters

OVERLAP = 0.5
"""Two clusters match if more than this share of the windows in either is in both, so none can have two partners."""


@dataclass(frozen=True)
class Match:
    """One cluster's fate: `kept` (in both models), `new` (only in the new one) or `retired` (only in the old)."""

    cluster: int
    status: str
    overlap: float
    """With its partner, or with the `nearest` if it has none."""
    nearest: int | None
    """The other model's cluster with which it shares the most windows, if any."""


def renumber(centres: Array, new: Array, earlier: Clusters, old: Array) -> tuple[Clusters, list[Match]]:
    """Clusters with these centres, under the numbers and names of the `earlier` ones that hold the same windows.

    `new` and `old` give each window's row in `centres` and its cluster in `earlier`. A centre without a partner gets
    an unused number and an empty name; an earlier cluster without one is retired.
    """
    overlap = _overlap(new, old, len(centres), len(earlier.names))
    rows, partners = np.nonzero(overlap > OVERLAP)
    numbers = np.full(len(centres), -1)
    numbers[rows] = partners
    added = np.flatnonzero(numbers < 0)
    numbers[added] = len(earlier.names) + np.arange(len(added))

    names = earlier.names + [""] * len(added)
    placed = np.zeros((len(names), centres.shape[1]), np.float32)
    placed[numbers] = centres
    retired = sorted(set(range(len(names))) - set(numbers.tolist()))

    matches = [Match(int(n), "kept", float(overlap[row, n]), int(n)) for row, n in zip(rows, partners, strict=True)]
    matches += [_unmatched(int(numbers[row]), "new", overlap[row], np.arange(len(names))) for row in added]
    matches += [_unmatched(n, "retired", overlap[:, n], numbers) for n in retired if n not in earlier.retired]
    return Clusters(placed, names, retired), sorted(matches, key=lambda match: match.cluster)


def _overlap(new: Array, old: Array, rows: int, columns: int) -> Array:
    """(new clusters, old clusters): the Jaccard index of their windows."""
    both = np.bincount(new * columns + old, minlength=rows * columns).reshape(rows, columns)
    return np.asarray(both / np.maximum(both.sum(1)[:, None] + both.sum(0) - both, 1))


def _unmatched(cluster: int, status: str, overlaps: Array, numbers: Array) -> Match:
    nearest = int(numbers[overlaps.argmax()]) if overlaps.any() else None
    return Match(cluster, status, float(overlaps.max()), nearest)
