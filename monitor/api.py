"""The Python API, which the command line calls too. Its names are those of the package: `monitor.train` and so on."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from threadpoolctl import threadpool_limits

import monitor.model
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.events import SECOND
from monitor.evidence import Evidence
from monitor.model import files_of_model, require_room_for_model
from monitor.replay import stored
from monitor.replay.engines import Engines
from monitor.replay.feeds import Data, Files
from monitor.replay.folder import is_report
from monitor.replay.job import Job, Written
from monitor.replay.results import Results
from monitor.replay.run import Observer
from monitor.replay.stream import Stream
from monitor.settings.config import Config, load_config

__all__ = ["Model", "Results", "Stream", "load", "load_results", "train"]

type Folder = str | os.PathLike[str]
type Settings = Mapping[str, Any] | str | os.PathLike[str] | Config | None
"""A settings file, or settings that beat ./config.yaml and the environment as flags do: `{"alerts": {"budget": 2}}`."""
type Moment = date | datetime | str | None
"""A day or a time, on the market's clock unless it names a zone."""


class Model(monitor.model.Model):
    """A trained model, from `monitor.train` or `monitor.load`. Running it never changes it.

    `warm_start` is the folder of an earlier replay, whose history agents start with. `since` and `until` bound the
    input; a day that is `until` is included, and a time is not. `evidence` lists kinds of evidence to gather besides
    the built-in ones. `with_orders` gives each window its orders, in the column `orders`.
    """

    def replay(
        self,
        fills: Data | None = None,
        *,
        quotes: Data | None = None,
        books: Data | None = None,
        config: Settings = None,
        warm_start: Folder | None = None,
        since: Moment = None,
        until: Moment = None,
        evidence: Sequence[type[Evidence]] = (),
        with_orders: bool = False,
    ) -> Results:
        """Run the input through the model in order of time, and keep the results in memory."""
        job = self._job(Files.of(fills, quotes, books), config, warm_start, since, until, evidence, with_orders)
        with threadpool_limits(1, "blas"):  # The matrices are small: more threads would only spin.
            return job.in_memory()

    def replay_to(
        self,
        out: Folder,
        fills: Data | None = None,
        *,
        quotes: Data | None = None,
        books: Data | None = None,
        config: Settings = None,
        warm_start: Folder | None = None,
        append: bool = False,
        since: Moment = None,
        until: Moment = None,
        evidence: Sequence[type[Evidence]] = (),
        report: bool = True,
        observer: Observer | None = None,
    ) -> Written:
        """What `monitor replay` does: write the results into a folder, in bounded memory.

        With `append`, new alerts and notices are filed in cases, and notifications are sent.
        """
        job, out = self._job(Files.of(fills, quotes, books), config, warm_start, since, until, evidence), Path(out)
        if append:
            from monitor.cases.nightly import Nightly

            nightly = Nightly(job.config)  # First, so that a wrong address stops it before any work.
            job = replace(job, escalated=nightly.escalated(out))
        with threadpool_limits(1, "blas"):
            written = job.into(out, append, observer or Observer())
        if report and not (out / "report.html").exists():
            from monitor.web.reports import write_replay_report

            write_replay_report(out, job.config, keep_digest=append)
        if append:
            nightly.file_and_notify(out)
        return written

    def stream(
        self,
        *,
        config: Settings = None,
        warm_start: Folder | None = None,
        evidence: Sequence[type[Evidence]] = (),
        with_orders: bool = False,
    ) -> Stream:
        """Run the model on batches as they come. Together they give what `replay` gives."""
        config = self.configure(_config(config))
        warm = stored.load_warm_start(Path(warm_start), self, config, evidence) if warm_start else None
        engines = Engines([Engine(self, config, warm, evidence, with_orders)])
        return Stream(self, config, engines, stored.told_in(Path(warm_start) if warm_start else None))

    def __repr__(self) -> str:
        parts = [f"{self.behavior.encoder.kind} encoder"] if self.behavior else []
        parts += [f"{len(self.behavior.clusters.numbers)} clusters"] if self.behavior else []
        return f"Model({', '.join([self.id, *parts, f'{len(self.maps)} book maps'])})"

    def _job(
        self,
        files: Files,
        settings: Settings,
        warm_start: Folder | None,
        since: Moment,
        until: Moment,
        evidence: Sequence[type[Evidence]],
        with_orders: bool = False,
    ) -> Job:
        config = self.configure(_config(settings))
        period = _bound("since", since, config.time_zone), _bound("until", until, config.time_zone)
        return Job(files, self, config, Path(warm_start) if warm_start else None, *period, evidence, with_orders)


