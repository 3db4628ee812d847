"""What a kind of evidence is: it scores an agent's events against the agent's own past, and says what changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from monitor.arrays import Array
from monitor.evidence.activity import Activity
from monitor.evidence.calibration import Calibration
from monitor.settings.config import Config
from monitor.state import Log, Registers, State

Kind = Literal["change", "drift", "return"]
KINDS: tuple[Kind, ...] = get_args(Kind)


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
    kind: Kind = "change"
    indicators: Sequence[Shift] = ()
    instruments: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Any other fields of `alerts.schema.ALERTS`."""
    before: tuple[int, int] | None = None
    """The first and the last moment of the period that the indicators' `before` figures are of."""
    ended: bool = False
    """It was a burst, which is over."""
    priority: float | None = None
    """Ranks alerts of one severity."""
    remark: str = ""
    """A further sentence, after the one that tells the change."""


class Scores(NamedTuple):
    """A kind's verdict on one batch."""

    events: Array
    """The rows that it scored: some or all of one of the activity's arrays, in their order."""
    values: Array
    """A score for each: 0 is usual and 1 is the alert threshold. NaN while too little is known of the agent."""
    explain: Callable[[int], Change]
    """Given an index into `events`, says what changed. It is called only for alerts, before the next batch."""
    began: Array | None = None
    """For each score, the earliest time at which its change may have begun. A kind that gives these is *pooled*: its
    values are nats over `Context.threshold`, which are added to other pooled kinds' and share the alert budget."""
    urgent: bool = False
    """After another pooled kind's alert, this one is held only for a change that may have begun before that."""


class Finding(NamedTuple):
    """That an agent's orders have changed, without saying how."""

    evidence: str
    kind: Kind
    since: int  # the start of the orders to compare with
    onset: int
    distance: float  # as in `Rules`


class Explains(Protocol):
    """An event is a row that was scored in this batch."""

    def change(self, event: np.void, finding: Finding) -> Change:
        """Compare the agent's orders from the onset up to the event with those before, or for a drift, its anchor."""

    def remember(self, evidence: str, event: np.void, since: int) -> None:
        """Keep the figures from `since` up to the event, as the anchor of a later drift."""

    def message_change(self, events: Array, within: int) -> Change:
        """Find the change that began `within` so many of an agent's latest order events, and compare its two sides."""


@dataclass(frozen=True)
class Context:
    """What a kind is made from. The tables that it asks for here are its state, which the engine saves and restores."""

    name: str
    state: State
    config: Config
    calibration: Calibration
    threshold: float
    """In nats, for the alert budget."""
    agent_names: Callable[[Array], pl.Series]
    """From slots."""
    explainer: Explains | None = None
    """None where alerts are only counted."""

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
