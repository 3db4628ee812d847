"""Fills in, windows and alerts out. The engine knows nothing of Kafka, files, metrics or the wall clock."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector, Raised
from monitor.alerts.explainer import Explainer
from monitor.alerts.schema import ALERTS
from monitor.alerts.writer import AlertWriter
from monitor.arrays import Array
from monitor.behavior.duplicates import TOO_OLD
from monitor.behavior.flow import TAKING, Flow, Step
from monitor.behavior.intake import Intake, Taken
from monitor.behavior.orders import Merged
from monitor.behavior.sessions import Sessions
from monitor.behavior.window_table import as_frame, describe, orders_column
from monitor.behavior.windows import Cut, Windows
from monitor.errors import MonitorError
from monitor.events import DAY, FILLS, LATEST, OPTIONAL_FILL_COLUMNS, REJECTED, TIME, as_iso, side_as_word
from monitor.evidence import Activity, Context, Evidence, Scores
from monitor.evidence.activity import Latest
from monitor.evidence.comparison import FEWEST_ORDERS
from monitor.evidence.making import Making
from monitor.evidence.messages import Messages
from monitor.evidence.messages import windows as message_windows
from monitor.evidence.roles import Roles
from monitor.evidence.taking import Taking
from monitor.model import Model
from monitor.notices.census import Census, Records
from monitor.notices.liquidations import Liquidations
from monitor.notices.losses import Losses
from monitor.notices.ratios import ratio_notices
from monitor.notices.schema import NOTICES
from monitor.settings.base import nanoseconds
from monitor.settings.config import Config
from monitor.state import State
from monitor.texts import hashed

EVIDENCE: list[type[Evidence]] = [Taking, Making, Roles, Messages]
"""The kinds of evidence that every engine gathers."""

STATUSES = ("watched", "warming_up", "too_quiet")
_NONE_REJECTED, _NO_ALERTS, _NO_NOTICES = REJECTED.to_frame(), ALERTS.to_frame(), NOTICES.to_frame()
_NO_MESSAGE_WINDOWS = message_windows.MESSAGE_WINDOWS.to_frame()
_MET = np.dtype([("met", "?")])  # This model has seen the agent, so a warm start has nothing more to give it.


@dataclass(frozen=True)
class Output:
    """What one batch gave."""

    windows: pl.DataFrame
    alerts: pl.DataFrame
    counts: Counter[str]
    rejected: pl.DataFrame = field(default_factory=lambda: _NONE_REJECTED)
    """Fills that came too late to tell whether they are copies."""
    notices: pl.DataFrame = field(default_factory=lambda: _NO_NOTICES)
    """Liquidations, losses and order-to-trade ratios."""
    message_windows: pl.DataFrame = field(default_factory=lambda: _NO_MESSAGE_WINDOWS)
    sequences: dict[str, Array] = field(default_factory=dict)
    """For `windows` and `message_windows`, if there are any: where in the batch each was finished."""


class Engine:
    """An agent's results depend only on the model and its own fills, however they are cut into batches.

    `warm` holds an earlier replay's state, from which an agent starts when this engine first meets it. `evidence` adds
    kinds to EVIDENCE. `with_orders` gives each window a column with its orders.
    """

    def __init__(
        self,
        model: Model,
        config: Config,
        warm: Engine | None = None,
        evidence: Sequence[type[Evidence]] = (),
        with_orders: bool = False,
    ) -> None:
        if model.behavior is None:
            raise MonitorError("the model was trained on books alone, so it cannot read orders")
        config = model.configure(config)
        self._encoder = model.behavior.encoder
        self._calibration = calibration = model.behavior.calibration
        self._settings, self._warm, self._with_orders = config.windows, warm, with_orders
        self._clusters = model.behavior.clusters.named(config.clusters.names)
        self._cluster_names = np.array(self._clusters.names, object)
        self._state = state = State(model.id)
        self._intake, self._flow = Intake(state, config), Flow(state, calibration.encoders)
        self._orders = self._flow.orders[TAKING]
        self._windows = Windows(state, self._orders, config.windows)
        self._met = state.registers("met", _MET)
        kinds, names, threshold = (
            [*EVIDENCE, *evidence],
            self._intake.agent_names,
            calibration.threshold(config.alerts.budget),
        )
        self._explainer = Explainer(state, self._encoder, self._clusters, calibration, config.windows.length, names)
        self._detector = Detector([kind.name for kind in kinds], state, calibration.rules)
        self._writer = AlertWriter(model.id, config)
        self._evidence = [
            kind(Context(kind.name, state, config, calibration, threshold, names, self._explainer)) for kind in kinds
        ]
        self._records, self._liquidations = Records(state), Liquidations(state, config, names)
        self._losses = Losses(state, config, names, calibration.typical_notional)
        self._config, self._sessions = config, Sessions(state, config.notices.order_to_trade, names)
        self._batches, self._last_batch = 0, np.zeros(0, np.int64)
        self._no_windows: pl.DataFrame | None = None
        self.read_until = LATEST
        """As a warm start: agents skip the fills that it has read, but none after this time."""

    def process(self, fills: pl.DataFrame) -> Output:
        """`fills` is a table of `events.FILLS`, as the formats give it."""
        if not len(fills):
            return self._judge(self._flow.flush(np.zeros(0, np.int64)))
        _require_events(fills)
        slots = self._intake.slots(fills)
        self._meet(np.unique(slots[~self._met.rows["met"][slots]]))
        taken = self._intake.take(fills, slots)
        self._records.presence.add(taken)
        self._batches += 1
        self._last_batches()[taken.slots] = self._batches
        output = self._judge(self._flow.add(taken), taken)
        notices = self._notices(fills, taken, output.counts)
        rejected = _too_old(fills.filter(taken.verdicts == TOO_OLD)) if output.counts["too_old"] else _NONE_REJECTED
        return replace(output, notices=notices, rejected=rejected)

    def mark(self) -> int:
        """The present moment, for a later `flush`."""
        return self._batches

    def flush(self, quiet_since: int | None = None) -> Output:
        """Complete the open orders of all agents, or of those with no fill since a `mark`."""
        slots = self._flow.waiting()
        if quiet_since is not None:
            slots = slots[self._last_batches()[slots] <= quiet_since]
        return self._judge(self._flow.flush(slots))

    def activity(self) -> pl.DataFrame:
        """The totals of each agent, instrument and day that have changed since the last call, which the state notes."""
        return self._sessions.report()

    def changes(self) -> list[bytes]:
        """Pieces of state that bring the last `changes` or `snapshot` up to date."""
        return self._state.changes()

    def snapshot(self) -> Iterator[bytes]:
        """Pieces that hold the whole state, and replace all earlier ones."""
        return self._state.snapshot(self._known())

    def drop_idle(self, *others: Engine) -> None:
        """Forget the agents that have been idle past the limit, and the oldest hours of the rest; in `others` too."""
        known = {engine: engine._known() for engine in (self, *others)}
        times = {engine: engine._intake.duplicates.last_two_times(slots) for engine, slots in known.items()}
        # Use the median agent's time as "now", so that one far-future fill cannot expire every agent. Both of an
        # agent's last two times must be old, so that one far-past fill cannot expire that agent.
        earlier = np.sort(np.hstack(list(times.values())).min(axis=0))
        now = earlier[(len(earlier) - 1) // 2] if len(earlier) else 0
        limit = max(nanoseconds(self._settings.idle_limit), 2 * DAY)  # A day's order-to-trade totals must outlast it.
        for engine, slots in known.items():
            engine._records.presence.forget_old()
            engine._state.clear(slots[now - times[engine].max(axis=0) > limit])

    def last_times(self) -> Array:
        """The time of each agent's last fill."""
        times: Array = self._orders.agents.rows["instant"]
        return times[times > 0]

    def census(self) -> Census:
        return self._records.census(self.last_times(), self._settings.per_instrument)

    def restore(self, piece: bytes) -> str:
        """Apply a piece, and return its model's id. Another model's piece gives partial windows but no history."""
        return self._state.restore(piece)

    def adopt(self, is_own: Callable[[pl.Series], Array]) -> None:
        """Take over these of the warm start's agents now, so that those without new fills are carried forward too."""
        if self._warm:
            own = np.flatnonzero(is_own(self._warm._intake.agent_names(np.arange(len(self._warm._state.agents)))))
            self._meet(self._state.slots(self._warm._state.agents[own]))

    def agents(self, since: int = 0) -> pl.DataFrame:
        """A row an agent: its totals, and whether it is watched, warming up, or has too few orders for that."""
        slots = np.flatnonzero(self._orders.agents.rows["instant"] >= max(since, 1))
        totals, windows = self._orders.agents.rows[slots], self._windows.cursors.rows["windows"][slots]
        enough = sum(orders.complete(slots) for orders in self._flow.orders.values()) >= FEWEST_ORDERS
        rank = np.where(self._detector.watched(slots), 0, np.where(enough, 1, 2))
        table = pl.DataFrame(
            {
                "agent": self._intake.agent_names(slots),
                "orders": totals["orders"],
                "passive_fills": totals["passive_fills"],
                "windows": windows,
                "status": rank,
                "last_time": pl.Series(totals["instant"]).cast(TIME),
            }
        )
        if self._settings.per_instrument:
            table = table.group_by("agent", maintain_order=True).agg(
                pl.exclude("status", "last_time").sum(), pl.min("status"), pl.max("last_time")
            )
        return table.with_columns(status=pl.Series(STATUSES).gather(table["status"]))

    def coverage(self, since: int = 0) -> Counter[str]:
        """The statuses of the agents that have had a fill since then."""
        return Counter(dict.fromkeys(STATUSES, 0) | dict(self.agents(since)["status"].value_counts().rows()))

    def _known(self) -> Array:
        """The slots that have had a fill, if only a forced one."""
        return np.flatnonzero(self._intake.duplicates.last_two_times(np.arange(len(self._state.agents)))[1])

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
                self._intake.duplicates.skip_up_to_here(ours[new], self._warm.read_until)
            self._state.adopt(source, theirs, ours, of_model=True)
            # Where the warm start ended at another fill than our state did, its latest orders would leave a hole.
            ahead = self._orders.agents.rows["instant"][ours] != self._warm._orders.agents.rows["instant"][theirs]
            self._explainer.recent.clear(ours[ahead])
        self._met.edit(slots)["met"][slots] = True

    def _last_batches(self) -> Array:
        """The last batch in which each slot had a fill. Not saved: it only times flushes."""
        if len(self._last_batch) < len(self._met.rows):
            self._last_batch = np.pad(self._last_batch, (0, len(self._met.rows) - len(self._last_batch)))
        return self._last_batch

    def _notices(self, fills: pl.DataFrame, taken: Taken, counts: Counter[str]) -> pl.DataFrame:
        notices = list(self._liquidations.observe(taken))
        if "realized_pnl" in fills:
            notices += self._losses.observe(taken, fills["realized_pnl"].to_numpy())
        if taken.followed:
            counted = self._sessions.add(taken)
            counts["day_closed"] += counted.uncounted
            notices += ratio_notices(taken, counted, self._sessions, self._config)
        counts["notices"] += len(notices)
        return pl.DataFrame(notices, NOTICES).sort("time", maintain_order=True) if notices else _NO_NOTICES

    def _describe(self, cut: Cut, merged: Merged) -> Array:
        orders, length = self._orders.log.rows, self._settings.length
        embeddings = self._encoder.embed(orders, cut.starts, length)
        windows = describe(orders, cut.starts, length, embeddings)
        windows["cluster"], windows["distance"] = self._clusters.assign(embeddings)
        windows["slot"], windows["judged"], windows["time"] = cut.slots, cut.judged, cut.ends
        # Orders of an earlier batch have no sequence number. They finish a window only after a change of its length.
        windows["sequence"] = merged.sequence_at(cut.slots, cut.finished_by)
        return windows

    def _judge(self, step: Step, taken: Taken | None = None) -> Output:
        """Embed the windows and blocks that the step completed, gather evidence, and raise alerts."""
        merged, log = step.merged[TAKING], self._orders.log
        # Before the cut, which drops the orders that no later batch needs.
        latest = Latest(log.rows, merged.slots, log.start[merged.slots], self._orders.complete_end(merged.slots))
        cut = self._windows.take(merged.slots)
        windows = self._describe(cut, merged)
        activity = Activity(self._flow.completed(step), self._flow.blocks(step), windows, taken, latest)
        self._records.profiler.add(activity.completed, activity.blocks | {"windows": windows})
        self._explainer.begin(activity)
        scores = {kind.name: kind.observe(activity) for kind in self._evidence}
        drift, watched, raised = self._detector.judge(windows, scores)
        alerts = pl.DataFrame([self._alert(each, scores) for each in raised], ALERTS) if raised else _NO_ALERTS
        self._explainer.finish()
        step.counts.update(windows=len(windows), alerts=len(alerts), notices=0)
        messages, sequences = self._message_windows(scores), {"windows": windows["sequence"]}
        if len(messages):
            sequences["message_windows"] = scores[Messages.name].events["sequence"]
        frame = self._frame(windows, cut, drift, watched)
        return Output(frame, alerts, step.counts, message_windows=messages, sequences=sequences)

    def _frame(self, windows: Array, cut: Cut, drift: Array, watched: Array) -> pl.DataFrame:
        # Most small batches finish no window, and an empty frame takes as long to make as a full one.
        if not len(windows) and self._no_windows is not None:
            return self._no_windows
        frame = as_frame(windows, self._intake.agent_names(windows["slot"]), self._state)
        columns = [
            *(pl.Series(name, windows[name]) for name in ("cluster", "distance")),
            frame.drop_in_place("embedding"),
            pl.Series("drift", drift),
            pl.Series("watched", watched),
            pl.Series("unfamiliar", self._calibration.unfamiliar(windows)),
            pl.Series("cluster_name", self._cluster_names[windows["cluster"]].tolist(), pl.String),
        ]
        if self._with_orders:
            columns.append(orders_column(self._orders.log.rows, cut.starts, self._settings.length, self._state))
        frame.hstack(columns, in_place=True)
        if not len(windows):
            self._no_windows = frame
        return frame

    def _message_windows(self, scores: dict[str, Scores]) -> pl.DataFrame:
        if Messages.name not in scores or not len(windows := scores[Messages.name].events):
            return _NO_MESSAGE_WINDOWS
        return message_windows.as_frame(windows, self._intake.agent_names(windows["slot"]))

    def _alert(self, raised: Raised, evidence: dict[str, Scores]) -> dict[str, Any]:
        events, _, explain, *_ = evidence[raised.evidence]
        agent, time = self._intake.agent_names(events["slot"][[raised.row]]).item(), int(events["time"][raised.row])
        return self._writer.alert(raised.evidence, agent, time, raised.score, raised.number, explain(raised.row))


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
