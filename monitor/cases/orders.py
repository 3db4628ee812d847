"""The orders around a case's alerts, from the files that they were raised on."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec
import polars as pl

from monitor.analysis.export import orders_around
from monitor.cases import times
from monitor.cases.filing import Row
from monitor.errors import MonitorError
from monitor.formats import read_files
from monitor.replay.runs import Run, files_of
from monitor.settings.config import Config
from monitor.settings.input import InputSettings

ORDERS = 300  # On each side of an onset.
MOST_ALERTS = 50  # With orders: those of the highest priority.


def alerts_of(case: Row) -> list[Row]:
    """Without its notices, which compare no periods."""
    return [alert for alert in case["alerts"] if alert.get("type") != "notice"]


def orders_of(
    case: Row, history: Sequence[Run], given: Sequence[Path], config: Config
) -> dict[str, pl.DataFrame | str]:
    """For each alert's id, its fills or the reason why there are none.

    They come from the `given` files, or else from those that its run and the `history` around that have recorded.
    """

    @cache
    def fills_in(paths: tuple[Path, ...], settings: str) -> list[pl.DataFrame]:
        reading = (
            config.model_copy(update={"input": InputSettings.model_validate_json(settings)}) if settings else config
        )
        return [batch.events.filter(agent=case["agent"]) for batch in read_files(list(paths), "fills", reading)]

    if given:
        fills_in(tuple(given), "")  # A file that cannot be read is the caller's mistake, and no gap in the evidence.
    found: dict[str, pl.DataFrame | str] = {}
    checked: dict[tuple[str | None, str | None], bool] = {}
    for alert in sorted(alerts_of(case), key=lambda alert: -(alert["priority"] or 0))[:MOST_ALERTS]:
        try:
            source = (tuple(given), "") if given else _recorded(alert, case["runs"][alert["run"]], history, checked)
            found[alert["id"]] = orders_around(alert, fills_in(*source), ORDERS)
        except MonitorError as error:
            found[alert["id"]] = str(error)
    return found


def _recorded(
    alert: Row, record: Row, history: Sequence[Run], checked: dict[tuple[str | None, str | None], bool]
) -> tuple[tuple[Path, ...], str]:
    """The files of the alert's two periods, and the settings that they were read with, as JSON.

    `checked` remembers which files are unchanged, so that each is hashed once.
    """
    remedy = "give the files of fills to `monitor cases export`"
    if "files" not in record:
        raise MonitorError(f"its run recorded no input files: {remedy}")
    run = msgspec.convert(record, Run, str_keys=True)
    first, last = times.parsed(alert["before_start"] or alert["onset"]), times.parsed(alert["time"]) + 1000
    runs = history if any(other.time == run.time for other in history) else [run]
    files = [file for file in files_of(runs, "fills") if file.new_rows and file.overlaps(first, last)]
    checked |= {(f.path, f.sha256): f.is_unchanged for f in files if (f.path, f.sha256) not in checked}
    if lost := [file.name for file in files if not checked[file.path, file.sha256]]:
        raise MonitorError(f"{', '.join(lost)} changed or went since it was read: {remedy}")
    paths = tuple(Path(file.path) for file in files if file.path)
    return paths, msgspec.json.encode(run.settings["input"]).decode()
