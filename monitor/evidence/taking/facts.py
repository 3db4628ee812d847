"""What is kept of a window in order to explain an alert, in plain units."""

import numpy as np

from monitor.arrays import Array
from monitor.behavior.indicators import MEASURES
from monitor.evidence.levels import measures_of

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


def facts_of(windows: Array) -> Array:
    facts = np.empty(len(windows), FACTS)
    facts["start"], facts["end"], facts["measures"] = windows["start_time"], windows["time"], measures_of(windows)
    for name in ("instrument", "cluster", "neuron"):
        facts[name] = windows[name]
    return facts


def typical(facts: Array) -> np.void:
    """One row for several: the median of each measure, and the commonest cluster and neuron."""
    row: np.void = facts[-1:].copy()[0]
    ordered = np.sort(facts["measures"], axis=0)  # NaN sorts last
    known, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(len(MEASURES))
    row["measures"] = (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
    for name in ("cluster", "neuron"):
        row[name] = np.bincount(facts[name] + 1).argmax() - 1
    return row
