"""The first look at a batch of fills: whose each one is, and whether it is new."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.behavior.duplicates import DUPLICATE, NEW, REPLAYED, TOO_OLD, Duplicates
from monitor.behavior.fills import Fills, as_arrays, event_codes
from monitor.behavior.open_orders import Followed, OpenOrders
from monitor.events import FILL
from monitor.settings.config import Config
from monitor.state import State
from monitor.texts import hashes_of

_SEPARATOR = "\x1f"
FORCED = -1  # The verdict of a liquidation's fill, which was no decision of the agent's and makes no order.
MESSAGE = -2  # That of a new order, an amendment, a cancellation or a reject, which makes none either.
_SET_ASIDE = {"duplicates": DUPLICATE, "already_replayed": REPLAYED, "too_old": TOO_OLD, "liquidation": FORCED}


class Taken(NamedTuple):
    fills: Fills  # in arrival order
    verdicts: Array  # of each, from `Duplicates`
    slots: Array  # the agents concerned, ascending
    followed: Followed | None = None

    @property
    def counts(self) -> Counter[str]:
        counts = Counter({name: int(np.count_nonzero(self.verdicts == code)) for name, code in _SET_ASIDE.items()})
        counts.update(self.followed.counts if self.followed else {})
        return counts


class Intake:
    """With `per_instrument`, a slot is one agent in one instrument."""

    def __init__(self, state: State, config: Config) -> None:
        self._state, self._config = state, config
        self.duplicates = Duplicates(state, config.windows)
        self._open_orders = OpenOrders(state)

    def slots(self, fills: pl.DataFrame) -> Array:
        if self._config.windows.per_instrument:
            return self._state.slots(fills["agent"] + _SEPARATOR + fills["instrument"])
        return self._state.slots(fills["agent"], hashes_of(fills, "agent"))

    def agent_names(self, slots: Array) -> pl.Series:
        return agent_names(self._state, slots, self._config.windows.per_instrument)

    def take(self, fills: pl.DataFrame, slots: Array) -> Taken:
        """`slots` has each fill's agent."""
        arrays, per_slot = as_arrays(fills, slots, self._state, self._config.time_zone), np.bincount(slots)
        touched, events = np.flatnonzero(per_slot), event_codes(fills)
        verdicts = self.duplicates.verdicts(arrays, touched, per_slot[touched], events)
        new = verdicts == NEW
        arrays, followed = self._open_orders.follow(fills, arrays, touched, events, new)
        if events is not None:
            verdicts[new & (events > FILL)] = MESSAGE
        if "liquidation" in fills:
            verdicts[(verdicts == NEW) & fills["liquidation"].fill_null(False).to_numpy()] = FORCED
        return Taken(arrays, verdicts, touched, followed)


def agent_names(state: State, slots: Array, per_instrument: bool) -> pl.Series:
    names = state.agents[slots].alias("agent")
    return names.str.replace(f"{_SEPARATOR}[^{_SEPARATOR}]*$", "") if per_instrument else names
