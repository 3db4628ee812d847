"""The page as a service: results are added from one thread while browsers read from others."""

import math
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import polars as pl
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from monitor.errors import MonitorError
from monitor.model import Model
from monitor.replay.commit import finished_at
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.page import html, packed
from monitor.web.parts import Parts
from monitor.web.reports import read_replay
from monitor.web.sampling import joined

Phase = Literal["catching_up", "live", "ended", "replay"]

# Results wait until someone looks, or until there are this many: summarising costs the same for few as for many.
_WAITING_ROWS = 50_000
_WAITING_TABLES = 1000
_READER_SILENCE = 3  # Seconds without a request, after which a browser is taken to have gone, or to have all it needs.


class LivePage:
    def __init__(self, model: Model | None, config: Config) -> None:
        self.phase: Phase = "live"
        self.warnings: dict[str, str] = {}
        """Why the page may be out of date, by the name of what found it; empty where all is well."""
        self.cases: int | None = None
        """A number that changes with the cases. None where there are none to work on."""
        self._asked = self._polled = -math.inf
        self._lock = threading.Lock()
        config = model.configure(config) if model else config
        self.show(Digest(config.time_zone), model, config)

    @property
    def routes(self) -> list[Route]:
        shell = cache(lambda: html({}).encode())
        return [Route("/", lambda _: HTMLResponse(shell())), Route("/data", self._data)]

    def show(self, digest: Digest, model: Model | None, config: Config) -> None:
        """Replace all that the page shows."""
        with self._lock:
            self._digest, self._model, self._config = digest, model, config
            self._waiting: defaultdict[Callable[[pl.DataFrame], None], list[pl.DataFrame]] = defaultdict(list)
            self._changed()

    def forget_results(self) -> None:
        """Before they are read again from their beginning. What came from the workers' state stays."""
        with self._lock:
            self._digest_waiting()
            old, self._digest = self._digest, Digest(self._digest.time_zone)
            old.notices.forget_results()
            self._digest.roster, self._digest.look_alikes = old.roster, old.look_alikes
            self._digest.notices = old.notices
            self._changed()

    def add(
        self,
        windows: pl.DataFrame | None = None,
        alerts: pl.DataFrame | None = None,
        neurons: pl.DataFrame | None = None,
        rejected: pl.DataFrame | None = None,
        summary: dict[str, Any] | None = None,
        agents: pl.DataFrame | None = None,
        strays: Mapping[str, int] | None = None,
        notices: pl.DataFrame | None = None,
        look_alikes: pl.DataFrame | None = None,
        message_windows: pl.DataFrame | None = None,
        activity: pl.DataFrame | None = None,
    ) -> None:
        """New rows, as in a replay's files. `summary`, `agents`, `strays` and `look_alikes` replace earlier ones."""
        with self._lock:
            digest = self._digest
            tables = {digest.add_alerts: alerts, digest.add_windows: windows, digest.add_neurons: neurons}
            tables |= {digest.add_message_windows: message_windows, digest.ratios.add: activity}
            for add, table in (tables | {digest.add_rejected: rejected, digest.notices.add: notices}).items():
                if table is not None and len(table):
                    self._wait(add, table)
            if strays and strays != digest.strays:
                digest.strays = dict(strays)
                self._changed()
            if look_alikes is not None:
                digest.look_alikes = look_alikes
                self._changed()
            if summary is not None or agents is not None:
                digest.summary, digest.roster = summary or digest.summary, digest.roster if agents is None else agents
                self._changed()

    def _wait(self, add: Callable[[pl.DataFrame], None], table: pl.DataFrame) -> None:
        waiting = self._waiting[add]
        full = len(waiting) >= _WAITING_TABLES or sum(map(len, waiting)) >= _WAITING_ROWS
        if full or (waiting and waiting[0].schema != table.schema):  # A new model's embeddings may be longer.
            self._digest_waiting()
        self._waiting[add].append(table)
        self._changed()

    def _digest_waiting(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for add, tables in waiting.items():
            add(joined(*tables))

    def _changed(self) -> None:
        self._version = uuid.uuid4().hex  # Not a count, which a restarted server would repeat.
        self._makers: dict[str, Callable[[], object]] = {}
        self._packed: dict[str, bytes] = {}

    def linger(self, most: float) -> None:
        """Before the server ends: let open pages learn of that, and fetch all their parts."""
        self._asked, deadline = time.monotonic(), time.monotonic() + most
        while max(time.monotonic() - self._asked, time.monotonic() - self._polled) < _READER_SILENCE:
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)

    def _data(self, request: Request) -> Response:
        if (name := request.query_params.get("part", "")) != "state":
            body, self._asked = self._part(name), time.monotonic()
            return json_response(body)
        # The phase is read first: once it has moved on, the version is that of all the results before.
        state = {"phase": self.phase, "version": self._version, "cases": self.cases}
        self._polled = time.monotonic()
        return json_response(packed(state | {"warnings": list(filter(None, list(self.warnings.values())))}))

    def _part(self, name: str) -> bytes:
        with self._lock:
            if not self._makers:
                self._digest_waiting()
                self._makers = Parts(self._digest, self._model, self._config, "live").makers
            if name not in self._makers:
                raise MonitorError("the page has no such part: reload it")
            if name not in self._packed:
                self._packed[name] = packed(self._makers[name]())
            return self._packed[name]


def json_response(body: bytes) -> Response:
    """`body` is from `packed`."""
    return Response(body, media_type="application/json", headers={"Content-Encoding": "gzip"})


class FolderPage(LivePage):
    """Shows a replay's folder, and the next replay into it once that has finished."""

    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__(None, config)
        self._folder, self._settings, self.phase = folder, config, "replay"
        self._shown = finished_at(folder)
        self.show(*read_replay(folder, config))

    def refresh(self) -> None:
        if (finished := finished_at(self._folder)) != self._shown:
            self.show(*read_replay(self._folder, self._settings))
            self._shown = finished
