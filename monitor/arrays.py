"""Array types, and the decorators for loops that arrays cannot express."""

from collections.abc import Callable
from typing import Any, cast

import numba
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


@numba.extending.intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


@compiled
def borrowed(array: Array) -> Array:
    """In compiled code, an uncounted view of a contiguous array that outlives it, such as an argument.

    numba counts a reference, atomically, whenever an array is handed to a step. That can cost more than the step.
    """
    address: Any = _as_pointer(array.ctypes.data)  # type: ignore[call-arg]
    view: Array = numba.carray(address, array.shape, array.dtype)
    return view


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


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each stretch of equal values."""
    first = np.flatnonzero(np.diff(values, prepend=-1))
    return values[first].astype(np.int64), np.diff(first, append=len(values))


def ranges(starts: Array, sizes: Array) -> Array:
    """`arange(start, start + size)` for each pair, joined."""
    positions: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return positions
