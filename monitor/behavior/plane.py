"""A t-SNE picture made once, at training, on which later windows are placed without running t-SNE again."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array

_NEIGHBOURS = 5
_REACH = 0.05  # Of the picture's width.
_CHUNK = 2048


@dataclass(frozen=True)
class Plane:
    landmarks: Array
    """(landmarks, dimensions): embeddings of training windows."""
    places: Array
    """(landmarks, 2): where t-SNE put each."""

    def place(self, embeddings: Array) -> Array:
        """(windows, 2): each embedding among its nearest landmarks."""
        chunks = np.array_split(embeddings, len(embeddings) // _CHUNK + 1)
        return np.concatenate([self._place(chunk) for chunk in chunks])

    def _place(self, embeddings: Array) -> Array:
        squared = (embeddings**2).sum(1)[:, None] + (self.landmarks**2).sum(1) - 2 * embeddings @ self.landmarks.T
        near = np.argpartition(squared, range(min(_NEIGHBOURS, len(self.places))), axis=1)[:, :_NEIGHBOURS]
        places = self.places[near]
        weights = 1 / (np.take_along_axis(squared, near, 1).clip(0) + 1e-9)
        # A neighbour on another island would pull the window into the empty space between the two.
        weights *= np.linalg.norm(places - places[:, :1], axis=2) <= _REACH * np.ptp(self.places)
        return np.asarray((places * weights[..., None]).sum(1) / weights.sum(1)[:, None], np.float32)
