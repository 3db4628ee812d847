"""What a run that appends to a history does for its cases."""

import logging
from pathlib import Path

from monitor.cases.folder import FILE, QUEUE, file_folder, store_of
from monitor.cases.notify import Notifier
from monitor.cases.reading import escalated_agents
from monitor.cases.store import address_in
from monitor.errors import MonitorError, OutageError
from monitor.settings.config import Config
from monitor.settings.service import PAGE_PORTS

log = logging.getLogger(__name__)


class Nightly:
    def __init__(self, config: Config) -> None:
        self._config, self._notifier = config, Notifier(config.notify)
        if config.cases.database:
            address_in(config.cases)

    def escalated(self, folder: Path) -> dict[str, int]:
        if not any((folder / name).is_file() for name in (FILE, QUEUE)):
            return {}
        try:
            with store_of(folder, self._config.cases) as store:
                return escalated_agents(store)
        except MonitorError as error:  # The next run looks at all pairs again.
            log.warning("successors of escalated accounts are not looked for: %s", error)
            return {}

    def file_and_notify(self, folder: Path) -> None:
        """A retry does what an earlier run left undone. A receiver that is down does not fail the run."""
        try:
            with store_of(folder, self._config.cases) as store:
                file_folder(store, folder)
                try:
                    self._notifier.send(store, f"http://127.0.0.1:{self._config.service.port or PAGE_PORTS[0]}")
                except OutageError as error:
                    log.warning("%s", error)
        except MonitorError as error:
            raise MonitorError(
                f"{error}. The results in {folder} are complete: run this again to file their alerts"
            ) from None
