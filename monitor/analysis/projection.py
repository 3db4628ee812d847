"""The paper's picture of behaviour: embeddings reduced by PCA, then placed on a plane by t-SNE."""

import numpy as np
import polars as pl

from monitor.arrays import Array

PCA_EMBEDDING_SIZE = 20
_PERPLEXITY = 30
_FEWEST_WINDOWS = 5


def project(windows: pl.DataFrame, limit: int, seed: int = 0) -> pl.DataFrame:
    """A random sample of at most `limit` windows, with t-SNE's `x` and `y`; none if it would be tiny."""
    size = min(limit, len(windows))
    if size < _FEWEST_WINDOWS:
        return windows.with_columns(x=pl.lit(0.0, pl.Float32), y=pl.lit(0.0, pl.Float32)).clear()
    sample = windows[np.sort(np.random.default_rng(seed).choice(len(windows), size, replace=False))]
    x, y = _plane(sample["embedding"].to_numpy(), seed).astype(np.float32).T
    return sample.with_columns(x=x, y=y)


def _plane(embeddings: Array, seed: int) -> Array:
    """(windows, dimensions) to (windows, 2)."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if (embeddings == embeddings[0]).all():  # t-SNE would divide by their spread.
        return np.zeros((len(embeddings), 2))
    reduced = PCA(min(PCA_EMBEDDING_SIZE, *embeddings.shape), random_state=seed).fit_transform(embeddings)
    # From a PCA start the picture has settled after half of the usual 1,000 rounds.
    tsne = TSNE(perplexity=min(_PERPLEXITY, (len(reduced) - 1) / 3), max_iter=500, angle=0.7, random_state=seed)
    return np.asarray(tsne.fit_transform(reduced))
