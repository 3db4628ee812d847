"""Which agents behave alike: those whose mean embeddings are near."""

import numpy as np
import polars as pl

from monitor.arrays import Array

LOOK_ALIKES = 5


class MeanEmbeddings:
    """Each agent's mean embedding, gathered a batch of windows at a time."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self._keys, self._counts = np.zeros(0, np.uint64), np.zeros(0)  # Sorted hashes of the agents' names.
        self._sums: Array = np.zeros((0, dimensions))

    def add(self, agents: pl.Series, embeddings: Array) -> None:
        """`embeddings` is (windows, dimensions), and `agents` names each window's."""
        keys = agents.hash().to_numpy()
        order = np.argsort(keys, kind="stable")
        distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        new = np.setdiff1d(distinct, self._keys, assume_unique=True)
        if len(new):
            at = np.searchsorted(self._keys, new)
            self._keys, self._counts = np.insert(self._keys, at, new), np.insert(self._counts, at, 0)
            self._sums = np.insert(self._sums, at, 0, axis=0)
        rows = np.searchsorted(self._keys, distinct)
        self._sums[rows] += np.add.reduceat(embeddings[order], starts)
        self._counts[rows] += counts

    def keep(self, agents: pl.Series) -> None:
        """Forget all others."""
        kept = np.isin(self._keys, agents.hash().to_numpy())
        self._keys, self._counts, self._sums = self._keys[kept], self._counts[kept], self._sums[kept]

    def look_alikes(self, agents: pl.Series, among: pl.Series) -> pl.DataFrame:
        """agent, look_alike, distance: for each of `agents`, the nearest others of `among`, which includes them.

        A distance of 1 is that to the median other agent.
        """
        among = among.filter(np.isin(among.hash().to_numpy(), self._keys))
        rows = np.searchsorted(self._keys, among.hash().to_numpy())
        means = self._sums[rows] / self._counts[rows, None]
        own = np.flatnonzero(among.is_in(agents.implode()))
        count = min(LOOK_ALIKES, len(among) - 1)
        if count < 1:
            return pl.DataFrame(schema={"agent": pl.String, "look_alike": pl.String, "distance": pl.Float64})
        squared = (means[own] ** 2).sum(1)[:, None] + (means**2).sum(1) - 2 * means[own] @ means.T
        apart = np.sqrt(squared.clip(0).astype(np.float32))
        apart[np.arange(len(own)), own] = np.inf
        ranked = np.sort(apart, axis=1)
        median = (ranked[:, (len(among) - 2) // 2] + ranked[:, (len(among) - 1) // 2]) / 2
        nearest = np.argpartition(apart, count - 1, axis=1)[:, :count]
        distance = np.take_along_axis(apart, nearest, 1) / np.where(median > 0, median, 1)[:, None]
        names = {"agent": among.gather(own.repeat(count)), "look_alike": among.gather(nearest.ravel())}
        return pl.DataFrame({**names, "distance": distance.ravel().astype(float)}).sort(
            "agent", "distance", "look_alike"
        )
