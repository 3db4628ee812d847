"""What `monitor serve --topic` learns from the workers' state: agents, look-alikes, silences and successors."""

import logging
import time

import polars as pl
from prometheus_client import CollectorRegistry, Counter

from monitor.cases.filing import note_position
from monitor.cases.notices import file_notices, surveyed_notices
from monitor.cases.reading import escalated_agents
from monitor.cases.store import Store
from monitor.kafka.clients import connect
from monitor.kafka.clients.protocol import Client, DeniedError
from monitor.kafka.roster import Workers, follow_workers
from monitor.kafka.watch import survey_workers
from monitor.model import Model
from monitor.notices import SURVEYED
from monitor.notices.census import Told
from monitor.notices.schema import NOTICES
from monitor.ops.chores import Work
from monitor.ops.health import Health
from monitor.ops.metrics import metrics_route
from monitor.settings.config import Config
from monitor.web.live import LivePage

log = logging.getLogger(__name__)

_REST = 10  # A survey waits for so many times as long as the last one took.


class Surveys:
    def __init__(self, name: str, model: Model | None, config: Config, page: LivePage, store: Store | None) -> None:
        self._name, self._model, self._config, self._page, self._store = name, model, config, page, store
        # Today's state may no longer give a notice that was filed, as when a successor's old account has come back.
        filed = pl.DataFrame(surveyed_notices(store) if store else [], NOTICES)
        page.add(notices=filed)
        self._shown = set(filed["id"])
        self._source = f"{name} survey"
        self._until = store.state().positions.get(self._source, 0) if store else 0
        registry = CollectorRegistry()
        self._counter = Counter("monitor_notices", "Silences and successors announced.", ["kind"], registry=registry)
        for kind in SURVEYED:
            self._counter.labels(kind)
        self.routes = [metrics_route(registry)]

    def follow(self, health: Health) -> Work:
        try:
            with connect(self._config.kafka) as client:
                unsurveyed, due = None, 0.0
                for workers in follow_workers(client, self._name):
                    if workers:
                        self._page.add(agents=workers.agents())
                    unsurveyed = workers or unsurveyed
                    if unsurveyed and (began := time.monotonic()) >= due:
                        self._survey(client, unsurveyed)
                        unsurveyed, due = None, began + _REST * (time.monotonic() - began)
                    health.holds["agents"] = ""
                    yield None
        except DeniedError as error:
            log.warning("quiet agents are not counted, and no look-alike, silence or successor is found: %s", error)
        finally:
            health.holds["agents"] = ""

    def _survey(self, client: Client, workers: Workers) -> None:
        store, zone = self._store, self._config.time_zone
        told = Told(self._shown, self._until, escalated_agents(store) if store else {})
        (look_alikes, notices), until = survey_workers(client, workers, self._model, self._config, told)
        news = notices.to_dicts()
        if store:
            news = file_notices(store, news, {"name": self._name}, zone)
            note_position(store, self._source, until, zone)
        for notice in news:
            self._counter.labels(notice["kind"]).inc(not notice["muted"])
        self._shown.update(notices["id"])
        self._until = until
        self._page.add(look_alikes=look_alikes, notices=notices)
