"""How loops are compiled and kept. `monitor.arrays` has the decorators."""

# numba's classes have no annotations.
# mypy: allow-untyped-calls

import logging
import os
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from monitor import __version__

NOTICE = "compiling loops at their first use, which may take a minute; they are kept for later runs"
# Division follows NumPy: it never raises. No loop is called from C, so none needs an entry for that.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}


class Loop(CPUDispatcher):
    """Compiled at its first call with each mix of types, unless that is on disk already."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options)
        self._cache = _Cache(function)

    def compile(self, signature: Any) -> Any:
        """Of processes that start together, one compiles and the others wait for its result."""
        path = Path(self._cache.cache_path, f"{self.py_func.__module__}.{self.py_func.__name__}.lock")
        with global_compiler_lock, FileLock(path, mode=0o666, is_singleton=True):
            return super().compile(signature)


class Step(CPUDispatcher):
    """Quicker to compile than a loop: one version serves all constant numbers, and it is kept only within its loops.

    It counts no references to its arrays, which is atomic and can cost 30 times the step's own work. It has no entry
    for Python, which calls a copy instead.
    """

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        own = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
        super().__init__(function, targetoptions=_OPTIONS | own | options)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._for_python(*arguments, **named)

    @cached_property
    def _for_python(self) -> Loop:
        return Loop(self.py_func, fastmath=self.targetoptions.get("fastmath", False))

    def add_overload(self, result: Any) -> None:
        """The caller would release an array that was never counted, and so free it while it is in use."""
        if result.target_context.data_model_manager[result.signature.return_type].contains_nrt_meminfo():
            raise TypeError(f"{self.py_func.__name__} returns an array, so it must be `compiled`")
        super().add_overload(result)

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        constants = numba.types.IntegerLiteral | numba.types.BooleanLiteral
        general = [each.literal_type if isinstance(each, constants) else each for each in arguments]
        return super().get_call_template(general, named)


class _Versioned(caching.FunctionCache):
    """numba heeds only a loop's own file, but a release may change just a step that the loop holds."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), __version__


class _Cache(_Versioned):
    """numba reads only a folder that it can write. This also reads what the installer compiled beside the source."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None and not os.environ.get("NUMBA_CACHE_DIR"):
            found = _Installed(self._py_func).load_overload(signature, context)
        if found is None:
            _tell()
        return found


class _BesideTheSource(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        pass


class _Installed(_Versioned):
    class _impl_class(caching.CompileResultCacheImpl):  # noqa: N801
        _locator_classes = [_BesideTheSource, *caching.CacheImpl._locator_classes]  # noqa: RUF012


@cache
def _tell() -> None:
    """Where no log is set up, Python writes a warning to standard error."""
    logging.getLogger(__name__).warning(NOTICE)
