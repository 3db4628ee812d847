"""Which cases a command is about."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from monitor.errors import MonitorError
from monitor.ops.terminal import printable
from monitor.settings.config import load_config

if TYPE_CHECKING:
    from monitor.cases.store import Store

log = logging.getLogger(__name__)

DAY = ["%Y-%m-%d"]
CaseId = Annotated[str, Argument(metavar="ID", help="The case's id.")]
Folder = Annotated[Path | None, Option("--from", help="A replay's folder.")]
Topic = Annotated[str | None, Option("--topic", help="The topic that `monitor run` reads.")]
Since = Annotated[datetime | None, Option(formats=DAY, help="The first day.")]
Until = Annotated[datetime | None, Option(formats=DAY, help="The last day.")]


@contextmanager
def opened(folder: Path | None, name: str | None, config_file: Path | None) -> Iterator[Store]:
    """A folder's new alerts are filed first. Those of topics are filed by `monitor serve`, so this needs no broker."""
    from monitor.cases.folder import file_folder, store_of
    from monitor.cases.store import Store

    settings = load_config(config_file).cases
    if folder and not name:
        with store_of(folder, settings) as store:
            try:
                file_folder(store, folder)
            except MonitorError as error:  # The record must stay within reach when the results are damaged.
                log.warning("new alerts may be missing from the cases: %s", printable(str(error)))
            yield store
    elif name and not folder:
        with Store.of_name(name, settings, create=False) as store:
            yield store
    else:
        raise MonitorError("say where the cases are, with either --from DIR or --topic TOPIC")


def day(moment: datetime | None) -> date | None:
    return moment.date() if moment else None
