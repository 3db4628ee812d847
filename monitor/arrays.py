"""Array types, and the decorators for loops that arrays cannot express."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

Array = NDArray[Any]

# Division follows NumPy: it never raises. No loop is called from C, so none needs a wrapper for that.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and keep the result on disk."""
    return cast(Function, numba.jit(cache=True, **_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](step: Function) -> Function:
    """For a small step of a compiled loop, where a call would cost more than the step does."""
    return cast(Function, _Step(step, targetoptions=_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}))


def summing[Function: Callable[..., Any]](step: Function) -> Function:
    """For a step that adds up many finite numbers. It may do so in any order, and so with vector instructions."""
    return cast(Function, numba.jit(cache=True, fastmath=True, **_OPTIONS)(step))


class _Step(CPUDispatcher):  # type: ignore[misc]
    """Quicker to compile than a loop: one version serves all constant numbers, and it is kept only within its loops.

    It has no entry for Python, which calls a copy instead.
    """

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._for_python(*arguments, **named)

    @cached_property
    def _for_python(self) -> Callable[..., Any]:
        return compiled(cast(Callable[..., Any], self.py_func))

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        constants = numba.types.IntegerLiteral | numba.types.BooleanLiteral
        general = [each.literal_type if isinstance(each, constants) else each for each in arguments]
        return super().get_call_template(general, named)


@numba.extending.intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


@inlined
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
