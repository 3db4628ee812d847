"""The monitor's results, read back from a replay's folder or from the output topics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from monitor.agent_names import respelled_name
from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.model import MANIFEST, Model
from monitor.replay import commit, stored
from monitor.settings.config import Config


@dataclass(frozen=True)
class Source:
    config: Config
    cluster_names: list[str]  # empty without a model
    alerts: pl.DataFrame
    windows: Callable[[], Iterator[pl.DataFrame]]
    agents: pl.DataFrame | None = None  # as agents.parquet

    def alert(self, identity: str) -> dict[str, Any] | None:
        return next(self.alerts.filter(pl.col("id") == identity).iter_rows(named=True), None)

    def completed(self, prefix: str) -> str:
        """The one agent or alert whose name begins so. A whole name, or one that nothing matches, stays as it is."""
        agents, prefix = [self.alerts["agent"]], respelled_name(prefix)
        agents += (
            [self.agents["agent"]]
            if self.agents is not None
            else [w["agent"].unique() for w in self.windows() if len(w)]
        )
        for names in (pl.concat(agents).unique().sort(), self.alerts["id"].unique().sort()):
            found = names.filter(names.str.starts_with(prefix))
            if len(found) == 1 or prefix in found:
                return str(found[0])
            if len(found):
                listed = ", ".join(found.head(5)) + ", ..." * (len(found) > 5)
                raise MonitorError(f"{len(found):,} names begin with {prefix} ({listed}): give more of one")
        return prefix


def from_folder(folder: Path, config: Config) -> Source:
    commit.settle(folder)
    if not (folder / "agents.parquet").is_file():
        raise MonitorError(f"{folder}: no results here; --from takes the --out folder of a replay of orders")
    with stored.opened(folder) as replayed:
        model = replayed.model
        alerts, agents, windows = (
            replayed.with_earlier("alerts").collect(),
            replayed.tables["agents"].collect(),
            replayed.with_earlier("windows"),
        )
        windows.collect_schema()
    names = _names(model, config)
    return Source(model.configure(config), names, alerts, lambda: iter(windows.collect_batches()), agents)


def from_topics(name: str, config: Config, needs_model: bool) -> Source:
    """The model, if there is one, gives the clusters' names and the market's time zone."""
    from monitor.kafka.results import OutputReader, Outputs

    def read(topic: str) -> Iterator[Outputs]:
        with OutputReader(name, config, only=[topic]) as reader:
            while not reader.caught_up:
                yield reader.poll(0.5)

    def windows() -> Iterator[pl.DataFrame]:
        return (outputs.windows for outputs in read("windows"))

    alerts = pl.concat([ALERTS.to_frame(), *(outputs.alerts for outputs in read("alerts"))])
    if not needs_model and not (config.model / MANIFEST).is_file():
        return Source(config, [], alerts, windows)
    model = Model.load(config.model)
    return Source(model.configure(config), _names(model, config), alerts, windows)


def _names(model: Model, config: Config) -> list[str]:
    return model.behavior.clusters.named(config.clusters.names).names if model.behavior else []
