"""Explaining a move between regimes: when it began, and which measures show it."""

from collections import Counter
from itertools import pairwise
from typing import Literal

import numpy as np

from monitor.arrays import Array
from monitor.behavior.indicators import MEASURES
from monitor.events import DAY, UNNAMED_INSTRUMENT
from monitor.evidence.levels import levels
from monitor.evidence.protocol import Change, Context, Shift
from monitor.evidence.rules import Rules
from monitor.evidence.taking.facts import typical
from monitor.evidence.taking.regimes import Move
from monitor.evidence.taking.wording import description

_NAMES = list(MEASURES)
_MARKET = [_NAMES.index(name) for name in ("spread", "queue_size", "opposite_queue_size")]
# These say as much about the market, or about how long a window lasts, as about the agent.
_INDIRECT = [i for i, name in enumerate(_NAMES) if "queue" in name or name in ("spread", "passive_fills")]
# Measures that tell one story. An alert names only the one of each group that moved most.
_ALIKE = (
    ("order_size", "trade_size", "relative_queue_size", "opposite_relative_queue_size"),
    ("queue_size", "opposite_queue_size"),
    ("direction", "buy_share"),
    ("frequency", "passive_fills"),
)


class Explainer:
    def __init__(self, context: Context) -> None:
        self._context, self._calibration, self._rules = context, context.calibration, context.calibration.rules

    def change(self, slot: Array, move: Move, facts: Array, anchor: np.void) -> Change:
        """`facts` end at the window that showed the move; `anchor` sums up the old regime's start."""
        old, new, names = facts[: -move.span], facts[-move.span :], self._context.clusters.names
        if move.slow_onset is None:
            before, (onset, silence) = typical(old), _sudden_onset(old, new, self._rules)
        else:
            before, onset, silence = anchor, move.slow_onset, None
        after = typical(new[1:] if len(new) > 2 else new)
        moved, instruments = self._moved(before, after), self._instruments(new)
        notable = [shift for shift, size in moved[:2] if size >= self._rules.notable]
        former = [name for name in self._instruments(old) if name not in instruments]
        details = {
            "score": move.score,
            "cluster_before": names[before["cluster"]],
            "cluster_after": names[after["cluster"]],
            "cluster_number_before": int(before["cluster"]),
            "cluster_number_after": int(after["cluster"]),
            "neuron_before": int(before["neuron"]) if before["neuron"] >= 0 else None,
            "neuron": int(after["neuron"]) if after["neuron"] >= 0 else None,
            "market_changed": _market_changed(old, new, before, after, self._rules),
            "dormant_days": silence,
            "resembles": self._calibration.resembles(self._context.agent_names(slot).item(), move.old, move.new),
        }
        return Change(
            onset=onset,
            description=description(notable, instruments, former),
            severity=self._severity(move, moved[0][1]),
            kind=move.kind,
            indicators=[shift for shift, _ in moved],
            instruments=instruments,
            details=details,
            key=move.before,
        )

    def _moved(self, before: np.void, after: np.void) -> list[tuple[Shift, float]]:
        """The three measures that moved most, each with its move as a multiple of its usual variation."""
        sizes = np.abs(levels(after["measures"]) - levels(before["measures"])) / self._calibration.level_scatter
        sizes[_INDIRECT] *= self._rules.indirect_weight
        moved: list[tuple[Shift, float]] = []
        told: set[str] = set()
        for i in np.argsort(-sizes, kind="stable"):
            if (name := _NAMES[i]) not in told and not np.isnan(sizes[i]):
                was, now = (float(f"{side['measures'][i]:.4g}") for side in (before, after))
                moved.append((Shift(name, *MEASURES[name], was, now), float(sizes[i])))
                told.update(*(group for group in _ALIKE if name in group))
        return moved[:3]

    def _severity(self, move: Move, largest_move: float) -> Literal["low", "medium", "high"]:
        """High if the agent has moved as far as two training agents typically lie apart, or a measure extremely."""
        if move.kind == "return":
            return "low"
        known = self._calibration.agent_points
        far = len(known) > 1 and ((move.new - move.old) ** 2).sum() > 2 * known.var(axis=0).sum()
        return "high" if far or largest_move >= self._rules.extreme else "medium"

    def _instruments(self, facts: Array) -> list[str]:
        main = [instrument for instrument, _ in Counter(facts["instrument"].tolist()).most_common(3)]
        names = self._context.instrument_names(np.array(main, np.uint64))
        return [name for name in names if name != UNNAMED_INSTRUMENT]


def _sudden_onset(old: Array, new: Array, rules: Rules) -> tuple[int, float | None]:
    """When the new behaviour began, and the days of silence before it if the agent had been dormant.

    It is the start of the first new window or, if there is a long pause in or just before that, the pause's end.
    """
    times = [int(time) for row in (old[-1], new[0]) for time in (row["start"], row["end"])]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if max(gaps) <= rules.long_pause * max(
        np.median(side["end"] - side["start"].astype(float)) for side in (old, new[1:])
    ):
        return times[2], None
    days = max(gaps) / DAY
    return max(times[gaps.index(max(gaps)) + 1], times[2]), round(days, 1) if days >= rules.dormant_days else None


def _market_changed(old: Array, new: Array, before: np.void, after: np.void, rules: Rules) -> bool | None:
    """Whether the spread, or the queues on both sides, moved much, or the books left a neuron they had kept to."""
    spread, *queues = (levels(after["measures"]) - levels(before["measures"]))[_MARKET] / np.log(rules.market_move)
    if np.isnan([spread, *queues]).all() and min(before["neuron"], after["neuron"]) < 0:
        return None
    kept_to = before["neuron"] >= 0 and (old["neuron"] == before["neuron"]).mean() >= rules.neuron_share
    left = kept_to and after["neuron"] >= 0 and before["neuron"] not in new["neuron"][1:]
    same_book = np.isin(new["instrument"], old["instrument"]).all()  # Each instrument has its own map.
    return bool(abs(spread) > 1 or min(queues) > 1 or max(queues) < -1 or (left and same_book))
