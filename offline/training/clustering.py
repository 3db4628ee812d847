"""From an encoder to named clusters."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from monitor.analysis.clusters import cluster_sizes, quartiles, ratings
from monitor.analysis.names import name_clusters
from monitor.analysis.projection import project
from monitor.arrays import Array, ranges
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.behavior.indicators import MEASURES
from monitor.behavior.plane import Plane
from monitor.errors import MonitorError
from monitor.model import Behavior
from monitor.settings.config import Config
from offline.history import History
from offline.training.kmeans import elbow, elbow_curve, fit_centres
from offline.training.matching import renumber

MOST_WINDOWS = 100_000
"""More would not move a centre. An equal sample is exempt: its size is the user's choice."""
LANDMARKS = 1500


def sample_windows(history: History, agents: Array, config: Config) -> Array:
    """Starts of the windows that k-means sees, of the `agents` (a bool each) alone."""
    settings, rng = config.clusters, np.random.default_rng(config.training.seed)
    stride = 1 if settings.equal_sample else None
    starts = history.window_starts(config.windows.length, stride, config.windows.end_with_day)
    first = np.searchsorted(starts, history.bounds)
    available = np.diff(first) * agents
    wanted = np.minimum(
        settings.windows_per_agent, np.where(available, 2**62, 0) if settings.equal_sample else available
    )
    # Each agent's windows are taken evenly through its history, and again if an equal sample needs more than it has.
    steps = ranges(np.zeros_like(wanted), wanted) * np.repeat(available, wanted) // np.repeat(wanted, wanted)
    sample = starts[np.repeat(first[:-1], wanted) + steps]
    if len(sample) > MOST_WINDOWS and not settings.equal_sample:
        sample = np.sort(rng.choice(sample, MOST_WINDOWS, replace=False))
    if len(sample) < (settings.count or 0):
        raise MonitorError(f"{settings.count} clusters need more than the {len(sample)} windows here: ask for fewer")
    return np.asarray(sample)


def find_clusters(
    history: History, starts: Array, encoder: Encoder, config: Config, earlier: Behavior | None = None
) -> tuple[Clusters, pl.DataFrame, dict[str, Any]]:
    """The clusters, the windows at `starts` with their cluster, and the record. `earlier` lends numbers and names."""
    settings, seed = config.clusters, config.training.seed
    windows = history.window_frame(starts, encoder)
    embeddings = windows["embedding"].to_numpy()
    with threadpool_limits(1, "openmp"):  # Threads add up in no fixed order, so a seed would not repeat.
        curve = elbow_curve(embeddings, settings.elbow_limit, seed)
        if earlier:
            old = earlier.clusters.assign(earlier.encoder.embed(history.orders, starts, config.windows.length))[0]
            count = settings.count or len(earlier.clusters.numbers)
            clusters, record = _continued(embeddings, min(count, len(windows)), seed, earlier.clusters, old)
        else:
            clusters, record = _unnamed(fit_centres(embeddings, settings.count or elbow(curve), seed)), {}
        landmarks = project(windows, min(settings.tsne_windows, LANDMARKS), seed)
    windows = with_clusters(windows, clusters)
    record |= {
        "count": len(clusters.numbers),
        "chosen_by": "hand" if settings.count else "the earlier model" if earlier else "the elbow",
        "elbow": elbow(curve),
        "curve": [{"k": k, "unexplained": share} for k, share in enumerate(curve, 1)],
        **characterise(windows),
    }
    found = name_clusters(ratings(windows, MEASURES), taken=[name for name in clusters.names if name])
    names = [name or found[number] for number, name in enumerate(clusters.names)]
    plane = Plane(landmarks["embedding"].to_numpy(), landmarks["x", "y"].to_numpy()) if len(landmarks) else None
    return replace(clusters, names=names, plane=plane), windows, record


def with_clusters(windows: pl.DataFrame, clusters: Clusters) -> pl.DataFrame:
    cluster, distance = clusters.assign(windows["embedding"].to_numpy())
    return windows.with_columns(cluster=cluster, distance=distance)


def characterise(windows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {"sizes": cluster_sizes(windows), "quartiles": quartiles(windows), "ratings": ratings(windows)}


def _unnamed(centres: Array) -> Clusters:
    return Clusters(centres, [""] * len(centres))


def _continued(
    embeddings: Array, count: int, seed: int, earlier: Clusters, old: Array
) -> tuple[Clusters, dict[str, Any]]:
    """Clusters that follow the `earlier` ones where the data allows; `old` is each window's earlier cluster."""
    old_means = np.array([embeddings[old == number].mean(axis=0) for number in np.unique(old)])
    centres = fit_centres(embeddings, count, seed, preferred=old_means)
    clusters, matches = renumber(centres, _unnamed(centres).assign(embeddings)[0], earlier, old)
    return clusters, {"matching": matches}
