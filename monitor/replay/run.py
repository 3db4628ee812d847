"""The replay loop."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import polars as pl

from monitor import cores
from monitor.engine import Output
from monitor.errors import MonitorError
from monitor.events import REJECTED, Batch, Kind
from monitor.formats.tally import Tally
from monitor.model import Model
from monitor.notices.census import Survey
from monitor.replay.engines import Engines
from monitor.replay.feeds import Files, Listener, joined_fills, model_columns
from monitor.replay.results import Sink, record
from monitor.settings.config import Config

FILLS_A_CORE = 100_000  # at a time. With fewer, the Python between the compiled loops would count, and it is serial.


class Observer(Listener):
    """Follows a replay as it runs. What it inherits is called on the reading thread.

    If the files turn out not to be in order, the replay starts over.
    """

    def paced(self, fills: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The fills, in the pieces and at the speed at which the engine should get them."""
        yield fills

    def on_output(self, output: Output, engines: Engines) -> None: ...

    def on_survey(self, found: Survey) -> None:
        """At the end: look-alikes, silences and successors."""


class _Recorder(Listener):
    def __init__(self, sink: Sink, gate: Listener, observer: Observer, model: Model) -> None:
        self._sink, self._gate, self._observer, self._model = sink, gate, observer, model
        self._files: list[tuple[str, list[str]]] = []  # whose columns are yet to be checked
        self._has_order_events = False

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
        self._has_order_events |= "order_event" in batch.events
        while kind == "fills" and len(batch.events) and not self._has_order_events and self._files:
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
    start: Callable[[int], Engines],
    sink: Sink,
    gate: Listener,
    observer: Observer,
    presume_order: bool,
) -> tuple[Tally, Engines | None]:
    """Run what the gate admits into the sink, through as many engines as `start` is asked for."""
    tally, filled, too_old = Tally(), set[str](), [REJECTED.to_frame()]
    batches = joined_fills(files, config, model.maps, tally, _Recorder(sink, gate, observer, model), presume_order)
    if not files.fills:
        next(batches, None)  # With no fills to give, this reads the books to their end.
        return tally, None

    def hand_on(output: Output) -> None:
        record(replace(output, rejected=too_old[0]), engines, sink, tally.counts)
        too_old.extend([output.rejected] * bool(len(output.rejected)))
        observer.on_output(output, engines)

    with closing(cores.ahead(_rounds(batches, filled))) as rounds:
        first: list[pl.DataFrame] = []
        for fills in rounds:  # Until it shows how many engines the input is worth.
            first.append(fills)
            if cores.worth(sum(map(len, first))) == cores.count():
                break
        engines = start(cores.worth(sum(map(len, first))))
        for fills in chain((first.pop(0) for _ in range(len(first))), rounds):
            for piece in observer.paced(fills):
                hand_on(engines.process(piece))
    if filled - {"order_event"}:
        model.require_columns(filled)
    hand_on(engines.flush())
    sink.add("rejected", pl.concat(too_old).sort("where", "input"))  # Last, as rounds differ from machine to machine.
    return tally, engines


def _rounds(batches: Iterator[pl.DataFrame], filled: set[str]) -> Iterator[pl.DataFrame]:
    """Batches joined until each core has enough to do. `filled` gathers their `model_columns`."""
    waiting: list[pl.DataFrame] = []
    for fills in batches:
        filled |= model_columns(fills)
        if waiting and fills.schema != waiting[0].schema:
            yield _taken(waiting)
        waiting.append(fills)
        if sum(map(len, waiting)) >= FILLS_A_CORE * cores.count():
            yield _taken(waiting)
    if waiting:
        yield _taken(waiting)


def _taken(frames: list[pl.DataFrame]) -> pl.DataFrame:
    joined = pl.concat(frames)
    frames.clear()
    return joined
