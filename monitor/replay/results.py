"""Results as tables in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, Literal, Protocol

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.analysis.linking import LOOK_ALIKES
from monitor.behavior.sessions import ACTIVITY, last_totals
from monitor.books.market import NEURONS
from monitor.engine import Output
from monitor.events import REJECTED
from monitor.evidence.messages.windows import MESSAGE_WINDOWS
from monitor.model import Model
from monitor.notices.census import Census, Survey, Told, survey
from monitor.notices.schema import NOTICES
from monitor.replay.engines import Engines
from monitor.settings.config import Config

Table = Literal["windows", "message_windows", "alerts", "notices", "look_alikes", "rejected", "books", "activity"]
LINES = {"alerts": ALERTS, "notices": NOTICES, "rejected": REJECTED}
"""The tables that a folder holds as JSON lines."""
SCHEMAS = {**LINES, "look_alikes": LOOK_ALIKES, "books": NEURONS, "activity": ACTIVITY}
SCHEMAS["message_windows"] = MESSAGE_WINDOWS
_EMPTY = {name: schema.to_frame() for name, schema in SCHEMAS.items()}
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
        names = (field.name for field in fields(self) if field.name != "summary")
        return f"Results({', '.join(f'{name}: {len(getattr(self, name)):,} rows' for name in names)})"


class Unsurveyed(Results):
    """Results that call for the `whole` ones only when something is read that a survey adds to."""

    _whole: Callable[[], Results]

    @classmethod
    def before(cls, whole: Callable[[], Results], part: Results) -> Results:
        results = cls.__new__(cls)
        vars(results).update({name: value for name, value in vars(part).items() if not hasattr(cls, name)})
        vars(results)["_whole"] = cache(whole)
        return results

    @cached_property
    def notices(self) -> pl.DataFrame:
        return self._whole().notices

    @cached_property
    def look_alikes(self) -> pl.DataFrame:
        return self._whole().look_alikes

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._whole().summary

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, tuple(getattr(self, field.name) for field in fields(self))


class Sink(Protocol):
    """Where a replay puts its results."""

    def add(self, name: Table, rows: pl.DataFrame) -> None: ...

    def finish(self, summary: dict[str, Any], engines: Engines | None) -> None: ...


def record(output: Output, engines: Engines, sink: Sink, counts: Counter[str]) -> None:
    sink.add("windows", output.windows)
    sink.add("alerts", output.alerts)
    sink.add("rejected", output.rejected)
    sink.add("notices", output.notices)
    sink.add("activity", engines.activity())
    if len(output.message_windows):  # Fills alone give no such file.
        sink.add("message_windows", output.message_windows)
    counts += output.counts


def record_survey(census: Census, model: Model, config: Config, told: Told, sink: Sink, counts: Counter[str]) -> Survey:
    """Compare all agents, for look-alikes, silences and successors."""
    assert model.behavior
    found = survey(census, model.behavior.linking, config, told)
    sink.add("look_alikes", found.look_alikes)
    sink.add("notices", found.notices)
    counts["notices"] += len(found.notices)
    return found


class Collector:
    """A sink in memory."""

    results: Results

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, name: Table, rows: pl.DataFrame) -> None:
        if len(rows) or name not in self._parts:
            self._parts[name].append(rows)

    def finish(self, summary: dict[str, Any], engines: Engines | None) -> None:
        tables = {name: pl.concat(parts) for name, parts in self._parts.items()}
        self.results = Results.of(tables | ({"agents": engines.agents()} if engines else {}), summary)
