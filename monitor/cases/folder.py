"""The cases of a replay's folder."""

from bisect import bisect_left
from collections import defaultdict
from pathlib import Path

import msgspec
import sqlalchemy as sa

from monitor.cases import times
from monitor.cases.filing import BATCH, Row, file_alerts, note_position
from monitor.cases.notices import file_notices
from monitor.cases.store import Store, address_in, storable
from monitor.cases.tables import findings
from monitor.errors import MonitorError, OutageError
from monitor.replay.commit import LAST, finished_at, settle
from monitor.settings.cases import CaseSettings

# A replay replaces only the files that it wrote, so these two outlast it.
FILE, QUEUE = "cases.sqlite", "cases.queue"


def store_of(folder: Path, settings: CaseSettings) -> Store:
    settle(folder)
    if not any((folder / name).is_file() for name in (LAST, FILE, QUEUE)):
        raise MonitorError(f"{folder}: no finished replay here; name the --out folder of `monitor replay`")
    if not settings.database:
        if (folder / QUEUE).exists():
            raise MonitorError(
                f"{folder}: its cases are in a database, so set cases.database, or delete its {QUEUE} to leave them"
            )
        return Store.in_file(folder / FILE)
    # The queue is named after the folder, and written down so that the folder can be moved.
    named = (folder / QUEUE).read_text("utf-8").strip() if (folder / QUEUE).exists() else ""
    store = Store(address_in(settings), settings.queue or named or str(folder.resolve()), earlier=folder / FILE)
    if store.queue != named:
        (folder / QUEUE).write_text(f"{store.queue}\n", "utf-8")
    return store


def file_folder(store: Store, folder: Path) -> None:
    """File the alerts and notices that the store lacks. It costs nothing unless a replay has finished meanwhile."""
    source, stamp = storable(str(folder.resolve())), finished_at(folder)
    if stamp is None or stamp == store.state().positions.get(source):
        return
    import polars as pl

    from monitor.replay import stored
    from monitor.replay.runs import read_runs

    with store.reading() as db:
        known = pl.Series(db.scalars(sa.select(findings.c.id).where(store.own(findings))).all(), dtype=pl.String)
    with stored.opened(folder) as replayed:
        runs, summary = read_runs(folder), replayed.summary
        is_new = ~pl.col("id").is_in(known.implode())
        alerts, notices = (replayed.with_earlier(name).filter(is_new).collect() for name in ("alerts", "notices"))
    if finished_at(folder) != stamp:
        raise OutageError(f"{folder} changed while its alerts were read: try again")
    for run in runs:
        run.settings["alerts"].pop("muted")  # It names other agents, and a case may be exported.
    # Release 0.1.0 recorded no runs.
    records = [msgspec.to_builtins(run) for run in runs] or [{"model": summary["model"]}]
    ends = [run.ends.get("fills", 0) for run in runs]
    for file, table in ((file_alerts, alerts), (file_notices, notices)):
        for batch in table.iter_slices(BATCH):
            by_run: defaultdict[int, list[Row]] = defaultdict(list)
            for row in batch.to_dicts():
                by_run[bisect_left(ends, times.parsed(row["time"]), hi=len(records) - 1)].append(row)
            for number, raised in sorted(by_run.items()):
                file(store, raised, records[number], summary["time_zone"])
    note_position(store, source, stamp, summary["time_zone"], max(ends, default=0))
