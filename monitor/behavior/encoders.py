"""A trained encoder: windows of orders to embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from monitor.arrays import Array
from monitor.behavior import EMBEDDING_SIZE, pooled
from monitor.behavior.features import BY_COLUMNS, features
from monitor.settings.training import EncoderKind

# Orders embedded at once: the pooled encoder is fastest within the processor's cache, the LSTM on larger batches.
_CHUNK = {"pooled": 3200, "lstm": 12_800}
_WINDOWS = 512  # Taken at once by the last layers.


@dataclass(frozen=True)
class Inputs:
    """The features that an encoder reads, with their scaling on the training days."""

    names: list[str]
    mean: Array
    deviation: Array

    def read(self, orders: Array, starts: Array, length: int) -> Array:
        """float32 (windows, length, names), always finite."""
        return features(orders, starts, length, self.names, (self.mean, self.deviation))


@dataclass(frozen=True)
class Encoder:
    kind: EncoderKind
    inputs: Inputs
    weights: dict[str, Array]

    @property
    def dimensions(self) -> int:
        return len(self.weights["from_learned"]) if self.kind == "pooled" else EMBEDDING_SIZE

    @cached_property
    def columns(self) -> list[str]:
        """The optional fill columns that it was trained on."""
        used = set(self.inputs.names)
        return [column for columns, names in BY_COLUMNS.items() if used.intersection(names) for column in columns]

    def embed(self, orders: Array, starts: Array, length: int) -> Array:
        """float32 (windows, dimensions), for the windows `orders[start : start + length]`."""
        embeddings = np.empty((len(starts), self.dimensions), np.float32)
        (on_orders, on_windows), chunk = self._network, _CHUNK[self.kind] // length
        for first in range(0, len(starts), _WINDOWS):
            some = starts[first : first + _WINDOWS]
            inputs = (self.inputs.read(orders, some[at : at + chunk], length) for at in range(0, len(some), chunk))
            embeddings[first : first + _WINDOWS] = on_windows(np.concatenate(list(map(on_orders, inputs))))
        return embeddings

    @cached_property
    def _network(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """The layers that see each order, and those that see only a row a window."""
        if self.kind == "pooled":
            return partial(pooled.pool, self.weights), partial(pooled.head, self.weights)
        from monitor.behavior.networks import Lstm

        return Lstm.restored(len(self.inputs.names), self.weights).embed, np.asarray
