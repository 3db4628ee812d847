"""What is kept of a window in order to explain an alert, in plain units."""

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.behavior.indicators import INDICATORS, Indicator
from monitor.behavior.windows import describe
from monitor.texts import hashed

MEASURES = INDICATORS | {
    "buy_share": Indicator("buys", "share of orders"),
    "passive_fills": Indicator("passive fills", "a window"),
}
SHARES = ("fill_rate", "direction", "modification", "buy_share")
_IS_SHARE = np.isin(list(MEASURES), SHARES)
_OFFSET = np.array([1.0 if name == "passive_fills" else 1e-20 for name in MEASURES], np.float32)

FACTS = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("instrument", "u8"),  # hash of the main one
        ("measures", "f4", (len(MEASURES),)),  # NaN where the data cannot give one
        ("cluster", "i2"),
        ("neuron", "i2"),  # or -1
    ]
)


def facts_of(windows: pl.DataFrame) -> Array:
    facts = np.empty(len(windows), FACTS)
    facts["start"], facts["end"] = (windows[name].to_physical().to_numpy() for name in ("start_time", "end_time"))
    facts["instrument"], facts["measures"] = hashed(windows["instrument"]), measures_of(windows)
    facts["cluster"], facts["neuron"] = windows["cluster"].to_numpy(), windows["neuron"].fill_null(-1).to_numpy()
    return facts


def window_levels(orders: Array, starts: Array, length: int) -> Array:
    return levels(measures_of(describe(orders, starts, length)))


def measures_of(windows: pl.DataFrame) -> Array:
    """Shape (windows, MEASURES), float32."""
    columns = np.array([windows.get_column(name).to_numpy() for name in MEASURES], np.float64)
    return columns.T.clip(-1e30, 1e30).astype(np.float32)


def levels(measures: Array) -> Array:
    """Measures on scales where equal steps matter equally: shares as they are, the rest as logarithms."""
    return np.where(_IS_SHARE, measures, np.log(np.maximum(measures, 0) + _OFFSET))


def typical(facts: Array) -> np.void:
    """One row for several: the median of each measure, and the commonest cluster and neuron."""
    row: np.void = facts[-1:].copy()[0]
    ordered = np.sort(facts["measures"], axis=0)  # NaN sorts last
    known, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(len(MEASURES))
    row["measures"] = (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
    for name in ("cluster", "neuron"):
        row[name] = np.bincount(facts[name] + 1).argmax() - 1
    return row
