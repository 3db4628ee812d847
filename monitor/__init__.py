"""Alerts when a trading agent stops behaving like itself. docs/python.md describes this API."""

import importlib
from typing import TYPE_CHECKING, Any

from monitor.errors import MonitorError

if TYPE_CHECKING:
    from monitor.api import Model, Results, Stream, load, load_results, train

__version__ = "0.2.0"
__all__ = ["Model", "MonitorError", "Results", "Stream", "load", "load_results", "train"]


def __getattr__(name: str) -> Any:
    """The API is imported at its first use, so that `import monitor` loads no library."""
    if name not in __all__:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(importlib.import_module("monitor.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
