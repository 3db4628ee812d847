"""Fills in, windows and alerts out. The engine knows nothing of Kafka, files, metrics or the wall clock."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector
from monitor.alerts.writer import AlertWriter
from monitor.arrays import Array
from monitor.behavior.duplicates import TOO_OLD
from monitor.behavior.orders import Merged, Orders
from monitor.behavior.window_table import as_frame, describe, orders_column
from monitor.behavior.windows import Cut, Windows
from monitor.errors import MonitorError
from monitor.events import FILLS, LATEST, OPTIONAL_FILL_COLUMNS, REJECTED, as_iso, side_as_word
from monitor.evidence import Activity, Context, Evidence
from monitor.evidence.taking import Taking
from monitor.model import Model
from monitor.settings.base import nanoseconds
from monitor.settings.config import Config
from monitor.state import State
from monitor.texts import hashed

EVIDENCE: list[type[Evidence]] = [Taking]
"""The kinds of evidence that every engine gathers."""

STATUSES = ("watched", "warming_up", "too_quiet")
_NONE_REJECTED = REJECTED.to_frame()
_MET = np.dtype([("met", "?")])  # This model has seen the agent, so a warm start has nothing more to give it.


@dataclass(frozen=True)
class Output:
    """What one batch gave."""

    windows: pl.DataFrame
    alerts: pl.DataFrame
    counts: Counter[str]
    rejected: pl.DataFrame = field(default_factory=lambda: _NONE_REJECTED)
    """Fills that came too late to tell whether they are copies."""


class _Described(NamedTuple):
    activity: Activity
    extra_columns: list[pl.Series]
    counts: Counter[str]
    rejected: pl.DataFrame


class Engine:
    """An agent's results depend only on the model and its own fills, however they are cut into batches.

    `warm` holds an earlier replay's state, from which an agent starts when this engine first meets it. `evidence` adds
    kinds to EVIDENCE. `with_orders` gives each window a column with its orders.
    """

    def __init__(
        self,
        model: Model,
        config: Config,
        warm: "Engine | None" = None,
        evidence: Sequence[type[Evidence]] = (),
        with_orders: bool = False,
    ) -> None:
        if model.behavior is None:
            raise MonitorError("the model was trained on books alone, so it cannot read orders")
        config = model.configure(config)
        self._encoder, self._calibration = model.behavior.encoder, model.behavior.calibration
        self._settings, self._warm, self._with_orders = config.windows, warm, with_orders
        self._clusters = model.behavior.clusters.named(config.clusters.names)
        self._cluster_names = pl.Series("cluster_name", self._clusters.names)
        self._state = state = State(model.id)
        self._orders = Orders(state, config)
        self._windows = Windows(state, self._orders, config.windows)
        self._met = state.registers("met", _MET)
        kinds, agent_names = [*EVIDENCE, *evidence], self._orders.agent_names
        writer, calm_score = AlertWriter(model.id, config), self._calibration.rules.calm_score
        self._detector = Detector([kind.name for kind in kinds], state, calm_score, writer, agent_names)
        self._evidence = [
            kind(Context(kind.name, state, config, self._clusters, self._calibration, agent_names)) for kind in kinds
        ]
        self._batches, self._last_batch = 0, np.zeros(0, np.int64)
        self._no_windows: pl.DataFrame | None = None
        self.read_until = LATEST
        """As a warm start: agents skip the fills that it has read, but none after this time."""

    def process(self, fills: pl.DataFrame) -> Output:
        """`fills` is a table of `events.FILLS`, as the formats give it."""
        return self._judge(self._describe(*self._add(fills)))

    def process_all(self, batches: Iterable[pl.DataFrame]) -> Iterator[Output]:
        """The same on all cores: a batch is embedded while the one before is judged, so results come a batch late."""
        earlier = None
        with ThreadPoolExecutor(1 + pl.thread_pool_size()) as helpers:
            for added in map(self._add, batches):
                coming = helpers.submit(self._describe, *added, helpers=helpers)
                if earlier:
                    yield self._judge(earlier)
                earlier = coming.result()
        if earlier:
            yield self._judge(earlier)

    def mark(self) -> int:
        """The present moment, for a later `flush`."""
        return self._batches

    def flush(self, quiet_since: int | None = None) -> Output:
        """Complete the open orders of all agents, or of those with no fill since a `mark`."""
        slots = self._orders.waiting()
        if quiet_since is not None:
            slots = slots[self._last_batches()[slots] <= quiet_since]
        return self._judge(self._describe(self._orders.flush(slots), self._windows.take(slots)))

    def changes(self) -> list[bytes]:
        """Pieces of state that bring the last `changes` or `snapshot` up to date."""
        return self._state.changes()

    def snapshot(self) -> Iterator[bytes]:
        """Pieces that hold the whole state, and replace all earlier ones."""
        return self._state.snapshot(np.flatnonzero(self._orders.agents.rows["instant"]))

    def drop_idle(self) -> None:
        """Forget the agents that have been idle past the limit."""
        known = np.flatnonzero(self._orders.agents.rows["instant"])
        times = self._orders.duplicates.last_two_times(known)
        # Use the median agent's time as "now", so that one far-future fill cannot expire every agent. Both of an
        # agent's last two times must be old, so that one far-past fill cannot expire that agent.
        now = np.sort(times.min(axis=0))[(len(known) - 1) // 2] if len(known) else 0
        self._state.clear(known[now - times.max(axis=0) > nanoseconds(self._settings.idle_limit)])

    def last_times(self) -> Array:
        """The time of each agent's last fill."""
        times: Array = self._orders.agents.rows["instant"]
        return times[times > 0]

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
        rank = np.where(self._detector.watched(slots), 0, np.where(windows > 0, 1, 2))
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
                self._orders.duplicates.skip_up_to_here(ours[new], self._warm.read_until)
            self._state.adopt(source, theirs, ours, of_model=True)
        self._met.edit(slots)["met"][slots] = True

    def _last_batches(self) -> Array:
        """The last batch in which each slot had a fill. Not saved: it only times flushes."""
        if len(self._last_batch) < len(self._met.rows):
            self._last_batch = np.pad(self._last_batch, (0, len(self._met.rows) - len(self._last_batch)))
        return self._last_batch

    def _add(self, fills: pl.DataFrame) -> tuple[Merged, Cut, pl.DataFrame]:
        """The first step: merge fills into orders, and cut those into windows."""
        if len(fills):
            _require_events(fills)
            slots = self._orders.slots(fills)
            self._meet(np.unique(slots[~self._met.rows["met"][slots]]))
            merged = self._orders.add(fills, slots)
            self._batches += 1
            self._last_batches()[merged.slots] = self._batches
        else:
            merged = self._orders.flush(np.zeros(0, np.int64))
        rejected = _too_old(fills.filter(merged.verdicts == TOO_OLD)) if merged.counts["too_old"] else _NONE_REJECTED
        return merged, self._windows.take(merged.slots), rejected

    def _describe(
        self, merged: Merged, cut: Cut, rejected: pl.DataFrame = _NONE_REJECTED, helpers: Executor | None = None
    ) -> _Described:
        """The second step: embed the windows. It changes no state, and reads none that the third changes."""
        orders, length = self._orders.log.rows, self._settings.length
        embeddings = self._encoder.embed(orders, cut.starts, length, helpers)
        windows = describe(orders, cut.starts, length, embeddings)
        windows["cluster"], windows["distance"] = self._clusters.assign(embeddings)
        windows["slot"], windows["fresh"], windows["judged"] = cut.slots, cut.fresh, cut.judged
        # Orders of an earlier batch have no sequence number. They finish a window only after a change of its length.
        first_new = self._orders.complete_end(cut.slots) - merged.completed[merged.slots.searchsorted(cut.slots)]
        windows["sequence"] = np.where(cut.finished_by >= first_new, self._orders.sequence[cut.finished_by], -1)
        windows["time"] = cut.ends
        extra = [orders_column(orders, cut.starts, length, self._state)] if self._with_orders else []
        return _Described(Activity(merged, self._orders, windows), extra, merged.counts, rejected)

    def _judge(self, described: _Described) -> Output:
        """The third step: gather evidence, and raise alerts."""
        (activity, extra, counts, rejected), windows = described, described.activity.windows
        drift, watched, alerts = self._detector.judge(windows, {k.name: k.observe(activity) for k in self._evidence})
        counts.update(windows=len(windows), alerts=len(alerts))
        # Most small batches finish no window, and an empty frame takes as long to make as a full one.
        if not len(windows) and self._no_windows is not None:
            return Output(self._no_windows, alerts, counts, rejected)
        frame = as_frame(windows, self._orders.agent_names(windows["slot"]), self._state)
        columns = [
            *(pl.Series(name, windows[name]) for name in ("cluster", "distance")),
            frame.drop_in_place("embedding"),
            pl.Series("drift", drift),
            pl.Series("watched", watched),
            pl.Series("unfamiliar", self._calibration.unfamiliar(windows)),
            self._cluster_names.gather(windows["cluster"]),
        ]
        frame.hstack([*columns, *extra], in_place=True)
        if not len(windows):
            self._no_windows = frame
        return Output(frame, alerts, counts, rejected)


def _too_old(fills: pl.DataFrame) -> pl.DataFrame:
    why = "time {} is older than the fills that are remembered, so it may be a copy: see windows.duplicate_period"
    shown = fills.select(pl.selectors.by_name(*FILLS, *OPTIONAL_FILL_COLUMNS, require_all=False)).with_columns(
        as_iso(pl.col("time")), side=side_as_word()
    )
    return shown.select(
        where=pl.format("agent {}, trade {}", "agent", "trade_id"),
        reason=pl.lit("too_old"),
        why=pl.format(why, "time"),
        input=pl.struct(pl.all()).struct.json_encode(),
    )


def _require_events(fills: pl.DataFrame) -> None:
    """Other types would be misread without a word: microseconds as nanoseconds, for one."""
    for name, dtype in FILLS.items():
        if name not in fills or fills[name].dtype != dtype:
            raise TypeError(f"the engine needs {name} as {dtype}; `model.stream()` takes any frame")
