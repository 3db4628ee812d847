"""From a finding to an account of it: the two periods, what moved between them, and how much it matters."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from monitor.alerts import moves, onsets, wording
from monitor.alerts.dealings import Dealings
from monitor.alerts.message_change import message_change
from monitor.alerts.periods import FIGURES, PERIOD, measure
from monitor.alerts.recent import MARKET, WINDOWS, Recent, later, roles_of, within
from monitor.arrays import Array, joined
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.behavior.flow import MAKING, ROLES
from monitor.behavior.window_table import describe
from monitor.events import DAY, UNNAMED_INSTRUMENT
from monitor.evidence import Activity, Change, Finding
from monitor.evidence.calibration import Calibration
from monitor.state import State

_MARKET_MOVE = 1.5


class Explainer:
    """The engine hands it each batch before the kinds of evidence see it, and calls `finish` after."""

    def __init__(
        self,
        state: State,
        encoder: Encoder,
        clusters: Clusters,
        calibration: Calibration,
        length: int,
        agent_names: Callable[[Array], pl.Series],
    ) -> None:
        self._state, self._encoder, self._clusters, self._calibration = state, encoder, clusters, calibration
        self._length, self._agent_names, self.recent = length, agent_names, Recent(state)
        self._dealings = Dealings(state, self.recent)
        self._anchors = {name: state.log(f"anchors:{name}", PERIOD) for name in calibration.judges}
        self._anchored: list[tuple[str, int]] = []

    def begin(self, activity: Activity) -> None:
        self._activity = activity
        self.recent.add(activity)

    def finish(self) -> None:
        self.recent.trim()
        while self._anchored:
            name, slot = self._anchored.pop()
            self._anchors[name].keep_last(np.array([slot]), 1)

    def remember(self, evidence: str, event: np.void, since: int) -> None:
        anchor = self._before(evidence, event, since, event["time"] + 1)
        self._dealings.store(evidence, event, anchor)
        # An alert earlier in this batch may still need the anchor before this one.
        self._anchors[evidence].push(event["slot"], anchor)
        self._anchored.append((evidence, event["slot"]))

    def change(self, event: np.void, finding: Finding) -> Change:
        evidence, (onset, pause) = finding.evidence, self._onset(finding, event)
        anchors = self._anchors[evidence].of(event["slot"])
        anchors = anchors[(anchors["end"] < onset) & (finding.kind == "drift")]
        before = anchors[-1] if len(anchors) else self._before(evidence, event, finding.since, onset)
        after = self._period(evidence, event, onset, event["time"])
        pattern = 0.7 * min(finding.distance, 2) ** 0.5
        if not (_count(before, evidence) and _count(after, evidence)):
            return Change(onset, wording.UNCOMPARED, "low" if finding.kind == "return" else "medium", finding.kind)
        embedding = self._place(after, event)
        found = moves.moves(before, after, evidence)
        told = [move for move in found if move.notable][:2]
        shown = list(dict.fromkeys([*told, *found]))[:3]
        shown += [move for move in found if move.shift.name == "notional" and move not in shown]
        names, former = (self._instruments(period) for period in (after, before))
        moved = None
        if moves.new_instruments(before, after):
            moved = wording.instrument_clause(
                names[0], after["shares"][0], former[0], before["shares"][0], evidence == MAKING
            )
        agent = self._agent_names(np.array([event["slot"]])).item()
        dealt = self._dealings.compare(agent, evidence, event, (before, after), len(anchors) > 0, bool(moved))
        magnitude = max(pattern, 0.7 * bool(moved), dealt.magnitude, *(move.magnitude for move in told))
        priority = moves.priority(magnitude, float(after["value"]), self._calibration.typical_notional)
        details = {
            **self._places(before, after),
            **dealt.fields,
            "dormant_days": round(pause / DAY, 1) if pause >= onsets.DORMANT else None,
            "resembles": self._calibration.resembles(agent, embedding),
            "magnitude": round(magnitude, 2),
            "value": None if np.isnan(after["figures"][-1]) else float(f"{after['value']:.4g}"),  # Of both roles.
            "trend": _trend(shown[0].shift.name, before, after) if shown else None,
        }
        return Change(
            onset=onset,
            description=wording.description([move.shift for move in told], moved, evidence == MAKING),
            severity="low" if finding.kind == "return" else moves.severity(priority),
            kind=finding.kind,
            indicators=[move.shift for move in shown],
            instruments=[name for name in names if name != UNNAMED_INSTRUMENT],
            details=details,
            before=(int(before["start"]), int(before["end"])),
            ended=bool(told) and all(move.ended for move in told),
            priority=round(priority, 2),
            remark=dealt.remark,
        )

    def message_change(self, events: Array, within: int) -> Change:
        return message_change(events, within, self._state.instrument_names)

    def _orders(self, evidence: str, event: np.void, start: int, end: int) -> tuple[Array, Array]:
        """Those that the evidence is about, or those of both roles, from `start` until `end`; and which are passive."""
        parts = [self.recent.as_of(role, event) for role in roles_of(evidence)]
        orders, passive = (
            joined(parts),
            np.repeat([role == MAKING for role in roles_of(evidence)], list(map(len, parts))),
        )
        inside = np.argsort(orders["time"], kind="stable")
        inside = inside[slice(*np.searchsorted(orders["time"][inside], [start, end]))]
        return orders.take(inside), passive[inside]

    def _times(self, evidence: str, event: np.void, start: int, end: int) -> Array:
        """Just the times of the same."""
        times = np.concatenate([self.recent.as_of(role, event)["time"] for role in roles_of(evidence)])
        times.sort()
        return times[slice(*times.searchsorted([start, end]))]

    def _onset(self, finding: Finding, event: np.void) -> tuple[int, int]:
        """And if it follows a long pause, the longest part of that without an order of either role; else 0."""
        orders, passive = self._orders(finding.evidence, event, finding.since, event["time"] + 1)
        times, either = orders["time"], self._times("", event, finding.since, event["time"] + 1)
        at = int(np.searchsorted(times, finding.onset))
        if pause := onsets.after_pause(times, at):
            start = max(times[pause - 1], *(self.recent.known_after(role, event) for role in ROLES))
            silence = np.diff(either[(start <= either) & (either <= times[pause])]).max(initial=0)
            return int(times[pause]), int(silence)
        if finding.kind != "drift":
            at = onsets.sharpest(orders, passive, np.setdiff1d(either, times), at)
        return int(times[at] if at < len(times) else event["time"]), 0

    def _before(self, evidence: str, event: np.void, since: int, until: int) -> np.void:
        """The latest stretch without a long pause, so that a night does not count in its pace.

        If enough orders remain, it goes back only as far as those of both roles are known.
        """
        stretch = times = self._times(evidence, event, since, until)
        for first, end in pairwise([0, *onsets.pauses(times), len(times)]):
            if end - first >= 2 * BLOCK_ORDERS:
                stretch = times[first:end]
        whole = stretch[stretch > max(self.recent.known_after(role, event) for role in ROLES)]
        times = whole if len(whole) >= 2 * BLOCK_ORDERS else stretch
        period = self._period(evidence, event, *(times[[0, -1]] if len(times) else (min(since, until - 1), until - 1)))
        if len(windows := within(self.recent.as_of(WINDOWS, event), 0, period["end"])):
            inside = within(windows, period["start"], period["end"])
            _put_place(period, inside if len(inside) else windows[-1:])
        return period

    def _period(self, evidence: str, event: np.void, start: int, end: int) -> np.void:
        inside = {role: within(self.recent.as_of(role, event), start, end) for role in ROLES}
        known = [inside[role] if self.recent.known_after(role, event) < start else None for role in ROLES]
        return measure(start, end, known, joined([inside[role] for role in roles_of(evidence)]))

    def _place(self, period: np.void, event: np.void) -> Array | None:
        """Give a period that has just ended the cluster and market of its last aggressive orders, and embed them."""
        orders, new = self._activity.latest_orders(event["slot"])
        orders = orders[: len(orders) - later(new, event)]
        count = min(int((orders["time"][-self._length :] >= period["start"]).sum()), len(orders) - 1)
        if count < min(onsets.FEWEST_AFTER, self._length):
            return None
        starts = np.array([len(orders) - count])
        window = describe(orders, starts, count, self._encoder.embed(orders, starts, count))
        window["cluster"] = self._clusters.assign(window["embedding"])[0]
        _put_place(period, window)
        embedding: Array = window["embedding"][0]
        return embedding

    def _places(self, before: np.void, after: np.void) -> dict[str, Any]:
        fields: dict[str, Any] = {"market_changed": _market_changed(before, after)}
        for when, period, neuron in (("before", before, "neuron_before"), ("after", after, "neuron")):
            if period["cluster"] >= 0:
                fields[f"cluster_{when}"] = self._clusters.names[period["cluster"]]
                fields[f"cluster_number_{when}"] = int(period["cluster"])
            fields[neuron] = int(period["neuron"]) if period["neuron"] >= 0 else None
        return fields

    def _instruments(self, period: np.void) -> list[str]:
        return self._state.instrument_names(period["instruments"][period["shares"] > 0][:3]).to_list()


def _count(period: np.void, evidence: str) -> int:
    """Of the orders that the evidence is about; 0 if they were too many to keep, as when a day has one time stamp."""
    return int(period["orders"][ROLES.index(evidence)] if evidence in ROLES else period["orders"].sum())


def _put_place(period: np.void, windows: Array) -> None:
    period["market"] = [np.sort(windows[name])[(len(windows) - 1) // 2] for name in MARKET]
    for name in ("cluster", "neuron"):
        period[name] = np.bincount(windows[name] + 1).argmax() - 1


def _market_changed(before: np.void, after: np.void) -> bool | None:
    """Whether the spread, or the queues on both sides, moved much in the instrument that it trades most."""
    with np.errstate(divide="ignore", invalid="ignore"):
        spread, *queues = np.log(after["market"] / before["market"]) / np.log(_MARKET_MOVE)
    if np.isnan([spread, *queues]).all() or before["instruments"][0] != after["instruments"][0]:
        return None
    return bool(abs(spread) > 1 or min(queues) > 1 or max(queues) < -1)


def _trend(name: str, before: np.void, after: np.void) -> dict[str, list[float]]:
    slices = {
        when: period["slices"][list(FIGURES).index(name)] for when, period in (("before", before), ("after", after))
    }
    return {when: [float(f"{value:.4g}") for value in values[~np.isnan(values)]] for when, values in slices.items()}
