"""A report of 5,000 agents and a million windows: python -m benchmarks.report_size [REPLAY]

The windows and alerts of a replay (of the simulated market, unless one is given) are redrawn at random with noise,
under wallet addresses. Look-alikes and notices are made up.
"""

import json
import shutil
import sys
import time
from typing import get_args

import numpy as np
import polars as pl

from benchmarks.inputs import apart, kept, replayed, scratch
from benchmarks.measure import Process, table
from monitor.alerts.schema import ALERTS
from monitor.analysis.linking import LOOK_ALIKES, RANKS
from monitor.behavior.indicators import MEASURES
from monitor.events import DAY, as_datetime, as_iso, iso
from monitor.formats.tables.parquet_writer import ParquetFile
from monitor.notices import Kind
from monitor.notices.schema import NOTICES
from tests.web.browser import Reader, chromium

DAYS, CROWDS = 20, ((5000, 1_000_000), (50_000, 4_000_000))
VIEWS = "agents", "clusters", "books", "model", "input"
WRITE = "import sys, pathlib, monitor.settings.config as c, monitor.web.reports as r; r.write_replay_report(pathlib.Path(sys.argv[1]), c.Config())"  # noqa: E501


def crowd(out, replay, agents, windows):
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
    """Seconds until the overview is complete; then Chromium's CPU-seconds for it, an alert's agent and each view."""
    reader, chrome = Reader(browser), browser.new_browser_cdp_session()

    def clocks():
        processes = chrome.send("SystemInfo.getProcessInfo")["processInfo"]
        return np.array([time.perf_counter(), sum(process["cpuTime"] for process in processes)])

    def cost(work, *arguments):
        began = clocks()
        work(*arguments)
        reader.drawn()
        return clocks() - began

    seconds = [*cost(reader.open, report.as_uri()), cost(reader.page.locator("a.alert:visible").first.click)[1]]
    seconds += [cost(reader.go, view)[1] for view in VIEWS]
    reader.page.close()
    if reader.errors:
        raise SystemExit(reader.errors[0])
    return seconds


def measure(browser, folder):
    usage = Process(sys.executable, "-c", WRITE, folder).finish()
    size = (report := folder / "report.html").stat().st_size / 1e6
    return usage.cell(), *(f"{figure:.1f}" for figure in (size, *opening(browser, report)))


def rows(folder, given):
    with chromium(shutil.which("chromium")) as browser:
        yield "the replay as it is", *measure(browser, shutil.copytree(given or replayed(), folder / "replay"))
        for agents, windows in CROWDS:
            if given:
                apart(crowd, large := folder / str(agents), folder / "replay", agents, windows)
            else:
                large = kept(f"crowd{agents}", crowd, replayed(), agents, windows)
            yield f"{agents:,} agents, {windows:,} windows", *measure(browser, large)


def main(given=None):
    with scratch() as folder:
        header = "input", "writing", "file, MB", "opening, s", "overview", "an agent", *VIEWS
        table("The report: CPU-seconds, unless stated", header, rows(folder, given))


if __name__ == "__main__":
    main(*sys.argv[1:])
