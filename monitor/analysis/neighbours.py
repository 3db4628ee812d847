"""Each point's nearest others by dot product, among many, in bounded memory."""

import numpy as np
from threadpoolctl import threadpool_limits

from monitor import cores
from monitor.arrays import Array, compiled, summing

EXACT_UP_TO = 20_000  # points
_AXES, _SPARE = 96, 3  # Among more, it searches along the main axes, for so many times the candidates that it needs.
_TILE = 512


def nearest(points: Array, count: int) -> tuple[Array, Array]:
    """(points, count): the others and their dot products, the greatest first. `points` is float32."""
    if len(points) <= EXACT_UP_TO:
        return _search(points, points, count, count)
    with threadpool_limits(cores.count(), "blas"):  # A replay keeps it to one thread, for its small matrices.
        return _search(
            points, points @ np.linalg.eigh(points.T @ points).eigenvectors[:, -_AXES:], _SPARE * count, count
        )


def _search(points: Array, coarse: Array, wanted: int, count: int) -> tuple[Array, Array]:
    """The best `count` of the `wanted` candidates that are nearest by `coarse`."""
    others, products = np.zeros((len(points), wanted), np.int32), np.full((len(points), wanted), -np.inf, np.float32)
    least = products[:, 0].copy()
    for first in range(0, len(points), _TILE):
        for second in range(first, len(points), _TILE):
            tile = coarse[first : first + _TILE] @ coarse[second : second + _TILE].T
            _keep_greatest(tile, first, second, others, products, least)
    _multiply(points, others, products)
    best = np.argsort(-products, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(others, best, 1), np.take_along_axis(products, best, 1)


@compiled
def _keep_greatest(tile: Array, first: int, second: int, others: Array, products: Array, least: Array) -> None:
    """Each pair is offered to both of its points. `least` has the least product that each point keeps."""
    hits = np.empty(tile.shape[1] + 1, np.int32)
    for row in range(len(tile)):
        one, values = first + row, tile[row]
        for column in hits[: _above(values, least[one], least[second:], hits)]:
            other = second + column
            if other <= one:
                continue
            if values[column] > least[one]:
                least[one] = _insert(others[one], products[one], other, values[column])
            if values[column] > least[other]:
                least[other] = _insert(others[other], products[other], one, values[column])


@compiled
def _above(values: Array, own: float, theirs: Array, hits: Array) -> int:
    """Lists the few values that either point would keep, without a branch."""
    count = np.uint64(0)
    for column in range(len(values)):
        hits[count] = column
        count += np.uint64(values[column] > min(own, theirs[column]))
    return int(count)


@compiled
def _insert(others: Array, products: Array, other: int, product: float) -> float:
    at = len(products) - 1
    while at and products[at - 1] < product:
        others[at], products[at] = others[at - 1], products[at - 1]
        at -= 1
    others[at], products[at] = other, product
    return float(products[-1])


@summing
def _multiply(points: Array, others: Array, products: Array) -> None:
    for one in range(len(points)):
        for rank, other in enumerate(others[one]):
            total = np.float32(0)
            for axis in range(points.shape[1]):
                total += points[one, axis] * points[other, axis]
            products[one, rank] = total
