"""Formats of a piece of state, whose columns are named `table/field`.

A new table or field needs no step if it may start at zero, as it does for a new agent.
"""

from monitor.arrays import Array
from monitor.migrations import Format

Columns = dict[str, Array]


def _to_format_2(columns: Columns) -> Columns:
    """Format 1 had one kind of evidence, whose tables also held what the detector now keeps of each kind."""
    of_taking = ("tracks/", "points/", "regimes/", "facts/", "anchor_facts/")
    migrated = {f"taking.{key}" if key.startswith(of_taking) else key: column for key, column in columns.items()}
    if "tracks/_agents" in columns:
        migrated["detector:taking/_agents"] = columns["tracks/_agents"]
        migrated["detector:taking/watched"] = columns["tracks/kept"] >= 7
        migrated["detector:taking/score"] = columns["tracks/drift"]
    if "recent_fills/latest" in migrated:  # The latest time up to each row, which is its own unless it came late.
        migrated["recent_fills/time"] = migrated.pop("recent_fills/latest")
    return migrated


STATE = Format("the state", [_to_format_2])
