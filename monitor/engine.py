"""Fills in, windows and alerts out. The engine knows nothing of Kafka, files, metrics or the wall clock."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector
from monitor.arrays import Array
from monitor.behavior.orders import Orders
from monitor.behavior.windows import Cut, Windows, describe
from monitor.errors import MonitorError
from monitor.events import TOP_OF_BOOK
from monitor.model import Model
from monitor.settings.base import nanoseconds
from monitor.settings.config import Config
from monitor.state import State
from monitor.texts import hashed

STATUSES = ("watched", "warming_up", "too_quiet")
_MET = np.dtype([("met", "?")])


@dataclass(frozen=True)
class Results:
    windows: pl.DataFrame
    alerts: pl.DataFrame
    counts: Counter[str]


class Engine:
    """An agent's results depend only on the model and its own fills, however they are cut into batches.

    `warm` holds an earlier replay's state, from which an agent starts when this engine first meets it.
    """

    def __init__(self, model: Model, config: Config, warm: "Engine | None" = None) -> None:
        if model.behavior is None:
            raise MonitorError("the model was trained on books alone, so it cannot read orders")
        config = model.configure(config)
        self._encoder, self._settings, self._warm = model.behavior.encoder, config.windows, warm
        self._clusters = model.behavior.clusters.named(config.clusters.names)
        self._state = State(model.id)
        self._orders = Orders(self._state, config)
        self._windows = Windows(self._state, self._orders, config.windows)
        self._detector = Detector(model.behavior.calibration, self._clusters, model.id, config, self._state)
        self._met = self._state.registers("met", _MET)
        self._batches, self._last_batch = 0, np.zeros(0, np.int64)
        self._nothing: Results | None = None

    def process(self, fills: pl.DataFrame) -> Results:
        return self._results(*self._add(fills))

    def process_all(self, batches: Iterable[pl.DataFrame]) -> Iterator[Results]:
        """The same on all cores: a batch is embedded while the one before is judged, so results come a batch late."""
        earlier = None
        with ThreadPoolExecutor(1 + pl.thread_pool_size()) as helpers:
            for found, counts in map(self._add, batches):
                coming = helpers.submit(self._describe, found, helpers)
                if earlier:
                    yield self._judge(*earlier)
                earlier = coming.result(), found, counts
        if earlier:
            yield self._judge(*earlier)

    def mark(self) -> int:
        """The present moment, for a later `flush`."""
        return self._batches

    def flush(self, quiet_since: int | None = None) -> Results:
        """Complete the open orders of all agents, or of those with no fill since a `mark`."""
        slots = self._orders.waiting()
        if quiet_since is not None:
            slots = slots[self._activity()[slots] <= quiet_since]
        self._orders.flush(slots)
        return self._results(self._windows.take(slots), Counter())

    def changes(self) -> list[bytes]:
        """Pieces of state that bring the last `changes` or `snapshot` up to date."""
        return self._state.changes()

    def snapshot(self) -> Iterator[bytes]:
        """Pieces that hold the whole state, and replace all earlier ones. Agents idle past the limit are dropped."""
        known = np.flatnonzero(self._orders.agents.rows["instant"])
        times = self._orders.repeats.last_two_times(known)
        # Both of an agent's last times must be old, against a median: one absurd time stamp ages nobody.
        now = np.sort(times.min(axis=0))[(len(known) - 1) // 2] if len(known) else 0
        idle = now - times.max(axis=0) > nanoseconds(self._settings.idle_limit)
        self._state.clear(known[idle])
        return self._state.snapshot(known[~idle])

    def restore(self, piece: bytes) -> str:
        """Apply a piece, and return its model's id. Another model's piece gives partial windows but no history."""
        return self._state.restore(piece)

    def adopt_everyone(self) -> None:
        """Take over the warm start's agents now, so that those without new fills are carried forward too."""
        if self._warm:
            self._meet(self._state.slots(self._warm._state.agents[:]))

    def agents(self) -> pl.DataFrame:
        """A row an agent: its totals, and whether it is watched, warming up, or too quiet to have a window."""
        slots = np.flatnonzero(self._orders.agents.rows["instant"])
        totals, windows = self._orders.agents.rows[slots], self._windows.cursors.rows["windows"][slots]
        rank = np.where(self._detector.watched()[slots], 0, np.where(windows > 0, 1, 2))
        table = pl.DataFrame(
            {
                "agent": self._orders.agent_names(slots),
                "orders": totals["orders"],
                "passive_fills": totals["passive_fills"],
                "windows": windows,
                "status": rank,
            }
        )
        if self._settings.per_instrument:
            table = table.group_by("agent", maintain_order=True).agg(pl.exclude("status").sum(), pl.min("status"))
        return table.with_columns(status=pl.Series(STATUSES).gather(table["status"]))

    def coverage(self) -> Counter[str]:
        return Counter(dict.fromkeys(STATUSES, 0) | dict(self.agents()["status"].value_counts().rows()))

    def _meet(self, slots: Array) -> None:
        """Agents that this model has not seen take what the warm start has and they lack."""
        if self._warm and len(slots):
            source = self._warm._state
            theirs = source.agents.find(hashed(self._state.agents[slots]))
            theirs, ours = theirs[theirs >= 0], slots[theirs >= 0]
            new = self._orders.agents.rows["instant"][ours] == 0
            if new.any():
                self._state.instruments.add(source.instruments[:])
                self._state.adopt(source, theirs[new], ours[new], of_model=False)
                self._orders.repeats.skip_up_to_here(ours[new])
            self._state.adopt(source, theirs, ours, of_model=True)
        self._met.edit(slots)["met"][slots] = True

    def _activity(self) -> Array:
        """The last batch in which each slot had a fill. Not saved: it only times flushes."""
        if len(self._last_batch) < len(self._met.rows):
            self._last_batch = np.pad(self._last_batch, (0, len(self._met.rows) - len(self._last_batch)))
        return self._last_batch

    def _add(self, fills: pl.DataFrame) -> tuple[Cut, Counter[str]]:
        if not len(fills):
            return self._windows.take(np.zeros(0, np.int64)), Counter()
        slots = self._orders.slots(fills)
        self._meet(np.unique(slots[~self._met.rows["met"][slots]]))
        touched, counts = self._orders.add(fills, slots)
        self._batches += 1
        self._activity()[touched] = self._batches
        return self._windows.take(touched), counts

    def _results(self, found: Cut, counts: Counter[str]) -> Results:
        if len(found.starts):
            return self._judge(self._describe(found), found, counts)
        # Most small batches finish no window, and empty tables take as long to make as full ones.
        self._nothing = self._nothing or self._judge(self._describe(found), found, Counter())
        return Results(self._nothing.windows, self._nothing.alerts, counts)

    def _describe(self, found: Cut, helpers: Executor | None = None) -> pl.DataFrame:
        """It changes no state, and reads none that judging changes."""
        orders, length = self._orders.log.rows, self._settings.length
        embeddings = self._encoder.embed(orders, found.starts, length, helpers)
        cluster, distance = self._clusters.assign(embeddings)
        described = describe(orders, found.starts, length)
        instruments = self._state.instrument_names(described.drop_in_place("instrument_hash").to_numpy())
        return pl.DataFrame(
            [
                self._orders.agent_names(found.slots),
                instruments.alias("instrument"),
                *described,
                pl.Series("cluster", cluster),
                pl.Series("distance", distance),
                pl.Series("embedding", embeddings),
            ]
        )

    def _judge(self, windows: pl.DataFrame, found: Cut, counts: Counter[str]) -> Results:
        columns, alerts = self._detector.observe(windows, found.slots, found.fresh, found.judged)
        counts.update(windows=len(windows), alerts=len(alerts))
        return Results(windows.hstack(columns), alerts, counts)


