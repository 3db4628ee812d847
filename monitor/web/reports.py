"""Reports as files, and the digest of a replay's folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from monitor.model import Model
from monitor.replay import stored
from monitor.replay.folder import DIGEST, EARLIER
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.digest_file import load_digest, save_digest
from monitor.web.page import html
from monitor.web.parts import Parts

_BATCH = 100_000


def write_replay_report(folder: Path, config: Config, keep_digest: bool = False) -> None:
    digest, model, config = read_replay(folder, config)
    if keep_digest:
        save_digest(digest, folder / DIGEST)
    _write(Parts(digest, model, config, "replay"), folder)


def write_model_report(
    model: Model,
    folder: Path,
    config: Config,
    windows: pl.DataFrame | None = None,
    evaluation: dict[str, Any] | None = None,
) -> None:
    """`windows`, shaped like windows.parquet, illustrate the clusters; their `x` and `y`, if any, are t-SNE's."""
    config = model.configure(config)
    digest = Digest(config.time_zone)
    if windows is not None:
        digest.add_windows(windows.sort("start_time", maintain_order=True))
    _write(Parts(digest, model, config, "evaluation" if evaluation else "model", evaluation), folder)


def read_replay(folder: Path, config: Config) -> tuple[Digest, Model, Config]:
    """The folder's digest, its model, and the settings in the time zone that it was replayed in."""
    with stored.opened(folder) as replayed:
        model, tables, time_zone = replayed.model, replayed.tables, replayed.summary["time_zone"]
        digest = load_digest(folder / DIGEST, time_zone)  # It holds the first rows of each table.
        digest.summary = replayed.summary
        for alerts in tables["alerts"].slice(digest.alert_total).collect_batches():
            digest.add_alerts(alerts)
        _add_notices(digest, replayed)
        _add_examples(digest, tables["rejected"])
        held = {"windows": digest.windows.total, "books": int(digest.books.hits["count"].sum())}
        held["message_windows"] = digest.messages.total
        adds = {"windows": digest.add_windows, "message_windows": digest.add_message_windows}
        for name, add in (adds | {"books": digest.add_neurons}).items():
            for rows in _batches(tables[name], held[name]) if name in tables else ():
                add(rows)
        if "activity" in tables:
            digest.ratios.add_file(tables["activity"])
        if "agents" in tables:
            digest.roster = _in_period(tables["agents"].collect(), folder / EARLIER / "agents.parquet")
        if "look_alikes" in tables:
            digest.look_alikes = tables["look_alikes"].collect()
    return digest, model, model.configure(config).model_copy(update={"time_zone": time_zone})


def _add_notices(digest: Digest, replayed: stored.Replayed) -> None:
    own = replayed.tables["notices"].select("id").collect()["id"].implode()
    for notices in replayed.with_earlier("notices").with_columns(earlier=~pl.col("id").is_in(own)).collect_batches():
        digest.notices.add(notices)


def _add_examples(digest: Digest, rejected: pl.LazyFrame) -> None:
    """Reads on until it has seen each reason that the summary counts."""
    inputs = (digest.summary or {}).get("inputs", {}).values()
    reasons = {reason for counts in inputs for reason in counts["rejected_by_reason"]}
    for rows in rejected.drop("input").collect_batches():
        digest.add_rejected(rows)
        if reasons <= digest.rejected.keys():
            return


def _in_period(agents: pl.DataFrame, earlier: Path) -> pl.DataFrame:
    """Agents' totals without those that a warm start brought."""
    if not earlier.is_file():
        return agents
    both = agents.join(pl.read_parquet(earlier.read_bytes()), "agent", "left", suffix="_before", maintain_order="left")
    own = ((pl.col(name) - pl.col(f"{name}_before").fill_null(0)).clip(0) for name in ("orders", "passive_fills"))
    return both.with_columns(own).select(agents.columns)


def _batches(table: pl.LazyFrame, first: int) -> Iterator[pl.DataFrame]:
    for start in range(first, table.select(pl.len()).collect().item(), _BATCH):
        yield table.slice(start, _BATCH).collect()


def _write(parts: Parts, folder: Path) -> None:
    page = html(parts.makers)
    partial = folder / ".report.html.partial"
    partial.write_bytes(page.encode())
    partial.replace(folder / "report.html")
