"""Equal-volume buckets and a hexagonal self-organising map for each instrument."""

import numpy as np
import polars as pl
from minisom import MiniSom

from monitor.arrays import Array
from monitor.books.buckets import bucket, depth_and_imbalance, levels_of, rulers_of
from monitor.books.map import BookMap, nearest
from monitor.settings.books import BookSettings
from offline.training.book_sample import Books, training_books

_SAMPLES_A_NEURON = 6


def train_maps(books: Books, settings: BookSettings, seed: int) -> dict[str, BookMap]:
    """A map for each instrument that has enough usable books, busiest first. `books` is a table, or batches."""
    chosen = training_books(books, settings, np.random.default_rng(seed))
    return {name: _train_map(own, settings, np.random.default_rng(seed)) for name, own in chosen.items()}


def equal_volume_edges(books: pl.DataFrame, buckets: int) -> tuple[Array, bool]:
    """Distances from the mid (bid and ask, buckets - 1), and whether they are fractions of it."""
    mids = ((books["bid_prices"].list.first() + books["ask_prices"].list.first()) / 2).to_numpy()
    relative = bool((mids > 0).all())
    edges = []
    for side in ("bid", "ask"):
        mid = np.repeat(mids, books[f"{side}_prices"].list.len())
        prices, sizes = (books[f"{side}_{part}"].explode().to_numpy() for part in ("prices", "sizes"))
        distances = np.abs(prices - mid) / (mid if relative else 1)
        order = np.argsort(distances)
        volume = np.cumsum(sizes[order])
        edges.append(distances[order[np.searchsorted(volume, volume[-1] * np.arange(1, buckets) / buckets)]])
    return np.array(edges), relative


def _train_map(books: pl.DataFrame, settings: BookSettings, rng: np.random.Generator) -> BookMap:
    published = settings.recipe == "published"
    books = books if published else _without_giants(books)
    edges, relative = equal_volume_edges(books, settings.buckets)
    only_map = np.zeros(len(books), np.int64)
    volumes = bucket(levels_of(books), np.arange(len(books)), only_map, rulers_of(edges[None], np.array([relative])))
    weights, coordinates = (_published_som if published else _default_som)(volumes, settings, rng)
    winners, distances = nearest(volumes, only_map, np.array([weights.T], order="C"))

    members = [rng.permutation(np.flatnonzero(winners == neuron)) for neuron in range(len(weights))]
    mean_books = np.array([volumes[own].mean(0) if len(own) else weights[n] for n, own in enumerate(members)])
    sampled = np.concatenate([own[:_SAMPLES_A_NEURON] for own in members])
    # The floor is for books that never vary in training, where any change at all would be unfamiliar.
    unfamiliar = max(1.5 * np.quantile(distances, 0.99), 0.05 * np.linalg.norm(volumes.mean(0)))
    return BookMap(
        edges=edges,
        relative=relative,
        weights=weights,
        coordinates=coordinates,
        unfamiliar_distance=float(unfamiliar),
        hits=np.bincount(winners, minlength=len(weights)),
        mean_books=mean_books,
        samples=volumes[sampled],
        sample_neurons=winners[sampled],
        descriptions=describe(mean_books, usual_depth=float(np.median(depth_and_imbalance(volumes)[0]))),
    )


def _without_giants(books: pl.DataFrame) -> pl.DataFrame:
    """Without this, one mistyped size would decide the buckets' edges and most of the variance."""
    depth = pl.col("bid_sizes").list.sum() + pl.col("ask_sizes").list.sum()
    return books.filter(depth <= 20 * depth.quantile(0.99, "lower"))


def _published_som(volumes: Array, settings: BookSettings, rng: np.random.Generator) -> tuple[Array, Array]:
    """Raw volumes, in order of time, from random weights."""
    som = _new_som(settings, rng, sigma=1.1, learning_rate=0.4, decay="asymptotic_decay")
    som.train(volumes, 80_000)
    return _neurons(som)


def _default_som(volumes: Array, settings: BookSettings, rng: np.random.Generator) -> tuple[Array, Array]:
    """Shuffled books, from weights on their principal plane.

    Each side of a drawn book is rescaled at random, by as much as depth varies in training. The map then reaches
    the depths and imbalances of other days, and does not fold itself around the accidents of this one.
    """
    som = _new_som(settings, rng, sigma=1.4, learning_rate=0.2, decay="linear_decay_to_zero")
    steps = 360 * settings.columns * settings.rows
    depths = volumes[:, [0, -1]]
    low, high = np.quantile(np.log(depths[depths > 0]), [0.16, 0.84]) if depths.any() else (0, 0)
    factors = np.repeat(rng.lognormal(0, (high - low) / 2, (steps, 2)), settings.buckets, axis=1)
    drawn = volumes[rng.integers(len(volumes), size=steps)] * factors
    centre, scale = drawn.mean(0), np.sqrt(drawn.var(0).sum()) or 1.0
    drawn = (drawn - centre) / scale
    som.pca_weights_init(drawn)
    som.train(drawn, steps)
    weights, coordinates = _neurons(som)
    return weights * scale + centre, coordinates


def _new_som(
    settings: BookSettings, rng: np.random.Generator, sigma: float, learning_rate: float, decay: str
) -> MiniSom:
    shape = settings.columns, settings.rows, 2 * settings.buckets
    return MiniSom(*shape, sigma, learning_rate, decay, topology="hexagonal", random_seed=rng.integers(2**32))


def _neurons(som: MiniSom) -> tuple[Array, Array]:
    """Weights and hexagon centres. Neuron (column, row) has the number column * rows + row."""
    weights = som.get_weights()
    return weights.reshape(-1, weights.shape[2]), np.stack(som.get_euclidean_coordinates(), axis=2).reshape(-1, 2)


def describe(books: Array, usual_depth: float) -> list[str]:
    """Such as "thin and bid-heavy: 0.6 times the usual depth, 63% of it bids"."""
    depths, imbalances = depth_and_imbalance(books)
    texts = []
    for depth, imbalance in zip(depths / (usual_depth or 1), imbalances, strict=True):
        size = "thin" if depth < 0.8 else "deep" if depth > 1.25 else "average"
        lean = "ask-heavy" if imbalance < -0.1 else "bid-heavy" if imbalance > 0.1 else "balanced"
        texts.append(f"{size} and {lean}: {depth:.1f} times the usual depth, {(1 + imbalance) / 2:.0%} of it bids")
    return texts