def train(
    fills: Data | None = None,
    *,
    quotes: Data | None = None,
    books: Data | None = None,
    config: Settings = None,
    before: date | str | None = None,
    earlier: Model | Folder | None = None,
    encoder_of: Model | Folder | None = None,
    out: Folder | None = None,
    report: bool = True,
) -> Model:
    """Learn behaviour from fills, a map from order books, or both.

    `before` leaves out that day and later ones. `earlier` is a model whose cluster numbers and names carry on.
    `encoder_of` is a model whose encoder is kept. With `out`, the model and its report are saved in that folder, and
    an interrupted run resumes.
    """
    files, config, folder = Files.of(fills, quotes, books), _config(config), Path(out) if out else None
    if folder:
        _require_writable(folder, report)
    from offline.training.checkpoints import Checkpoint
    from offline.training.pipeline import Plan, train_model

    day = date.fromisoformat(before) if isinstance(before, str) else before
    follow, keep = (load(given) if isinstance(given, str | os.PathLike) else given for given in (earlier, encoder_of))
    checkpoints = folder / ".checkpoints" if folder else None
    with threadpool_limits(1, "blas"):  # As in a replay. More threads would also round differently.
        trained, windows = train_model(files, config, Plan(day, follow, keep, checkpoints))
    model = Model(**vars(trained))
    if folder and checkpoints:
        if _has_model_report(folder):  # It would describe the model that was here before.
            (folder / "report.html").unlink()
        model.save(folder)
        Checkpoint(checkpoints, "").remove()
        if report:
            from monitor.web.reports import write_model_report

            write_model_report(model, folder, config, windows)
    return model


def load(folder: Folder) -> Model:
    """The model that `Model.save` or `monitor train` left in a folder."""
    model = Model.load(folder)
    if model.advice:
        logging.getLogger(__name__).warning("%s", model.advice)
    return model


def load_results(folder: Folder) -> Results:
    """The results that `Model.replay_to` or `monitor replay` left in a folder."""
    with stored.opened(Path(folder)) as replayed:
        summary = {name: value for name, value in replayed.summary.items() if name != "format"}
        return Results.of({name: table.collect() for name, table in replayed.tables.items()}, summary)


def _config(settings: Settings) -> Config:
    if isinstance(settings, Config):
        return settings
    return (
        load_config(None, settings)
        if settings is None or isinstance(settings, Mapping)
        else load_config(Path(settings))
    )


def _bound(name: str, moment: Moment, time_zone: str) -> int | None:
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment) if len(moment) > len("2025-03-14") else date.fromisoformat(moment)
        except ValueError:
            raise MonitorError(f"--{name} {moment}: write a day or a time, as 2025-03-14 or 2025-03-14T09:30") from None
    if moment is None:
        return None
    if not 1980 <= moment.year < 2100:
        raise MonitorError(f"--{name} {moment}: times lie between 1980 and 2099")
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment + timedelta(days=name == "until"), time())
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(time_zone))
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000


def _require_writable(folder: Path, report: bool) -> None:
    """Checked first, so that no training is lost."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise MonitorError(f"{existing}: not a folder that can be written; choose another --model")
    require_room_for_model(folder)
    if report and (folder / "report.html").exists() and not _has_model_report(folder):
        raise MonitorError(f"{folder}: no training wrote its report.html: move that, or choose another --model")


def _has_model_report(folder: Path) -> bool:
    return bool(files_of_model(folder)) and not (folder / "summary.json").exists() and is_report(folder / "report.html")
