"""What serving a folder and serving topics share: the page with its cases."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from starlette.routing import Route

from monitor.cases.store import Store
from monitor.ops.chores import Chores, Work
from monitor.ops.health import Health
from monitor.settings.config import Config
from monitor.settings.service import PAGE_PORTS
from monitor.web.case_file import Exporter
from monitor.web.case_routes import CaseRoutes
from monitor.web.live import LivePage
from monitor.web.service import Service

log = logging.getLogger(__name__)

PAUSE = 0.5


class Desk(NamedTuple):
    url: str
    chores: Chores


@contextmanager
def optional_store(home: Path, config: Config, opened: Callable[[], Store]) -> Iterator[Store | None]:
    """None where the cases would be a file in `home`, and that cannot be written: results can still be read."""
    if config.cases.database or os.access(home, os.W_OK):
        with opened() as store:
            yield store
    else:
        log.warning("no cases are kept, as %s cannot be written: set cases.database", home.resolve())
        yield None


@contextmanager
def served(
    page: LivePage, store: Store | None, exporter: Exporter, health: Health | None = None, more: Sequence[Route] = ()
) -> Iterator[Desk]:
    def note_changes() -> Work:
        while store:
            page.cases = store.state().changes
            yield None

    next(note_changes(), None)
    routes = [*page.routes, *more, *(CaseRoutes(store, exporter).routes if store else ())]
    with ExitStack() as stack:
        service = stack.enter_context(Service(exporter.config.service, routes, health, PAGE_PORTS))
        chores = stack.enter_context(Chores(page.warnings))
        chores.start("Cases cannot be read", note_changes)
        yield Desk(service.url, chores)
