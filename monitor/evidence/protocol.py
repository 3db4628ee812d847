"""What a kind of evidence is: it scores an agent's events against the agent's own past, and says what changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from monitor.arrays import Array
from monitor.behavior.clusters import Clusters
from monitor.evidence.activity import Activity
from monitor.evidence.calibration import Calibration
from monitor.settings.config import Config
from monitor.state import Log, Registers, State


class Shift(NamedTuple):
    """A measure that moved, as an alert shows it."""

    name: str
    label: str
    unit: str
    before: float
    after: float


@dataclass(frozen=True)
class Change:
    """A kind's account of one change, which becomes an alert."""

    onset: int
    """When the new behaviour began, in ns."""
    description: str
    """It ends the sentence "Since 10:42, agent 386 ...", as in "sends orders ten times as large"."""
    severity: Literal["low", "medium", "high"] = "medium"
    kind: Literal["change", "drift", "return"] = "change"
    indicators: Sequence[Shift] = ()
    instruments: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Any other fields of `alerts.schema.ALERTS`."""
    key: int | None = None
    """Tells apart the ids of an agent's changes that have the same times. By default, alerts are counted."""


class Scores(NamedTuple):
    """A kind's verdict on one batch."""

    events: Array
    """The rows that it scored: some or all of one of the activity's arrays, in their order."""
    values: Array
    """A score for each: 0 is usual and 1 is the alert threshold. NaN while too little is known of the agent."""
    explain: Callable[[int], Change]
    """Given an index into `events`, says what changed. It is called only for alerts, before the next batch."""
    alerts: Array | None = None
    """The indices at which to alert, for a kind that decides that itself. By default, where a score rises to 1."""


@dataclass(frozen=True)
class Context:
    """What a kind is made from. The tables that it asks for here are its state, which the engine saves and restores."""

    name: str
    state: State
    config: Config
    clusters: Clusters
    calibration: Calibration
    agent_names: Callable[[Array], pl.Series]
    """From slots."""

    def registers(self, name: str, dtype: DTypeLike) -> Registers:
        """A table with one row for each agent, all zero at first."""
        return self.state.registers(f"{self.name}.{name}", np.dtype(dtype))

    def log(self, name: str, dtype: DTypeLike) -> Log:
        """A table with a list of rows for each agent, empty at first."""
        return self.state.log(f"{self.name}.{name}", np.dtype(dtype))

    def instrument_names(self, hashes: Array) -> list[str]:
        return self.state.instrument_names(hashes).to_list()


class Evidence(Protocol):
    """A score may depend only on the agent's own events up to the one scored, and on the context.

    So a kind keeps nothing between batches except in its tables. `tests/evidence/test_kinds.py` checks that.
    """

    name: str
    """Names its tables in the stored state, and is the `evidence` of its alerts."""

    def __init__(self, context: Context) -> None: ...

    def observe(self, activity: Activity) -> Scores: ...
