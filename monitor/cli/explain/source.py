"""The monitor's results, read back from a replay's folder or from the output topics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.model import MANIFEST, Model, load_model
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


def from_folder(folder: Path, config: Config) -> Source:
    if not (folder / "agents.parquet").is_file():
        raise MonitorError(f"{folder}: no results here; --from takes the --out folder of a replay of orders")
    model = load_model(folder / "model")
    try:
        lines = (folder / "alerts.jsonl").read_bytes()
        alerts = pl.read_ndjson(lines, schema=ALERTS) if lines else ALERTS.to_frame()
        agents = pl.read_parquet(folder / "agents.parquet", glob=False)
        windows = pl.scan_parquet(folder / "windows.parquet", glob=False)
        windows.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise MonitorError(f"{folder}: the results are damaged ({error}); replay again") from None
    return Source(
        model.configure(config), _names(model, config), alerts, lambda: iter(windows.collect_batches()), agents
    )


def from_topics(name: str, config: Config, needs_model: bool) -> Source:
    """The model, if there is one, gives the clusters' names and the market's time zone."""
    from monitor.kafka.outputs import OutputReader, Outputs

    def read(topic: str) -> Iterator[Outputs]:
        with OutputReader(name, config, only=[topic]) as reader:
            while not reader.caught_up:
                yield reader.poll(0.5)

    def windows() -> Iterator[pl.DataFrame]:
        return (outputs.windows for outputs in read("windows"))

    alerts = pl.concat([ALERTS.to_frame(), *(outputs.alerts for outputs in read("alerts"))])
    if not needs_model and not (config.model / MANIFEST).is_file():
        return Source(config, [], alerts, windows)
    model = load_model(config.model)
    return Source(model.configure(config), _names(model, config), alerts, windows)


def _names(model: Model, config: Config) -> list[str]:
    return model.behavior.clusters.named(config.clusters.names).names if model.behavior else []