def state_files(replay_folder: Path) -> list[Path]:
    return sorted((replay_folder / "state").glob("*.safetensors"))


def load_warm_start(folder: Path, model: Model, config: Config) -> Engine:
    """The state that a replay left in `folder`."""
    if not (folder / "state").is_dir():
        raise MonitorError(f"{folder}: no state here; --warm-start takes the --out folder of a replay of orders")
    engine, models = Engine(model, config), set()
    for path in state_files(folder):
        try:
            models.add(engine.restore(path.read_bytes()))
        except MonitorError as error:
            raise MonitorError(f"{path}: {error}") from None
    if models - {model.id}:
        logging.getLogger(__name__).warning(
            "%s was replayed with another model: partial windows carry over, but agents warm up again", folder
        )
    return engine


def require_columns(model: Model, present: Collection[str]) -> None:
    """Stop if the input lacks an optional column that the encoder was trained on."""
    missing = [name for name in (model.behavior.encoder.columns if model.behavior else ()) if name not in present]
    if missing:
        feed = ", give quotes or books of the same instruments and times" if set(missing) & set(TOP_OF_BOOK) else ""
        raise MonitorError(
            f"the model was trained with {', '.join(missing)}, which this input lacks: "
            f"add or map the columns{feed}, or train a model on input like this"
        )
