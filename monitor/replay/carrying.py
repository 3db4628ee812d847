"""What a run's folder takes over from the results that it carries on from."""

from pathlib import Path

import polars as pl

from monitor.behavior.sessions import last_totals
from monitor.migrations.results import RESULTS
from monitor.replay.folder import ACTIVITY_FILE, EARLIER, link, own_files, parts_of
from monitor.replay.ledger import LEDGER
from monitor.replay.stored import Replayed


def for_warm_start(past: Replayed, draft: Path, same_model: bool) -> None:
    """The ledger, and the earlier windows, alerts and notices for `explain`. Another model's windows do not compare."""
    for path in own_files(past.folder):
        if path.parent.name == LEDGER and not (draft / LEDGER / path.name).exists():
            link(path, draft / LEDGER / path.name)
    (draft / EARLIER).mkdir()
    for name in ("alerts", "notices"):
        past.with_earlier(name).collect().write_ndjson(draft / EARLIER / f"{name}.jsonl")
    if "agents" in past.tables:  # So that a report can tell this run's orders from an agent's total.
        past.tables["agents"].select("agent", "orders", "passive_fills").sink_parquet(
            draft / EARLIER / "agents.parquet"
        )
    for name in ("windows", "message_windows", "activity"):
        place = EARLIER if name == "windows" else f"{EARLIER}/{name}.parquet"
        if same_model or name != "windows":  # The others hold no embedding, so those of any model compare.
            for number, part in enumerate(earlier := parts_of(past.folder / place)):
                link(part, draft / place / f"{number:06}.parquet")
            if name in past.tables:
                _as_parts(past, name, draft / place, len(earlier))


def for_append(past: Replayed, draft: Path) -> tuple[list[Path], list[str]]:
    """Give a single replay a history's layout. Returns the files to remove, and those that the draft's are added to."""
    removed, appended = [*past.folder.glob("report.html")], ["rejected.jsonl", "alerts.jsonl"]
    if (draft / "state").exists():
        removed += [path for path in own_files(past.folder) if path.parent.name == "state"]
    for name in {"windows", "message_windows", "books"} & past.tables.keys():
        if (path := past.folder / f"{name}.parquet").is_file():
            _as_parts(past, name, draft / path.name, 0)
            removed.append(path)
    if "activity" in past.tables and (path := draft / ACTIVITY_FILE).exists():
        _add_earlier_activity(past.tables["activity"], path)
    if past.summary["format"] < RESULTS.version:
        earlier = past.tables["alerts"].collect().write_ndjson().encode()
        (draft / "alerts.jsonl").write_bytes(earlier + (draft / "alerts.jsonl").read_bytes())
        appended.remove("alerts.jsonl")
    else:
        appended.append("notices.jsonl")
    return removed, appended


def _add_earlier_activity(earlier: pl.LazyFrame, path: Path) -> None:
    """The days before the run's first pass through unsorted, and in bounded memory."""
    new = pl.read_parquet(path.read_bytes())
    is_touched = pl.col("day") >= new["day"].min()
    latest = last_totals([earlier.filter(is_touched).collect(), new])
    with path.open("wb") as file:
        pl.concat([earlier.remove(is_touched), latest.lazy()]).sink_parquet(file)


def _as_parts(past: Replayed, name: str, folder: Path, first: int) -> None:
    folder.mkdir(exist_ok=True)
    if past.summary["format"] < RESULTS.version:
        past.tables[name].sink_parquet(folder / f"{first:06}.parquet")
        return
    for number, part in enumerate(parts_of(past.folder / f"{name}.parquet"), first):
        link(part, folder / f"{number:06}.parquet")
