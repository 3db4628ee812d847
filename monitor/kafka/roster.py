"""All agents of running workers, from their state topic: the output topics lack those without a window."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.behavior.intake import agent_names
from monitor.engine import EVIDENCE, STATUSES
from monitor.events import TIME
from monitor.evidence.comparison import FEWEST_ORDERS
from monitor.kafka.clients.protocol import Client
from monitor.kafka.messages import TopicPartition
from monitor.kafka.state import POLLED, Checkpoint, Restorer
from monitor.kafka.stream import Stream
from monitor.notices.census import Census, Records
from monitor.state import State

_TOTALS = np.dtype([("instant", "i8"), ("orders", "i8"), ("passive_fills", "i8"), ("open", "i4")])
_STANDING = np.dtype([("watched", "?")])


class Roster:
    """Keeps only a few fields of an engine's state, so it needs no model and far less memory."""

    def __init__(self) -> None:
        self._state = state = State()
        self._roles = [state.registers(name, _TOTALS, of_model=False) for name in ("agents", "passive_agents")]
        self._standings = [state.registers(f"detector:{kind.name}", _STANDING, of_model=False) for kind in EVIDENCE]
        self._records = Records(state, of_model=False)

    def census(self) -> Census:
        times = self._roles[0].rows["instant"]
        return self._records.census(times[times > 0], per_instrument=True)

    def restore(self, piece: bytes) -> None:
        self._state.restore(piece)

    def agents(self) -> pl.DataFrame:
        """As `Engine.agents`, without the windows."""
        slots = np.flatnonzero(self._roles[0].rows["instant"])
        totals = self._roles[0].rows[slots]
        complete = sum(role.rows["orders"][slots] - role.rows["open"][slots] for role in self._roles)
        watched = np.any([standing.rows["watched"][slots] for standing in self._standings], axis=0)
        table = pl.DataFrame(
            {
                "agent": agent_names(self._state, slots, per_instrument=True),
                "orders": totals["orders"],
                "passive_fills": totals["passive_fills"],
                "status": np.where(watched, 0, np.where(complete >= FEWEST_ORDERS, 1, 2)),
                "last_time": pl.Series(totals["instant"]).cast(TIME),
            }
        )
        table = table.group_by("agent", maintain_order=True).agg(
            pl.sum("orders", "passive_fills"), pl.min("status"), pl.max("last_time")
        )
        return table.with_columns(status=pl.Series(STATUSES).gather(table["status"]))


class Workers(NamedTuple):
    """By partition. The rosters go on changing as more is read."""

    rosters: list[Roster]
    checkpoints: list[Checkpoint | None]

    def agents(self) -> pl.DataFrame:
        return pl.concat([roster.agents() for roster in self.rosters])


def follow_workers(client: Client, name: str) -> Iterator[Workers | None]:
    """Their state whenever it was read up to a commit that changed it, and None in between."""
    while not (count := client.partitions(f"{name}.state")):  # Workers on books alone have no state.
        yield None
    tps = [TopicPartition(f"{name}.state", number) for number in range(count)]
    restorers, changed = {tp: Restorer(Roster) for tp in tps}, True
    with closing(Stream(client, client.offsets(tps, "earliest"))) as stream:
        while True:
            stream.look()
            while not stream.caught_up:
                for messages in stream.poll(0.1, limit=POLLED):
                    restorers[messages.tp].read(messages)
                    changed = True
            rosters = [roster for restorer in restorers.values() if (roster := restorer.engine())]
            if changed and len(rosters) == len(tps):
                changed = False
                yield Workers(rosters, [restorer.checkpoint for restorer in restorers.values()])
            else:
                yield None
