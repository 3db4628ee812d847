"""Array types, and the decorators for loops that arrays cannot express."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from monitor.compiling import Loop, Step

Array = NDArray[Any]


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and keep the result on disk. Division follows NumPy: it never raises."""
    return cast(Function, Loop(function))


def inlined[Function: Callable[..., Any]](step: Function) -> Function:
    """For a step of a compiled loop that neither makes an array nor returns one."""
    return cast(Function, Step(step))


def summing[Function: Callable[..., Any]](step: Function) -> Function:
    """For such a step that adds up many finite numbers. It may do so in any order, and so with vector instructions."""
    return cast(Function, Step(step, fastmath=True))


@inlined
def copy_into(target: Array, source: Array) -> None:
    """`target[: len(source)] = source`, for which numba would spend seconds compiling an error message."""
    for i in range(len(source)):
        target[i] = source[i]


def read_only(array: Array) -> Array:
    """A contiguous view. numba would compile a loop again for each mix of writable and read-only arrays."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def integers(values: Array) -> Array:
    """A copy, of the one type for which loops over slots, positions and sizes are compiled."""
    return np.array(values, np.int64)


def joined(parts: list[Array]) -> Array:
    """Of structured rows of one type. `np.concatenate` would match their fields in Python, and copy each apart."""
    return np.frombuffer(bytearray().join(parts), parts[0].dtype)


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each stretch of equal integers."""
    return _runs(integers(values))


def ranges(starts: Array, sizes: Array) -> Array:
    """`arange(start, start + size)` for each pair, joined."""
    return _ranges(integers(starts), integers(sizes))


@compiled
def _runs(values: Array) -> tuple[Array, Array]:
    count, sizes = 0, np.zeros(len(values), np.int64)
    for value in values:
        count += count == 0 or value != values[count - 1]
        values[count - 1] = value
        sizes[count - 1] += 1
    return values[:count], sizes[:count]


@compiled
def _ranges(starts: Array, sizes: Array) -> Array:
    if len(starts) != len(sizes) or (len(sizes) and sizes.min() < 0):
        raise ValueError("each start needs a size, of zero or more")
    positions, count = np.empty(sizes.sum(), np.int64), 0
    for i, size in enumerate(sizes):
        for step in range(size):
            positions[count + step] = starts[i] + step
        count += size
    return positions
