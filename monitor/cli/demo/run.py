"""The demo: a simulated market, paced through the replay so that people can watch."""

import os
import shlex
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import polars as pl

import monitor
from monitor.analysis.linking import LOOK_ALIKES
from monitor.cli.demo.verdict import verdict
from monitor.engine import Output
from monitor.events import SECOND, Batch, Kind, as_datetime
from monitor.model import Model
from monitor.notices.census import Survey
from monitor.ops import logs
from monitor.ops.metrics import Metrics
from monitor.ops.terminal import out
from monitor.replay.engines import Engines
from monitor.replay.run import Observer
from monitor.replay.summary import summary_lines
from monitor.settings.config import Config
from monitor.web.live import LivePage
from monitor.web.reports import write_replay_report
from monitor.web.service import Service
from offline.simulator import simulate

QUICK_TRAINING = {"training": {"steps": 600}, "clusters": {"tsne_windows": 600}}
# The days that it trained on only give agents a history, so they pass quickly.
CALM_SHARE = 0.15
STEPS = 80
LINGER = 20  # Seconds at most.


def run_demo(folder: Path, seconds: float, seed: int, browser: bool, settings: Config) -> None:
    # A user's input mapping and the like describe another market.
    config = Config.model_validate(QUICK_TRAINING | {"service": settings.service, "alerts": settings.alerts})
    logs.setup(config.service, config)
    market, results = folder / "market", folder / "replay"
    out.print("1. Simulating a market", style="bold")
    truth = simulate(market, seed=seed, incidents="all")
    calm_until = datetime.fromisoformat(truth["calm_until"])
    out.print(
        f"{truth['orders']:,} orders of {len(truth['agents'])} agents over {len(truth['opens'])} days; "
        f"{len(truth['changes'])} agents change their behaviour from {calm_until.date()} on, "
        f"and there are {len(truth['incidents'])} other incidents"
    )

    out.print(f"2. Training on the days before {calm_until.date()}", style="bold")
    fills, books = market / "orders.parquet", market / "books.parquet"
    model = monitor.train(fills, books=books, config=config, before=calm_until.date())
    model.save(folder / "model")

    stage = _Stage(model, config, seconds, _moments(fills, calm_until))
    with Service(config.service, [*stage.metrics.routes, *stage.page.routes]) as service:
        out.print(f"3. Streaming. Open {service.url} to watch; metrics are at {service.url}/metrics", style="bold")
        if browser and out.is_terminal and _on_a_desktop():
            webbrowser.open(service.url)
        summary = model.replay_to(results, fills, books=books, config=config, report=False, observer=stage).summary
        stage.page.add(summary=summary)
        stage.page.phase = "ended"
        write_replay_report(results, config)

        out.print("4. Done", style="bold")
        found = Survey(stage.look_alikes, pl.concat(stage.notices))
        for line in (*summary_lines(summary), *verdict(truth, pl.concat(stage.alerts), found)):
            out.print(line)
        out.print(f"The market, the model and the results are in {folder.resolve()}")
        out.print(f"Open {(results / 'report.html').resolve()}")
        out.print(f"To work on its cases: {shlex.join(['monitor', 'serve', '--from', str(results)])}")
        if sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                out.print(f"The page stays at {service.url} until Ctrl-C")
                while True:  # polars' signal handler would resume a single long wait.
                    time.sleep(0.2)
        else:
            stage.page.linger(LINGER)


def _announce(*tables: pl.DataFrame) -> None:
    """Alerts or notices."""
    rows = pl.concat(table.remove("muted")["time", "severity", "summary"] for table in tables)
    for moment, severity, sentence in rows.sort("time", maintain_order=True).rows():
        out.print(f"{moment[:16].replace('T', ' ')}  {severity:6}  {sentence}")


def _on_a_desktop() -> bool:
    """Elsewhere, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _moments(fills: Path, calm_until: datetime) -> list[int]:
    """The market's time at the end of each step of the stream."""
    times = pl.read_parquet(fills, columns=["time"])["time"].dt.epoch("ns")
    calm, calm_steps = times.search_sorted(int(calm_until.timestamp()) * SECOND), round(STEPS * CALM_SHARE)
    ends = [calm * step // calm_steps for step in range(1, calm_steps)]
    ends += [calm + (len(times) - 1 - calm) * step // (STEPS - calm_steps) for step in range(STEPS - calm_steps + 1)]
    return times.gather(ends).to_list()


class _Stage(Observer):
    """Lets the market's time pass step by step, and shows each result as it comes."""

    def __init__(self, model: Model, config: Config, seconds: float, moments: list[int]) -> None:
        self.metrics, self.page = Metrics(model, config), LivePage(model, config)
        self.alerts: list[pl.DataFrame] = []
        self.notices: list[pl.DataFrame] = []
        self.look_alikes = LOOK_ALIKES.to_frame()
        self._neurons: list[pl.DataFrame] = []
        self._moments, self._step, self._shown_until = moments, 0, 0
        self._pause, self._due = seconds / len(moments), time.monotonic()

    def on_input(self, batch: Batch, kind: Kind) -> None:
        self.metrics.observe_input(batch, kind)

    def on_neurons(self, placed: Batch) -> None:
        self._neurons.append(placed.events)

    def paced(self, fills: pl.DataFrame) -> Iterator[pl.DataFrame]:
        while True:
            now = self._moments[self._step]
            ready = fills["time"].search_sorted(now, side="right")
            yield fills[:ready]
            if ready == len(fills):
                return
            self._show_books(now)
            fills, self._step, self._due = fills[ready:], self._step + 1, self._due + self._pause
            time.sleep(max(self._due - time.monotonic(), 0))

    def on_output(self, output: Output, engines: Engines) -> None:
        self.alerts.append(output.alerts)
        self.metrics.observe_results(output)
        self.metrics.set_coverage(engines.coverage())
        self.notices.append(output.notices)
        self.page.add(windows=output.windows, alerts=output.alerts, notices=output.notices, agents=engines.agents())
        _announce(output.alerts, output.notices)

    def on_survey(self, found: Survey) -> None:
        self.notices.append(found.notices)
        self.look_alikes = found.look_alikes
        self.metrics.observe_notices(found.notices)
        self.page.add(notices=found.notices, look_alikes=found.look_alikes)
        _announce(found.notices)

    def _show_books(self, now: int) -> None:
        """Books are read ahead of the fills, and held back until their time."""
        since, until = as_datetime(pl.lit(self._shown_until)), as_datetime(pl.lit(now))
        placed = pl.concat(self._neurons).filter(pl.col("time").is_between(since, until, closed="right"))
        self.metrics.observe_neurons(Batch(placed))
        self.page.add(neurons=placed)
        self._shown_until = now
