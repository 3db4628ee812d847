"""Array types, and the decorators for loops that arrays cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Division follows NumPy: it never raises."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(step: _Function) -> _Function:
    """For a small step of a compiled loop, which makes no array: counting references would cost more than it does."""
    options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Function, numba.njit(**options)(step))


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each stretch of equal values."""
    first = np.flatnonzero(np.diff(values, prepend=-1))
    return values[first].astype(np.int64), np.diff(first, append=len(values))


def ranges(starts: Array, sizes: Array) -> Array:
    """`arange(start, start + size)` for each pair, joined."""
    positions: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return positions
