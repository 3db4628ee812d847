"""Behaviour clusters: an embedding belongs to the nearest k-means centre."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.arrays import Array
from monitor.behavior.plane import Plane
from monitor.errors import MonitorError


@dataclass(frozen=True)
class Clusters:
    centres: Array
    """(clusters, dimensions) float32. A cluster's number is its row."""
    names: list[str]
    retired: list[int] = field(default_factory=list)
    """Numbers of an earlier model's clusters that matched none here. They get no window, and so no new meaning."""
    plane: Plane | None = None
    """For drawing; absent if t-SNE was switched off."""

    @property
    def numbers(self) -> list[int]:
        """The clusters that a window can belong to."""
        return [number for number in range(len(self.names)) if number not in self.retired]

    def assign(self, embeddings: Array) -> tuple[Array, Array]:
        """Each embedding's cluster (int32) and Euclidean distance to its centre (float32)."""
        # In double precision, so that the size of a batch cannot tip a near tie.
        points, centres = embeddings.astype(np.float64), self.centres.astype(np.float64)
        squared = (centres**2).sum(1) - 2 * points @ centres.T
        squared[:, self.retired] = np.inf
        cluster = squared.argmin(1)
        points -= centres[cluster]
        return cluster.astype(np.int32), np.sqrt(np.einsum("ij,ij->i", points, points)).astype(np.float32)

    def named(self, overrides: Mapping[int, str]) -> Clusters:
        """The same clusters, with a user's names in place of some of their own."""
        if unknown := sorted(set(overrides) - set(range(len(self.names)))):
            known = ", ".join(map(str, self.numbers))
            raise MonitorError(f"clusters.names: the model has no cluster {unknown[0]}; name one of {known}")
        return replace(self, names=[overrides.get(number, name) for number, name in enumerate(self.names)])
