"""Formats of a piece of state, whose columns are named `table/field`.

A new table or field needs no step if it may start at zero, as it does for a new agent.
"""

from monitor.arrays import Array
from monitor.migrations import Format

Columns = dict[str, Array]


def _to_format_2(columns: Columns) -> Columns:
    """Format 1 had another detector, whose tables are no longer read, and did not keep an order's value."""
    migrated = dict(columns)
    if "orders/quantity" in columns:
        migrated["orders/notional"] = columns["orders/quantity"] * abs(columns["orders/price"])
    if "recent_fills/latest" in migrated:  # The latest time up to each row, which is its own unless it came late.
        migrated["recent_fills/time"] = migrated.pop("recent_fills/latest")
    return migrated


STATE = Format("the state", [_to_format_2])
