"""Reports as files, and the digest of a replay's folder."""

import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.events import REJECTED
from monitor.model import Model, load_model
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.page import html
from monitor.web.parts import Kind, Parts

_BATCH = 100_000
_REJECTS_READ = 10_000  # Only for examples: the summary has the counts.


def write_replay_report(folder: Path, config: Config) -> None:
    _write(*read_replay(folder, config), "replay", folder)


def write_model_report(model: Model, folder: Path, config: Config, windows: pl.DataFrame | None = None) -> None:
    """`windows`, shaped like windows.parquet, illustrate the clusters; their `x` and `y`, if any, are t-SNE's."""
    config = model.configure(config)
    digest = Digest(config.time_zone)
    if windows is not None:
        digest.add_windows(windows.sort("start_time", maintain_order=True))
    _write(digest, model, config, "model", folder)


def read_replay(folder: Path, config: Config) -> tuple[Digest, Model, Config]:
    """The folder's digest, its model, and the settings in the time zone that it was replayed in."""
    if not (folder / "summary.json").is_file():
        raise MonitorError(f"{folder}: no finished replay here; name the --out folder of `monitor replay`")
    model = load_model(folder / "model")
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        config = model.configure(config).model_copy(update={"time_zone": summary["time_zone"]})
        digest = Digest(config.time_zone)
        digest.summary = summary
        _read_results(folder, digest)
    except (ValueError, KeyError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise MonitorError(f"{folder}: the replay's files are damaged ({cause}); replay it again") from None
    return digest, model, config


def _read_results(folder: Path, digest: Digest) -> None:
    with (folder / "alerts.jsonl").open("rb") as file:
        for alerts in pl.scan_ndjson(file, schema=ALERTS).collect_batches():
            digest.add_alerts(alerts)
    with (folder / "rejected.jsonl").open("rb") as file:
        digest.add_rejected(pl.scan_ndjson(file, schema=REJECTED).head(_REJECTS_READ).collect())
    for windows in _batches(folder / "windows.parquet"):
        digest.add_windows(windows)
    for neurons in _batches(folder / "books.parquet"):
        digest.add_neurons(neurons)
    if (folder / "agents.parquet").exists():
        digest.roster = pl.read_parquet(folder / "agents.parquet", glob=False)


def _batches(path: Path) -> Iterator[pl.DataFrame]:
    if path.exists():
        table = pl.scan_parquet(path, glob=False)
        for start in range(0, table.select(pl.len()).collect().item(), _BATCH):
            yield table.slice(start, _BATCH).collect()


def _write(digest: Digest, model: Model, config: Config, kind: Kind, folder: Path) -> None:
    page = html(Parts(digest, model, config, kind).makers)
    partial = folder / ".report.html.partial"
    partial.write_bytes(page.encode())
    partial.replace(folder / "report.html")
