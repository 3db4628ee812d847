"""Per-agent state as arrays indexed by slot, which save and restore themselves as columns."""

from monitor.state.store import State
from monitor.state.tables import Log, Registers

__all__ = ["Log", "Registers", "State"]
