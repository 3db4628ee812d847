"""A notice at the first forced fill of each liquidation."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.behavior.intake import FORCED, Taken
from monitor.events import BUY
from monitor.notices.writer import Notice, NoticeWriter
from monitor.settings.base import nanoseconds
from monitor.settings.config import Config
from monitor.state import State

_EVENT = np.dtype([("first", "i8"), ("last", "i8")])  # The times of the latest one's fills.


class Liquidations:
    def __init__(self, state: State, config: Config, names: Callable[[Array], pl.Series]) -> None:
        self._state, self._settings, self._names = state, config.notices.liquidation, names
        self._events, self._writer = state.registers("liquidations", _EVENT, of_model=False), NoticeWriter(config)

    def observe(self, taken: Taken) -> Iterator[Notice]:
        fills, forced = taken.fills, np.flatnonzero(taken.verdicts == FORCED)
        if not (len(forced) and self._settings.enabled):
            return
        slots = fills.slot[forced]
        first = forced[_begins(slots, fills.time[forced], self._events.edit(slots), nanoseconds(self._settings.gap))]
        instruments = self._state.instrument_names(fills.instrument[first])
        for row, agent, instrument in zip(first, self._names(fills.slot[first]), instruments, strict=True):
            time, did = int(fills.time[row]), "bought" if fills.side[row] == BUY else "sold"
            summary = (
                f"At {self._writer.moment(time)}, agent {agent} was liquidated. The first forced fill {did} "
                f"{f'{fills.quantity[row]:,.10g} {instrument}'.strip()} at {fills.price[row]:,.10g}."
            )
            yield self._writer.notice("liquidation", agent, time, time, "medium", summary, instruments=[instrument])


@compiled
def _begins(slots: Array, times: Array, events: Array, gap: int) -> Array:
    begins = np.zeros(len(slots), np.bool_)
    for i, time in enumerate(times):
        event = events[slots[i]]
        begins[i] = not event.first - gap <= time <= event.last + gap
        event.first, event.last = (time, time) if begins[i] else (min(event.first, time), max(event.last, time))
    return begins
