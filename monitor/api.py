"""The Python API, which the command line calls too. Its names are those of the package: `monitor.train` and so on."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import monitor.model
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.evidence import Evidence
from monitor.replay import stored
from monitor.replay.feeds import Data, Files
from monitor.replay.folder import drafting
from monitor.replay.results import Collector, Results
from monitor.replay.run import Observer, replay
from monitor.replay.stream import Stream
from monitor.settings.config import Config, load_config

__all__ = ["Model", "Results", "Stream", "load", "load_results", "train"]

Folder: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | Config | None
"""A settings file, or settings that beat ./config.yaml and the environment as flags do: `{"alerts": {"budget": 2}}`."""


class Model(monitor.model.Model):
    """A trained model, from `monitor.train` or `monitor.load`. Running it never changes it.

    `warm_start` is the folder of an earlier replay, whose history agents start with. `evidence` lists kinds of evidence
    to gather besides the built-in ones. `with_orders` gives each window its orders, in the column `orders`.
    """

    def replay(
        self,
        fills: Data | None = None,
        *,
        quotes: Data | None = None,
        books: Data | None = None,
        config: Settings = None,
        warm_start: Folder | None = None,
        evidence: Sequence[type[Evidence]] = (),
        with_orders: bool = False,
    ) -> Results:
        """Run the input through the model in order of time, and keep the results in memory."""
        files, config = Files.of(fills, quotes, books), self.configure(_config(config))
        engines = self._engines(config, warm_start, evidence, with_orders)
        return replay(files, self, config, engines, lambda: nullcontext(Collector()), Observer())[0].results

    def replay_to(
        self,
        out: Folder,
        fills: Data | None = None,
        *,
        quotes: Data | None = None,
        books: Data | None = None,
        config: Settings = None,
        warm_start: Folder | None = None,
        evidence: Sequence[type[Evidence]] = (),
        report: bool = True,
        observer: Observer | None = None,
    ) -> dict[str, Any]:
        """What `monitor replay` does: write the results into a folder, in bounded memory. Returns the summary."""
        files, config, out = Files.of(fills, quotes, books), self.configure(_config(config)), Path(out)
        engines = self._engines(config, warm_start, evidence)
        _, summary = replay(files, self, config, engines, lambda: drafting(out, self), observer or Observer())
        if report:
            from monitor.web.reports import write_replay_report

            write_replay_report(out, config)
        return summary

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
        return Stream(self, config, self._engines(config, warm_start, evidence, with_orders)())

    def __repr__(self) -> str:
        parts = [f"{self.behavior.encoder.kind} encoder"] if self.behavior else []
        parts += [f"{len(self.behavior.clusters.numbers)} clusters"] if self.behavior else []
        return f"Model({', '.join([self.id, *parts, f'{len(self.maps)} book maps'])})"

    def _engines(
        self, config: Config, warm_start: Folder | None, evidence: Sequence[type[Evidence]], with_orders: bool = False
    ) -> Callable[[], Engine]:
        def new_engine() -> Engine:
            warm = stored.load_warm_start(Path(warm_start), self, config, evidence) if warm_start else None
            engine = Engine(self, config, warm, evidence, with_orders)
            engine.adopt_everyone()
            return engine

        return new_engine


def train(
    fills: Data | None = None,
    *,
    quotes: Data | None = None,
    books: Data | None = None,
    config: Settings = None,
    before: date | None = None,
    earlier: Model | None = None,
    encoder_of: Model | None = None,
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
        _require_writable(folder)
    from offline.training.pipeline import Plan, train_model

    checkpoints = folder / ".checkpoints" if folder else None
    trained, windows = train_model(files, config, Plan(before, earlier, encoder_of, checkpoints))
    model = Model(**vars(trained))
    if folder and checkpoints:
        model.save(folder)
        shutil.rmtree(checkpoints, ignore_errors=True)
        (folder / "report.html").unlink(missing_ok=True)  # It would describe the model that was here before.
        if report:
            from monitor.web.reports import write_model_report

            write_model_report(model, folder, config, windows)
    return model


def load(folder: Folder) -> Model:
    """The model that `Model.save` or `monitor train` left in a folder."""
    return Model.load(folder)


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


def _require_writable(folder: Path) -> None:
    """Checked first, so that no training is lost."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise MonitorError(f"{existing}: not a folder that can be written; choose another --model")
