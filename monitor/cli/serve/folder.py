"""Serving a replay's folder."""

import time
from pathlib import Path

from monitor.cases.folder import file_folder, store_of
from monitor.cli.serve.desk import PAUSE, optional_store, served
from monitor.ops.chores import Work
from monitor.ops.stopping import Stop
from monitor.settings.config import Config
from monitor.web.case_file import folder_exporter
from monitor.web.live import FolderPage


def serve_folder(folder: Path, config: Config, stop: Stop) -> None:
    page = FolderPage(folder, config)

    def show_replays() -> Work:
        while True:
            page.refresh()
            yield None

    def file_alerts() -> Work:
        while store:
            file_folder(store, folder)
            yield None

    with optional_store(folder, config, lambda: store_of(folder, config.cases)) as store:
        next(file_alerts(), None)
        with served(page, store, folder_exporter(folder, config)) as desk:
            desk.chores.start("This is an earlier replay", show_replays)
            desk.chores.start("New alerts are not reaching the cases", file_alerts)
            while not stop.requested:
                time.sleep(PAUSE)
