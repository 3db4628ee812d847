"""Reports as files, and the digest of a replay's folder."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from monitor.model import Model
from monitor.replay import stored
from monitor.replay.folder import DIGEST
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.digest_file import load_digest, save_digest
from monitor.web.page import html
from monitor.web.parts import Kind, Parts

_BATCH = 100_000
_REJECTS_READ = 10_000  # Only for examples: the summary has the counts.


def write_replay_report(folder: Path, config: Config, keep_digest: bool = False) -> None:
    digest, model, config = read_replay(folder, config)
    if keep_digest:
        save_digest(digest, folder / DIGEST)
    _write(digest, model, config, "replay", folder)


def write_model_report(model: Model, folder: Path, config: Config, windows: pl.DataFrame | None = None) -> None:
    """`windows`, shaped like windows.parquet, illustrate the clusters; their `x` and `y`, if any, are t-SNE's."""
    config = model.configure(config)
    digest = Digest(config.time_zone)
    if windows is not None:
        digest.add_windows(windows.sort("start_time", maintain_order=True))
    _write(digest, model, config, "model", folder)


def read_replay(folder: Path, config: Config) -> tuple[Digest, Model, Config]:
    """The folder's digest, its model, and the settings in the time zone that it was replayed in."""
    with stored.opened(folder) as replayed:
        model, tables, time_zone = replayed.model, replayed.tables, replayed.summary["time_zone"]
        digest = load_digest(folder / DIGEST, time_zone)  # It holds the first rows of each table.
        digest.summary = replayed.summary
        for alerts in tables["alerts"].slice(digest.alert_total).collect_batches():
            digest.add_alerts(alerts)
        digest.add_rejected(tables["rejected"].head(_REJECTS_READ).collect())
        held = {"windows": digest.windows.total, "books": int(digest.books.hits["count"].sum())}
        for name, add in (("windows", digest.add_windows), ("books", digest.add_neurons)):
            for rows in _batches(tables[name], held[name]) if name in tables else ():
                add(rows)
        if "agents" in tables:
            digest.roster = tables["agents"].collect()
    return digest, model, model.configure(config).model_copy(update={"time_zone": time_zone})


def _batches(table: pl.LazyFrame, first: int) -> Iterator[pl.DataFrame]:
    for start in range(first, table.select(pl.len()).collect().item(), _BATCH):
        yield table.slice(start, _BATCH).collect()


def _write(digest: Digest, model: Model, config: Config, kind: Kind, folder: Path) -> None:
    page = html(Parts(digest, model, config, kind).makers)
    partial = folder / ".report.html.partial"
    partial.write_bytes(page.encode())
    partial.replace(folder / "report.html")
