"""A window's measures, on scales where equal steps matter equally."""

import numpy as np

from monitor.arrays import Array
from monitor.behavior.indicators import MEASURES

_IS_SHARE = np.isin(list(MEASURES), ("fill_rate", "direction", "modification", "buy_share"))
_OFFSET = np.array([1.0 if name == "passive_fills" else 1e-20 for name in MEASURES], np.float32)


def measures_of(windows: Array) -> Array:
    """float32 (windows, MEASURES), in plain units."""
    return np.array([windows[name] for name in MEASURES], np.float64).T.clip(-1e30, 1e30).astype(np.float32)


def levels(measures: Array) -> Array:
    """Shares as they are, and the rest as logarithms."""
    return np.where(_IS_SHARE, measures, np.log(np.maximum(measures, 0) + _OFFSET))
