"""Serving the output topics."""

import logging
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from monitor.cases.filing import file_alerts, note_position
from monitor.cases.notices import file_notices
from monitor.cases.notify import Notifier
from monitor.cases.store import Store
from monitor.cli.serve.desk import PAUSE, optional_store, served
from monitor.cli.serve.surveys import Surveys
from monitor.kafka.clients import connect
from monitor.kafka.lookout import look_out
from monitor.kafka.results import OutputReader
from monitor.model import MANIFEST, Model
from monitor.ops.chores import Work
from monitor.ops.health import Health
from monitor.ops.stopping import Stop
from monitor.settings.config import Config
from monitor.web.case_file import TABLES, Exporter
from monitor.web.live import LivePage

log = logging.getLogger(__name__)


def serve_topics(name: str, topic: str, config: Config, stop: Stop, needs_model: bool) -> None:
    model = optional_model(config, needs_model)
    config = model.configure(config) if model else config
    page, health, notifier = LivePage(model, config), Health(), Notifier(config.notify)
    work, page.phase = _Chores(name, topic, config, page, health), "catching_up"
    with (
        OutputReader(name, config) as reader,
        optional_store(Path(), config, partial(Store.of_name, name, config.cases)) as store,
    ):
        health.holds |= {"cases": "filing earlier alerts" if store else "", "agents": "reading the workers' state"}
        surveys = Surveys(name, model, config, page, store)
        with served(page, store, topic_exporter(name, model, config), health, surveys.routes) as desk:
            desk.chores.start("Whether the workers run is unknown", work.watch_workers, pause=2)
            desk.chores.start("Agents, silences and successors may be out of date", partial(surveys.follow, health), 1)
            if store:
                desk.chores.start("New alerts are not reaching the cases", partial(work.file_alerts, store), pause=0)
                if config.notify.urls:
                    desk.chores.start("Notifications are late", partial(work.notify, store, notifier, desk.url))
            health.beat()
            restarts = 0
            while not stop.requested:
                outputs = reader.follow(PAUSE, health)
                if reader.restarts != restarts:
                    restarts, page.phase = reader.restarts, "catching_up"
                    page.forget_results()
                if outputs:
                    page.add(**vars(outputs), strays=reader.strays)
                    page.phase = "live" if reader.caught_up and not health.holds["cases"] else "catching_up"
                    health.set_ready(reader.caught_up, "reading earlier results")
                why = health.failure or health.why_stalled(config.service.stall_limit)
                page.warnings["results"] = why and f"No results can be read from Kafka: {why}"


def optional_model(config: Config, needed: bool) -> Model | None:
    return Model.load(config.model) if needed or (config.model / MANIFEST).exists() else None


def topic_exporter(name: str, model: Model | None, config: Config) -> Exporter:
    def batches(agent: str) -> Iterator[dict[str, pl.DataFrame]]:
        with OutputReader(name, config, only=TABLES) as reader:
            while not reader.caught_up:
                yield {name: rows.filter(agent=agent) for name, rows in vars(reader.poll(PAUSE)).items() if len(rows)}

    return Exporter(config, lambda agent: (model, batches(agent)))


@dataclass(frozen=True)
class _Chores:
    name: str
    topic: str
    config: Config
    page: LivePage
    health: Health

    def file_alerts(self, store: Store) -> Work:
        with connect(self.config.kafka) as client:
            while not client.partitions(f"{self.name}.alerts"):  # Workers on books alone have no such topic.
                self.health.holds["cases"] = ""
                time.sleep(PAUSE)
                yield None
        saved = store.state().positions.get(self.name)
        with OutputReader(self.name, self.config, ["alerts", "notices"], saved) as reader:
            while True:
                outputs = reader.advance(PAUSE)
                for file, suffix in ((file_alerts, "alerts"), (file_notices, "notices")):
                    if rows := getattr(outputs, suffix).to_dicts():
                        topic = f"{self.name}.{suffix}"
                        run = {"name": self.name, "topic": topic, "topic_id": reader.position[topic][0]}
                        file(store, rows, run, self.config.time_zone)
                if reader.position != saved:
                    saved = deepcopy(reader.position)
                    note_position(store, self.name, saved, self.config.time_zone)
                if reader.caught_up:
                    self.health.holds["cases"] = ""
                yield None

    def notify(self, store: Store, notifier: Notifier, url: str) -> Work:
        while True:
            if not self.health.holds["cases"]:  # Or a first history would be several digests.
                notifier.send_paced(store, url)
            yield None

    def watch_workers(self) -> Work:
        with connect(self.config.kafka) as client:
            for warning, failing in look_out(client, self.name, self.topic, self.config.service.stall_limit):
                self.health.holds["workers"] = warning if failing else ""
                yield warning
