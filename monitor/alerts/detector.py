"""The one detector: the scores of every kind of evidence in; alerts, and each window's drift, out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled
from monitor.evidence import Scores
from monitor.evidence.rules import Rules
from monitor.state import State

# Where an agent stands with one kind of evidence.
_STANDING = np.dtype(
    [
        ("alerted", "i8"),  # the time of the last alert that it had a part in
        ("score", "f4"),  # the latest, faded; 0 while it warms up
        ("alerts", "i4"),
        ("hold", "i4"),  # the calm scores that it must give before it counts again
        ("watched", "?"),
    ],
    align=True,
)
_HIGHEST = 1e30  # JSON has no infinity.


class Raised(NamedTuple):
    evidence: str
    row: int  # among that kind's events
    score: float
    number: int  # of the agent's alerts from that kind


class Verdict(NamedTuple):
    drift: Array  # for each window, the pooled scores' sum when it ended, or any higher score
    watched: Array  # and whether any kind had a score
    raised: list[Raised]  # by agent, in order


class Detector:
    """Pooled scores are added up, as they are logs of odds. A sum, or any other score, that reaches 1 raises an alert.

    One change gives one alert: those kinds are then held until they have been calm, and so is one that finds a change
    which may have begun before that alert.
    """

    def __init__(self, kinds: Sequence[str], state: State, rules: Rules) -> None:
        self._standings = {kind: state.registers(f"detector:{kind}", _STANDING) for kind in kinds}
        self._rules = rules

    def judge(self, windows: Array, evidence: Mapping[str, Scores]) -> Verdict:
        """`evidence` has one batch's scores for every kind, and `windows` are those of the same batch."""
        for kind, scores in evidence.items():
            if np.shape(scores.values) != scores.events.shape:
                raise ValueError(
                    f"evidence {kind} gave {np.size(scores.values)} scores for {len(scores.events)} events"
                )
        # Windows go last, so that each sees the scores of the order that ends it.
        tables, kinds = [*(scores.events for scores in evidence.values()), windows], list(evidence)
        slot, sequence, time = (np.concatenate([t[name] for t in tables]) for name in ("slot", "sequence", "time"))
        if not len(slot):
            return Verdict(np.zeros(0, np.float32), np.zeros(0, bool), [])
        sizes, order = list(map(len, tables)), np.lexsort((sequence, slot))
        values = np.concatenate([*(scores.values for scores in evidence.values()), np.zeros(len(windows))])
        values, kind_of = values.clip(0, _HIGHEST).astype(np.float32), np.repeat(np.arange(len(tables)), sizes)
        slots, agent = np.unique(slot, return_inverse=True)
        standings = np.stack([self._standings[kind].rows.take(slots) for kind in kinds], axis=1, dtype=_STANDING)
        pooled = np.array([scores.began is not None for scores in evidence.values()])
        urgent = np.array([scores.urgent for scores in evidence.values()])
        began = np.concatenate([s.events["time"] if s.began is None else s.began for s in evidence.values()])
        events = agent, kind_of, began, time
        watched, numbers = _follow(standings, (pooled, urgent), self._rules, order, events, values)
        for number, kind in enumerate(kinds):
            if sizes[number] or pooled[number]:
                self._standings[kind].edit(slots)[slots] = standings[:, number]
        firsts, last = np.cumsum(sizes) - sizes, len(slot) - len(windows)
        raised = [
            Raised(kinds[kind_of[at]], int(at - firsts[kind_of[at]]), float(values[at]), int(numbers[at]))
            for at in order[numbers[order] > 0]
        ]
        return Verdict(values[last:], watched[last:], raised)

    def watched(self, slots: Array) -> Array:
        """Whether any kind of evidence knows enough of each agent to score it."""
        watched: Array = np.logical_or.reduce([table.rows["watched"][slots] for table in self._standings.values()])
        return watched


@compiled
def _follow(
    standings: Array, flags: tuple[Array, Array], rules: Rules, order: Array, events: tuple[Array, ...], values: Array
) -> tuple[Array, Array]:
    """Walk the scores and the windows together. A window's value becomes its drift, and an alert's its whole score.

    Returns whether each window was watched, and the number of the alert that each score raised, or 0.
    """
    watched, numbers = np.zeros(len(values), np.bool_), np.zeros(len(values), np.int64)
    (agents, kinds, began, times), (pooled, urgent) = events, flags
    for at in order:
        agent, kind, value = agents[at], kinds[at], values[at]
        if kind == len(pooled):
            total = highest = 0.0
            for other in range(len(pooled)):
                standing = standings[agent, other]
                total, highest = total + pooled[other] * standing.score, max(highest, standing.score)
                watched[at] |= standing.watched
            values[at] = max(total, highest)
            continue
        own = standings[agent, kind]
        own.watched, own.score = not np.isnan(value), 0 if np.isnan(value) else value
        own.hold = max(own.hold - (value < rules.calm), 0)  # NaN is not calm.
        if pooled[kind] and value >= rules.calm and began[at] <= own.alerted <= times[at]:
            own.hold = max(own.hold, 1)
        total, counted = own.score, 1
        for other in range(len(pooled)):
            if other != kind and pooled[kind] and pooled[other]:
                standing = standings[agent, other]
                standing.score *= rules.fade
                total, counted = total + standing.score * (standing.hold == 0), counted + 1
        # The kind that raises an alert explains it, so it must have its share of the evidence. A third will do.
        if own.hold == 0 and total >= 1 and own.score * min(counted, 3) >= total:
            own.alerts += 1
            values[at], numbers[at], own.hold = total, own.alerts, 1
            for other in range(len(pooled)):
                if pooled[kind] and pooled[other]:
                    standings[agent, other].alerted = times[at]
                    if other == kind or not urgent[other]:
                        standings[agent, other].hold = rules.hold
    return watched, numbers
