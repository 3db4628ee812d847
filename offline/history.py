"""Whole files of fills as one array of orders, for training and evaluation, by the engine's own code."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.arrays import Array, ranges
from monitor.behavior.encoders import Encoder
from monitor.behavior.intake import Intake
from monitor.behavior.orders import ORDER, Merged, Orders
from monitor.behavior.window_table import as_frame, describe
from monitor.behavior.windows import CURSOR, Cut, Restarts, cut
from monitor.books.map import BookMap
from monitor.events import OPTIONAL_FILL_COLUMNS
from monitor.formats import streaming_if_possible
from monitor.formats.sources import Input
from monitor.formats.tally import Tally
from monitor.ops.process import release_memory
from monitor.ops.terminal import stage
from monitor.replay.feeds import Files, Listener, joined_fills, model_columns
from monitor.settings.config import Config
from monitor.settings.windows import WindowSettings
from monitor.state import State
from offline.tape import MessageRecorder, Recorder, Tape


@dataclass(frozen=True)
class History:
    """`orders[bounds[i] : bounds[i + 1]]` are the orders of `agents[i]`, oldest first."""

    orders: Array
    bounds: Array
    agents: list[str]
    passive: Array  # passive fills of each agent
    columns: list[str]  # the optional ones among `model_columns`
    tally: Tally
    state: State
    settings: WindowSettings
    tape: Tape
    """Fills of both roles: all of them, or of very many the latest of some agents."""
    messages: Array
    """As `Activity.messages`, with an index into `agents` as the slot. Of very many, the latest of each agent."""

    def agent_of(self, positions: Array) -> Array:
        return np.searchsorted(self.bounds, positions, side="right") - 1

    def window_starts(
        self, length: int, stride: int | None = None, end_with_day: bool = False, days: Collection[int] | None = None
    ) -> Array:
        """Where the engine would start windows; given `days`, windows that have no order on any other day."""
        first, end = self.bounds[:-1], self.bounds[1:]
        if days is not None:
            inside = np.isin(self.orders["day"], np.array(list(days), np.int32))
            borders = np.union1d(self.bounds, np.flatnonzero(inside[1:] != inside[:-1]) + 1)
            first, end = borders[:-1][inside[borders[:-1]]], borders[1:][inside[borders[:-1]]]
        settings = self.settings.model_copy(update={"length": length, "stride": stride, "end_with_day": end_with_day})
        return _cut_runs(self.orders, first, end, settings)[0].starts

    def windows(self, starts: Array, encoder: Encoder) -> Array:
        """The windows at `starts`, as the engine describes and embeds them."""
        length = self.settings.length
        return describe(self.orders, starts, length, encoder.embed(self.orders, starts, length))

    def window_frame(self, starts: Array, encoder: Encoder) -> pl.DataFrame:
        """The same as a replay writes them, less the cluster's and the detector's columns."""
        agents = pl.Series(self.agents, dtype=pl.String).gather(self.agent_of(starts))
        return as_frame(self.windows(starts, encoder), agents, self.state)


def read_history(
    paths: Sequence[Input],
    config: Config,
    quotes: Sequence[Input] = (),
    books: Sequence[Input] = (),
    maps: Mapping[str, BookMap] | None = None,
    listener: Listener | None = None,
    before: int | None = None,
) -> History:
    """The tape and the messages end `before` this day, if one is given."""
    files, listener = Files(paths, quotes, books), listener or Listener()
    return streaming_if_possible(functools.partial(_read, files, config, maps or {}, listener, before))


def read_orders(files: Files, config: Config, maps: Mapping[str, BookMap], before: int | None = None) -> History:
    """The same, with a progress bar."""
    with stage("Reading orders") as advance:

        class Progress(Listener):
            def on_progress(self, fraction: float) -> None:
                advance(fraction)

        return read_history(files.fills, config, files.quotes, files.books, maps, Progress(), before)


def _read(
    files: Files,
    config: Config,
    maps: Mapping[str, BookMap],
    listener: Listener,
    before: int | None,
    presume_order: bool,
) -> History:
    state, tally = State(), Tally()
    intake, merger, recorder = Intake(state, config), Orders(state), Recorder(state, before)
    parts: list[tuple[Array, Array, Array]] = []
    messages = MessageRecorder(state, before)
    present: set[str] = set()

    def keep_complete(merged: Merged) -> None:
        parts.append((merged.slots, merged.completed, merger.log.rows.take(merged.positions)))
        merger.forget_before(merged.slots, merger.complete_end(merged.slots))
        tally.counts += merged.counts

    for fills in joined_fills(files, config, maps, tally, listener, presume_order):
        present |= model_columns(fills)
        taken = intake.take(fills, intake.slots(fills))
        tally.counts += taken.counts
        recorder.add(taken)
        messages.add(taken)
        keep_complete(merger.add(taken))
    everyone = np.arange(len(state.agents))
    keep_complete(merger.flush(everyone))
    bounds = np.concatenate([[0], np.cumsum(merger.agents.rows["orders"][everyone])])
    orders = _by_agent(parts, bounds)
    orders["follows"][_cut_runs(orders, bounds[:-1], bounds[1:], config.windows)[1].positions] = False
    return History(
        orders=orders,
        bounds=bounds,
        agents=intake.agent_names(everyone).to_list(),
        passive=merger.agents.rows["passive_fills"][everyone],
        columns=[name for name in OPTIONAL_FILL_COLUMNS if name in present],
        tally=tally,
        state=state,
        settings=config.windows,
        tape=recorder.tape(),
        messages=messages.messages(),
    )


def _cut_runs(orders: Array, first: Array, end: Array, settings: WindowSettings) -> tuple[Cut, Restarts]:
    """Cut each `orders[first:end]` from its start."""
    return cut(orders, first, end, np.arange(len(first)), np.zeros(len(first), CURSOR), settings)


def _by_agent(parts: list[tuple[Array, Array, Array]], bounds: Array) -> Array:
    """Empties `parts` as it goes, so that the orders are never in memory twice."""
    orders, free = np.zeros(bounds[-1], ORDER), bounds[:-1].copy()
    while parts:
        slots, sizes, rows = parts.pop(0)
        orders.put(ranges(free[slots], sizes), rows)
        free[slots] += sizes
        release_memory()
    return orders
