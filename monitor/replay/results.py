"""Results as tables in memory."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.analysis.linking import LOOK_ALIKES
from monitor.behavior.sessions import ACTIVITY, last_totals
from monitor.books.market import NEURONS
from monitor.engine import Engine
from monitor.events import REJECTED
from monitor.evidence.messages.windows import MESSAGE_WINDOWS
from monitor.notices.schema import NOTICES

Table = Literal["windows", "message_windows", "alerts", "notices", "look_alikes", "rejected", "books", "activity"]
LINES = {"alerts": ALERTS, "notices": NOTICES, "rejected": REJECTED}
"""The tables that a folder holds as JSON lines."""
_SCHEMAS = {**LINES, "look_alikes": LOOK_ALIKES, "books": NEURONS, "activity": ACTIVITY}
_SCHEMAS["message_windows"] = MESSAGE_WINDOWS
_EMPTY = {name: schema.to_frame() for name, schema in _SCHEMAS.items()}
_IN_ORDER = {"windows": "end_time", "message_windows": "end_time", "alerts": "time", "notices": "time"}


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """Each table has the columns of the replay's file of that name. Without fills, `windows` and `agents` have none."""

    windows: pl.DataFrame
    alerts: pl.DataFrame
    agents: pl.DataFrame
    rejected: pl.DataFrame
    books: pl.DataFrame
    notices: pl.DataFrame
    look_alikes: pl.DataFrame
    activity: pl.DataFrame
    """In a stream, the new totals of the rows that have changed."""
    message_windows: pl.DataFrame
    summary: dict[str, Any]
    """The counts, as in `summary.json`."""

    @classmethod
    def of(cls, tables: Mapping[str, pl.DataFrame], summary: dict[str, Any]) -> Results:
        """Windows, alerts and notices are put in order of time, so that batches leave no trace."""
        tables = {"windows": pl.DataFrame(), "agents": pl.DataFrame(), **_EMPTY, **tables}
        for name, time in _IN_ORDER.items():
            if len(tables[name]) > 1:
                tables[name] = tables[name].sort(time, "agent", maintain_order=True)
        if len(tables["activity"]):
            tables["activity"] = last_totals([tables["activity"]])
        return cls(**tables, summary=summary)

    def __repr__(self) -> str:
        sizes = (f"{name}: {len(table):,} rows" for name, table in vars(self).items() if name != "summary")
        return f"Results({', '.join(sizes)})"


class Sink(Protocol):
    """Where a replay puts its results."""

    def add(self, name: Table, rows: pl.DataFrame) -> None: ...

    def finish(self, summary: dict[str, Any], engine: Engine | None) -> None: ...


class Collector:
    """A sink in memory."""

    results: Results

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, name: Table, rows: pl.DataFrame) -> None:
        self._parts[name].append(rows)

    def finish(self, summary: dict[str, Any], engine: Engine | None) -> None:
        tables = {name: pl.concat(parts) for name, parts in self._parts.items()}
        self.results = Results.of(tables | ({"agents": engine.agents()} if engine else {}), summary)
