"""The monitor's results, read back from a replay's folder or from the output topics."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from monitor.agent_names import respelled_name
from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError, OutageError
from monitor.evidence.messages.windows import MESSAGE_WINDOWS
from monitor.model import MANIFEST, Model
from monitor.notices.census import Told
from monitor.notices.schema import NOTICES
from monitor.replay import commit, stored
from monitor.settings.config import Config

log = logging.getLogger(__name__)


class Surveyed(NamedTuple):
    notices: pl.DataFrame  # of every kind
    look_alikes: pl.DataFrame | None = None


@dataclass(frozen=True)
class Source:
    config: Config
    cluster_names: list[str]  # empty without a model
    alerts: pl.DataFrame
    windows: Callable[[], Iterator[pl.DataFrame]]
    agents: pl.DataFrame | None = None  # as agents.parquet
    survey: Callable[[], Surveyed] = lambda: Surveyed(NOTICES.to_frame())  # With topics, this reads the workers' state.
    message_windows: Callable[[str], pl.DataFrame] = lambda agent: MESSAGE_WINDOWS.to_frame()

    def alert(self, identity: str) -> dict[str, Any] | None:
        return next(self.alerts.filter(pl.col("id") == identity).iter_rows(named=True), None)

    def notices_about(self, agent: str) -> pl.DataFrame:
        """Its own, and those that call another account its successor."""
        about = (pl.col("agent") == agent) | (pl.col("related") == agent)
        return self.survey().notices.filter(about).sort("time", "id")

    def names(self) -> pl.Series:
        """Of all agents that the results know."""
        notices, links = self.survey()
        named = [self.alerts, notices, links, *(self.windows() if self.agents is None else [self.agents])]
        return pl.concat([table["agent"].unique() for table in named if table is not None and table.width]).unique()

    def completed(self, prefix: str) -> str:
        """The one agent, alert or notice whose name begins so. A whole name, or one that nothing matches, stays."""
        prefix = respelled_name(prefix)
        for names in (self.names().sort(), pl.concat([self.alerts["id"], self.survey().notices["id"]]).unique().sort()):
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
        model = replace(replayed.model, time_zone=replayed.summary["time_zone"])  # Its alerts' sentences are in that.
        alerts, agents, windows = (
            replayed.with_earlier("alerts").collect(),
            replayed.tables["agents"].collect(),
            replayed.with_earlier("windows"),
        )
        windows.collect_schema()
        links = replayed.tables["look_alikes"].collect() if "look_alikes" in replayed.tables else None
        found = Surveyed(replayed.with_earlier("notices").collect(), links)
        messages = replayed.with_earlier("message_windows")
        messages.collect_schema()
    names, config = _names(model, config), model.configure(config)

    def messages_of(agent: str) -> pl.DataFrame:
        return messages.filter(agent=agent).collect()

    return Source(config, names, alerts, lambda: iter(windows.collect_batches()), agents, lambda: found, messages_of)


def from_topics(name: str, config: Config, needs_model: bool) -> Source:
    """The model, if there is one, gives the clusters' names and the market's time zone."""
    from monitor.kafka.clients.protocol import DeniedError
    from monitor.kafka.results import OutputReader, Outputs
    from monitor.kafka.watch import survey_once

    def read(*topics: str) -> Iterator[Outputs]:
        with OutputReader(name, config, only=topics) as reader:
            while not reader.caught_up:
                yield reader.poll(0.5)

    def windows() -> Iterator[pl.DataFrame]:
        return (outputs.windows for outputs in read("windows"))

    def messages_of(agent: str) -> pl.DataFrame:
        # With the alerts, since a reader needs one topic that exists, and release 0.1.0 made no other.
        found = (outputs.message_windows.filter(agent=agent) for outputs in read("message_windows", "alerts"))
        return pl.concat([MESSAGE_WINDOWS.to_frame(), *found])

    @cache
    def survey() -> Surveyed:
        filed, escalated = _in_the_cases(name, config)
        try:
            found = survey_once(name, model, settings, Told(filed["id"].to_list(), escalated=escalated))
        except DeniedError as error:
            log.warning("look-alikes, silences and successors are left out: %s", error)
            return Surveyed(pl.concat([notices, filed]))
        return Surveyed(pl.concat([notices, filed, found.notices]), found.look_alikes)

    raised = list(read("alerts", "notices"))
    alerts = pl.concat([ALERTS.to_frame(), *(outputs.alerts for outputs in raised)])
    notices = pl.concat([NOTICES.to_frame(), *(outputs.notices for outputs in raised)])
    model = Model.load(config.model) if needs_model or (config.model / MANIFEST).is_file() else None
    settings = model.configure(config) if model else config
    return Source(settings, _names(model, config) if model else [], alerts, windows, None, survey, messages_of)


def _in_the_cases(name: str, config: Config) -> tuple[pl.DataFrame, dict[str, int]]:
    """The silences and successors that `monitor serve` has filed, and the escalated agents."""
    from monitor.cases.notices import surveyed_notices
    from monitor.cases.reading import escalated_agents
    from monitor.cases.store import Store

    try:
        with Store.of_name(name, config.cases, create=False) as store:
            return pl.DataFrame(surveyed_notices(store), NOTICES), escalated_agents(store)
    except MonitorError as error:  # There need be no store.
        level = logging.WARNING if isinstance(error, OutageError) else logging.DEBUG
        log.log(level, "earlier successors, and those of escalated agents, are left out: %s", error)
        return NOTICES.to_frame(), {}


def _names(model: Model, config: Config) -> list[str]:
    return model.behavior.clusters.named(config.clusters.names).names if model.behavior else []
