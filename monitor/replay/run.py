"""The replay loop."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from monitor.engine import Engine, Output
from monitor.errors import MonitorError
from monitor.events import Batch, Kind
from monitor.formats.tally import Tally
from monitor.model import Model
from monitor.notices.census import Survey
from monitor.replay.feeds import Files, Listener, joined_fills, model_columns
from monitor.replay.results import Sink
from monitor.settings.config import Config


class Observer(Listener):
    """Follows a replay as it runs. What it inherits is called on the reading thread.

    If the files turn out not to be in order, the replay starts over.
    """

    def paced(self, fills: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The fills, in the pieces and at the speed at which the engine should get them."""
        yield fills

    def on_output(self, output: Output, engine: Engine) -> None: ...

    def on_survey(self, found: Survey) -> None:
        """At the end: look-alikes, silences and successors."""


class _Recorder(Listener):
    def __init__(self, sink: Sink, gate: Listener, observer: Observer, model: Model) -> None:
        self._sink, self._gate, self._observer, self._model = sink, gate, observer, model
        self._files: list[tuple[str, list[str]]] = []  # whose columns are yet to be checked

    def earlier(self, kind: Kind) -> pl.DataFrame | None:
        return self._gate.earlier(kind)

    def admit(self, batch: Batch, kind: Kind) -> tuple[Batch, pl.DataFrame | None]:
        return self._gate.admit(batch, kind)

    def on_columns(self, file: str, columns: list[str]) -> None:
        self._require(file, [*columns, "order_event"])  # Another file may hold the messages of these fills.
        self._files.append((file, columns))

    def _require(self, file: str, columns: list[str]) -> None:
        try:
            self._model.require_columns(columns)
        except MonitorError as error:
            raise MonitorError(f"{file}: {error}") from None

    def on_input(self, batch: Batch, kind: Kind) -> None:
        while kind == "fills" and len(batch.events) and "order_event" not in batch.events and self._files:
            self._require(*self._files.pop(0))
        self._sink.add("rejected", batch.rejected)
        self._observer.on_input(batch, kind)

    def on_neurons(self, placed: Batch) -> None:
        self._sink.add("books", placed.events)
        self._observer.on_neurons(placed)

    def on_progress(self, fraction: float) -> None:
        self._observer.on_progress(fraction)


def replay(
    files: Files,
    model: Model,
    config: Config,
    engine: Engine | None,
    sink: Sink,
    gate: Listener,
    observer: Observer,
    presume_order: bool,
) -> Tally:
    """Run what the gate admits through the engine into the sink."""
    tally = Tally()
    with ThreadPoolExecutor(1) as reader:
        recorder = _Recorder(sink, gate, observer, model)
        batches = _read_ahead(joined_fills(files, config, model.maps, tally, recorder, presume_order), reader)
        if not engine:
            next(batches, None)  # With no fills to give, this reads the books to their end.
            return tally
        for output in _outputs(batches, engine, model, observer):
            sink.add("windows", output.windows)
            sink.add("alerts", output.alerts)
            sink.add("rejected", output.rejected)
            sink.add("notices", output.notices)
            sink.add("activity", engine.activity())
            if len(output.message_windows):  # Fills alone give no such file.
                sink.add("message_windows", output.message_windows)
            tally.counts += output.counts
            observer.on_output(output, engine)
    return tally


def _outputs(batches: Iterator[pl.DataFrame], engine: Engine, model: Model, observer: Observer) -> Iterator[Output]:
    filled: set[str] = set()

    def pieces() -> Iterator[pl.DataFrame]:
        for fills in batches:
            filled.update(model_columns(fills))
            yield from observer.paced(fills)

    yield from engine.process_all(pieces())
    if filled - {"order_event"}:
        model.require_columns(filled)
    yield engine.flush()


def _read_ahead(batches: Iterator[pl.DataFrame], reader: ThreadPoolExecutor) -> Iterator[pl.DataFrame]:
    """Read each batch on another core while the engine works on the one before."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch
