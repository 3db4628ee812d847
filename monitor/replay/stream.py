"""The engine behind the same checks and mapping as files, for batches that a Python program hands over."""

from collections import Counter
from dataclasses import replace

import polars as pl
from threadpoolctl import ThreadpoolController

from monitor.books.market import Market
from monitor.engine import Output
from monitor.events import FILLS, SCHEMAS, TOP_OF_BOOK, Batch, Kind, only_fills
from monitor.formats.files import read_unsorted
from monitor.formats.sampling import Sampler
from monitor.formats.sorting import joined
from monitor.formats.tally import Tally
from monitor.formats.unchanged import Unchanged
from monitor.model import Model
from monitor.notices.census import Told
from monitor.replay.engines import Engines
from monitor.replay.feeds import Data, Files, model_columns
from monitor.replay.results import Collector, Results, Unsurveyed, record, record_survey
from monitor.replay.summary import summarise
from monitor.settings.config import Config


class Stream:
    """Takes fills in the order in which they arrive, as a live worker does. `Model.stream` makes one."""

    def __init__(self, model: Model, config: Config, engines: Engines, told: Told) -> None:
        self._model, self._config, self._engines = model, config, engines
        self._market, self._has_feed = Market(model.maps, config.books), False
        self._sampler, self._tally = Sampler(config.input.books.every), Tally()
        self._unchanged = Unchanged(config.input.quotes)
        self._columns: set[str] = set()  # As `model_columns`, of all updates.
        self._updates, self._told, self._surveyed = 0, told, Counter[str]()
        self._pools = ThreadpoolController()  # Finding the libraries takes longer than a small update.

    def update(self, fills: Data | None = None, *, quotes: Data | None = None, books: Data | None = None) -> Results:
        """The new windows, alerts, rejected rows and books; `agents` and `summary` are of the whole stream so far.

        Give quotes and books no later than the fills that follow them. After a MonitorError, nothing has been taken.
        """
        files, sink = Files.of(fills, quotes, books), Collector()
        has_feed = self._has_feed or bool(files.quotes or files.books)
        batches = {kind: batch for kind in SCHEMAS if (batch := self._read(files, kind))}
        events = batches["fills"].events if "fills" in batches else FILLS.to_frame()
        if len(only_fills(events)):
            elsewhere = [*TOP_OF_BOOK * has_feed, *self._columns & {"order_event"}]
            self._model.require_columns([*events.columns, *elsewhere])
        self._has_feed, self._updates = has_feed, self._updates + 1
        if "quotes" in batches and len(batches["quotes"].events):
            self._market.add_quotes(self._unchanged.fill(batches["quotes"]).events)
        if "books" in batches and len(batches["books"].events):
            batches["books"] = self._sampler.thin(batches["books"])
            placed = self._market.add_books(batches["books"].events)
            sink.add("books", placed.events)
            self._tally.skip(placed.skipped, "books")
        if has_feed and len(events):
            events = self._market.join(events)
            self._market.forget(int(events["time"].to_numpy().min()))
            self._tally.count_unquoted(events)
        self._columns |= model_columns(events)
        for kind, batch in batches.items():
            self._tally.read(batch, kind)
            if len(batch.rejected):
                sink.add("rejected", batch.rejected.with_columns(where=f"update {self._updates}, " + pl.col("where")))
        with self._pools.limit(limits=1, user_api="blas"):  # As in a replay, more threads would only spin.
            return self._results(sink, self._engines.process(events))

    def flush(self) -> Results:
        """Complete each agent's last order, which otherwise waits for the agent's next fill.

        Reading its `look_alikes`, `notices` or `summary` compares all agents. A silence or a successor is given by the
        first flush of which those are read. Like a replay at its end, it stops if a column that the model reads has
        never had a value.
        """
        if self._columns - {"order_event"}:
            self._model.require_columns(self._columns)
        sink, output, census = Collector(), self._engines.flush(), self._engines.census()
        self._engines.drop_idle()
        part = self._results(sink, output)

        def whole() -> Results:
            found = record_survey(census, self._model, self._config, self._told, sink, self._surveyed)
            self._told = Told([*self._told.ids, *found.notices["id"]], max(census.now, self._told.until))
            sink.finish(part.summary | {"notices": notices + self._surveyed["notices"]}, None)
            return replace(sink.results, agents=part.agents)

        notices = self._tally.counts["notices"]
        return Unsurveyed.before(whole, part)

    def _read(self, files: Files, kind: Kind) -> Batch | None:
        if not (batches := list(read_unsorted(getattr(files, kind), kind, self._config))):
            return None
        batch = joined(batches)
        if not len(batch.events) and not self._columns:  # Nothing has been readable yet, so the mapping must be wrong.
            (own := Tally()).read(batch, kind)
            own.stop_if_mostly_rejected()
        return batch

    def _results(self, sink: Collector, output: Output) -> Results:
        record(output, self._engines, sink, self._tally.counts)
        summary = summarise(self._tally, self._engines, self._model, self._config)
        sink.finish(summary | {"notices": summary["notices"] + self._surveyed["notices"]}, self._engines)
        return sink.results
