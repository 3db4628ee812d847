"""A report of 5,000 agents and a million windows: python -m benchmarks.report_size [REPLAY]

The windows and alerts of a replay (of the simulated market, unless one is given) are redrawn at random with noise,
under wallet addresses. Look-alikes and notices are made up.
"""

import json
import shutil
import statistics
import sys
import time
from typing import get_args

import numpy as np
import polars as pl

from benchmarks.inputs import apart, fills, market, model, scratch
from benchmarks.measure import Process, monitor, table
from monitor.alerts.schema import ALERTS
from monitor.analysis.linking import LOOK_ALIKES, RANKS
from monitor.behavior.indicators import MEASURES
from monitor.events import DAY, as_datetime, as_iso, iso
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.notices import Kind
from monitor.notices.schema import NOTICES
from tests.web.browser import Reader, chromium

DAYS = 20
WRITE = "import sys, pathlib, monitor.settings.config as c, monitor.web.reports as r; r.write_replay_report(pathlib.Path(sys.argv[1]), c.Config())"  # noqa: E501


def crowd(replay, out, agents, windows):
    """A replay's folder with 5 alerts per 1,000 windows."""
    rng = np.random.default_rng(0)
    shutil.copytree(replay, out)
    names = pl.Series([f"0x{rng.bytes(20).hex()}" for _ in range(agents)])
    models, file, raising = pl.read_parquet(replay / "windows.parquet"), ParquetFile(out / "windows.parquet"), []
    for day in range(DAYS):
        drawn = _windows(models, names, windows // DAYS, (20_000 + day) * DAY, rng)
        file.add(drawn)
        raising.append(drawn.filter(pl.col("drift") >= 1))
    file.close()
    _alerts(pl.read_ndjson(replay / "alerts.jsonl", schema=ALERTS), pl.concat(raising), rng).write_ndjson(
        out / "alerts.jsonl"
    )
    _links(pl.read_parquet(replay / "look_alikes.parquet"), names, rng).write_parquet(out / "look_alikes.parquet")
    _notices(names.sample(agents // 20, seed=0), rng).write_ndjson(out / "notices.jsonl")
    totals = {name: rng.integers(1, 20_000, agents) for name in ("orders", "passive_fills")} | {"last_time": None}
    pl.DataFrame({"agent": names, **totals}).with_columns(status=pl.lit("watched")).write_parquet(
        out / "agents.parquet"
    )
    summary = json.loads((out / "summary.json").read_text()) | {"agents": {"watched": agents}, "orders": 50 * windows}
    (out / "summary.json").write_text(json.dumps(summary))


def _windows(models, names, count, midnight, rng):
    drawn, ends = models[rng.integers(len(models), size=count)], midnight + np.sort(rng.integers(DAY // 3, size=count))
    embeddings = drawn["embedding"].to_numpy()
    return drawn.with_columns(
        *((pl.col(name) * rng.uniform(0.7, 1, count)).cast(drawn.schema[name]) for name in MEASURES),
        agent=names.gather(rng.integers(len(names), size=count)),
        start_time=as_datetime(pl.lit(np.maximum(midnight, ends - rng.integers(DAY // 48, size=count)))),
        end_time=as_datetime(pl.lit(ends)),
        embedding=embeddings + rng.normal(0, embeddings.std() / 10, embeddings.shape).astype(np.float32),
        drift=(rng.random(count) / 0.995) ** 4,
        watched=True,
    )


def _links(models, names, rng):
    rows = np.arange(RANKS * len(names))
    return (
        models[rng.integers(len(models), size=len(rows))]
        .with_columns(
            agent=names.gather(rows // RANKS),
            look_alike=names.gather(rng.integers(len(names), size=len(rows))),
            rank=1 + rows % RANKS,
            strength=(rng.random(len(rows)) ** RANKS).round(4),
        )
        .with_columns(likely=pl.col("strength") >= 0.95)
        .cast(LOOK_ALIKES)
    )


def _notices(agents, rng):
    def notice(agent):
        kind, moment = rng.choice(get_args(Kind)), iso(20_000 * DAY + int(rng.integers(DAYS * DAY)))
        summary = f"By {moment[:16]}, agent {agent} had realised a loss of {rng.integers(10**6):,} that day."
        told = {"kind": str(kind), "time": moment, "onset": moment, "severity": "medium", "summary": summary}
        return {"id": rng.bytes(8).hex(), "agent": agent, "instruments": [], "muted": False, **told}

    return pl.DataFrame(list(map(notice, agents)), NOTICES)


def _alerts(models, windows, rng):
    def values(rows, name):
        figures = ({when: float(f"{1e5 * rng.random():.4g}") for when in ("before", "after")} for _ in rows)
        return [row | each | {"name": row["name"] and name(row)} for row, each in zip(rows, figures, strict=True)]

    def noisy(alert, agent):
        summary = "".join(
            str(rng.integers(10)) if c.isdigit() else c for c in alert["summary"].replace(alert["agent"], "\0")
        )
        moved = [
            m | {when: float(f"{m[when] * rng.random():.4g}") for when in ("before", "after")}
            for m in alert["indicators"]
        ]
        return alert | {
            "id": rng.bytes(8).hex(),
            "agent": agent,
            "summary": summary.replace("\0", agent),
            "indicators": moved,
            "by_instrument": values(alert["by_instrument"] or [], lambda row: row["name"]),
            "by_counterparty": values(alert["by_counterparty"] or [], lambda _: f"0x{rng.bytes(20).hex()}"),
        }

    drawn = models[rng.integers(len(models), size=len(windows))].to_dicts()
    times = windows.select(time=as_iso(pl.col("end_time")), onset=as_iso(pl.col("start_time")))
    return pl.DataFrame(list(map(noisy, drawn, windows["agent"], strict=True)), ALERTS).with_columns(times)


def opening(browser, report):
    """Seconds until the overview is complete, on the clock and of Chromium's CPU; and the CPU for an agent's page."""
    reader, chrome = Reader(browser), browser.new_browser_cdp_session()

    def clocks():
        processes = chrome.send("SystemInfo.getProcessInfo")["processInfo"]
        return np.array([time.perf_counter(), sum(process["cpuTime"] for process in processes)])

    began = clocks()
    reader.open(report.as_uri())
    opened = clocks()
    reader.page.locator("a.alert:visible").first.click()
    reader.drawn()
    seconds = *(opened - began), (clocks() - opened)[1]
    reader.page.close()
    if reader.errors:
        raise SystemExit(reader.errors[0])
    return seconds


def measure(browser, folder):
    usage = Process(sys.executable, "-c", WRITE, folder).finish()
    seconds = zip(*(opening(browser, folder / "report.html") for _ in range(5)), strict=True)
    size = (folder / "report.html").stat().st_size / 1e6
    return (
        f"{usage.cpu:.1f}",
        f"{usage.megabytes:.0f}",
        f"{size:.1f}",
        *(f"{statistics.median(s):.1f}" for s in seconds),
    )


def rows(folder, replay):
    with chromium(shutil.which("chromium")) as browser:
        yield "the replay as it is", *measure(browser, replay)
        for agents, windows in ((5000, 1_000_000), (50_000, 4_000_000)):
            apart(crowd, replay, folder / str(agents), agents, windows)
            yield f"{agents:,} agents, {windows:,} windows", *measure(browser, folder / str(agents))


def main(given=None):
    with scratch() as folder:
        replay = folder / "replay"
        if given:
            shutil.copytree(given, replay)
        else:
            books = market("usual") / "books.parquet"
            monitor("replay", fills("usual"), "--books", books, "--model", model(), "--out", replay, "--no-report")
        header = ["input", "writing, CPU-s", "peak MB", "file, MB", "opening, s", "opening, CPU-s", "an agent, CPU-s"]
        table("The report", header, rows(folder, replay))


if __name__ == "__main__":
    main(*sys.argv[1:])
