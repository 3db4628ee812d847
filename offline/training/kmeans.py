"""K-means on embeddings, and the elbow that chooses k."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from monitor.arrays import Array

_ELBOW_WINDOWS = 10_000
_WINDOWS_A_CLUSTER = 10  # With fewer, the curve falls only because each window nears a cluster of its own.
_STARTS, _ELBOW_STARTS = 10, 3
_TOLERANCE = 1.05


def fit_centres(embeddings: Array, count: int, seed: int, preferred: Array | None = None) -> Array:
    """(count, dimensions) centres, that of the largest cluster first.

    K-means has many optima of almost equal merit. The one next to the `preferred` centres wins unless it is clearly
    worse, so that retraining does not redraw borders for nothing.
    """
    best = _fit(embeddings, KMeans(count, n_init=_STARTS, random_state=seed))
    if preferred is not None and len(preferred) == count:
        continued = _fit(embeddings, KMeans(count, init=preferred, n_init=1, random_state=seed))
        best = continued if continued.inertia_ <= _TOLERANCE * best.inertia_ else best
    sizes = np.bincount(best.labels_, minlength=count)
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return np.asarray(best.cluster_centers_[largest_first], np.float32)


def elbow_curve(embeddings: Array, limit: int, seed: int) -> Array:
    """The share of the variance that k clusters leave unexplained, for k from 1 to at most `limit`."""
    sample = np.random.default_rng(seed).permutation(embeddings)[:_ELBOW_WINDOWS]
    counts = range(1, min(limit, len(sample), max(3, len(sample) // _WINDOWS_A_CLUSTER)) + 1)
    inertia = np.array([_fit(sample, KMeans(k, n_init=_ELBOW_STARTS, random_state=seed)).inertia_ for k in counts])
    return np.asarray(inertia / (inertia[0] or 1))


def elbow(curve: Array) -> int:
    """The k at which the curve lies farthest below the line between its ends; at least 2.

    As distances: in squares, the first large steps would hide a later one that removes most of what is left.
    """
    distances = np.sqrt(curve)
    chord = np.linspace(distances[0], distances[-1], len(distances))
    return max(2, int((chord - distances).argmax()) + 1)


def _fit(embeddings: Array, kmeans: KMeans) -> KMeans:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Fewer distinct windows than k.
        return kmeans.fit(embeddings)
