"""The replay loop."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from monitor.engine import Engine, Results, load_warm_start, require_columns
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats import streaming_if_possible
from monitor.formats.tally import Tally
from monitor.model import Model
from monitor.replay.feeds import Files, Listener, filled_columns, joined_fills
from monitor.replay.folder import Draft, drafting
from monitor.settings.config import Config


class Observer(Listener):
    """Follows a replay as it runs. What it inherits is called on the reading thread.

    If the files turn out not to be in order, the replay starts over.
    """

    def paced(self, fills: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The fills, in the pieces and at the speed at which the engine should get them."""
        yield fills

    def on_results(self, results: Results, engine: Engine) -> None: ...


class _Recorder(Listener):
    def __init__(self, draft: Draft, observer: Observer, model: Model) -> None:
        self._draft, self._observer, self._model = draft, observer, model

    def on_columns(self, file: str, columns: list[str]) -> None:
        try:
            require_columns(self._model, columns)
        except MonitorError as error:
            raise MonitorError(f"{file}: {error}") from None

    def on_input(self, batch: Batch, kind: Kind) -> None:
        batch.rejected.write_ndjson(self._draft.rejected)
        self._observer.on_input(batch, kind)

    def on_neurons(self, placed: Batch) -> None:
        self._draft.neurons.add(placed.events)
        self._observer.on_neurons(placed)

    def on_progress(self, fraction: float) -> None:
        self._observer.on_progress(fraction)


def replay(
    files: Files,
    model: Model,
    config: Config,
    out: Path,
    warm_start: Path | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Write the results into `out`, and return the summary."""
    if not files.fills and not files.books:
        raise MonitorError("nothing to replay: give files of orders, --books, or both")
    if not files.fills and not model.maps:
        raise MonitorError("the model has no book map: train one with `monitor train --books`")
    config = model.configure(config)
    warm = load_warm_start(warm_start, model, config) if warm_start and files.fills else None
    return streaming_if_possible(functools.partial(_replay, files, model, config, out, warm, observer or Observer()))


def _replay(
    files: Files, model: Model, config: Config, out: Path, warm: Engine | None, observer: Observer, presume_order: bool
) -> dict[str, Any]:
    tally, engine = Tally(), None
    if files.fills:
        engine = Engine(model, config, warm)
        engine.adopt_everyone()
    with drafting(out) as draft, ThreadPoolExecutor(1) as reader:
        recorder = _Recorder(draft, observer, model)
        batches = _read_ahead(joined_fills(files, config, model.maps, tally, recorder, presume_order), reader)
        if engine:
            for results in _results(batches, engine, model, observer):
                draft.windows.add(results.windows)
                draft.alerts.append(results.alerts)
                tally.counts += results.counts
                observer.on_results(results, engine)
            draft.write_state(engine.snapshot(), engine.agents())
        else:
            next(batches, None)  # With no fills to give, this reads the books to their end.
        summary = tally.summary() | {
            "agents": dict(engine.coverage()) if engine else {},
            "model": model.id,
            "time_zone": config.time_zone,
        }
        draft.finish(summary, model)
    return summary


def _results(batches: Iterator[pl.DataFrame], engine: Engine, model: Model, observer: Observer) -> Iterator[Results]:
    filled: set[str] = set()

    def pieces() -> Iterator[pl.DataFrame]:
        for fills in batches:
            filled.update(filled_columns(fills))
            yield from observer.paced(fills)

    yield from engine.process_all(pieces())
    if filled:
        require_columns(model, filled)
    yield engine.flush()


def _read_ahead(batches: Iterator[pl.DataFrame], reader: ThreadPoolExecutor) -> Iterator[pl.DataFrame]:
    """Read each batch on another core while the engine works on the one before."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch
