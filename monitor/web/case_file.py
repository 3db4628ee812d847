"""One case as a file that stands alone: its alerts, notices and log, and no windows or orders but its agent's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.cases.filing import Row
from monitor.cases.orders import alerts_of, orders_of
from monitor.cases.words import MARKET_WIDE
from monitor.errors import MonitorError
from monitor.model import Model
from monitor.replay import stored
from monitor.replay.runs import read_runs
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.page import html
from monitor.web.parts import Parts

TABLES = "windows", "message_windows", "activity"
WindowsOf = Callable[[str], tuple[Model | None, Iterable[Mapping[str, pl.DataFrame]]]]
"""From an agent to the model of today's results, and the agent's rows among them, in batches of some of TABLES."""


@dataclass(frozen=True)
class Exporter:
    config: Config
    windows_of: WindowsOf
    folder: Path | None = None

    def case_file(self, case: Row, who: str, files: Sequence[Path] = ()) -> tuple[bytes, list[str]]:
        """The file, and what it lacks. Evidence that has gone does not keep the record from being exported."""
        config = self.config.model_copy(update={"time_zone": case["time_zone"]})
        digest, model, gaps = Digest(config.time_zone), None, []
        digest.add_alerts(pl.DataFrame(alerts_of(case), ALERTS))
        try:
            model, batches = (None, []) if case["agent"] in MARKET_WIDE else self.windows_of(case["agent"])
            adds = dict(zip(TABLES, (digest.add_windows, digest.add_message_windows, digest.ratios.add), strict=True))
            for tables in batches:
                for name, rows in tables.items():
                    adds[name](rows)
        except MonitorError as error:
            gaps.append(f"The agent's windows are missing: {error}")
        orders = orders_of(case, read_runs(self.folder) if self.folder else [], files, config)
        gaps += [
            f"The orders of alert {alert} are missing: {why}" for alert, why in orders.items() if isinstance(why, str)
        ]
        if digest.alert_total > len(orders):
            gaps.append(f"Orders are given only for the {len(orders)} alerts of the highest priority")
        found = {alert: table for alert, table in orders.items() if not isinstance(table, str)}
        whole = case | {"exported": datetime.now(UTC), "exported_by": who, "gaps": gaps, "orders": found}
        makers = Parts(digest, model, config, "case").makers
        own = {name: make for name, make in makers.items() if name == "core" or name.startswith("agents-")}
        return html(own | {"case": lambda: whole}).encode(), gaps


def folder_exporter(folder: Path, config: Config) -> Exporter:
    def windows_of(agent: str) -> tuple[Model, list[dict[str, pl.DataFrame]]]:
        with stored.opened(folder) as replayed:
            tables = {name: replayed.with_earlier(name) for name in TABLES if "windows" in replayed.tables}
            return replayed.model, [{name: table.filter(agent=agent).collect() for name, table in tables.items()}]

    return Exporter(config, windows_of, folder)
