"""A notice at the fill that takes a day's realised loss far beyond the agent's usual ones, or past a set amount."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined
from monitor.behavior.duplicates import NEW
from monitor.behavior.intake import FORCED, Taken
from monitor.notices.writer import Notice, NoticeWriter
from monitor.settings.config import Config
from monitor.state import State

FEWEST_DAYS = 2  # with a result, before any loss is usual
_MEMORY = 30  # days: a mean forgets at this pace once it has so many
_LATE_DAYS = 7  # A fill up to so many days back is late. One further back follows a wrong time stamp.
_DAY = np.dtype(
    [
        *((name, "i8") for name in ("day", "began", "days", "losing_days")),
        *((name, "f8") for name in ("result", "worst", "usual_loss", "usual_result")),
        ("told", "?"),
        ("told_amount", "?"),
    ]
)
_FOUND = np.dtype([("row", "i8"), ("began", "i8"), ("loss", "f8"), ("usual", "f8"), ("of_losses", "?")])


class Losses:
    """A loss under `least` is never far beyond the usual, however small that is."""

    def __init__(self, state: State, config: Config, names: Callable[[Array], pl.Series], least: float) -> None:
        self._state, self._config, self._names, self._least = state, config, names, least
        self._days, self._writer = state.registers("losses", _DAY, of_model=False), NoticeWriter(config)

    def observe(self, taken: Taken, results: Array) -> Iterator[Notice]:
        """`results` has each fill's realised profit, or NaN."""
        fills, settings = taken.fills, self._config.notices.loss
        rows = np.flatnonzero((np.abs(results) > 0) & np.isin(taken.verdicts, (NEW, FORCED)))
        if not (len(rows) and settings.enabled):
            return
        slots, limits = fills.slot[rows], (settings.factor, self._least, settings.amount or np.inf)
        found, days = np.empty(len(rows), _FOUND), self._days.edit(slots)
        found = found[: _follow(slots, fills.day[rows], fills.time[rows], results[rows], days, limits, found)]
        rows = rows[found["row"]]
        agents, instruments = self._names(fills.slot[rows]), self._state.instrument_names(fills.instrument[rows])
        for each, time, agent, instrument in zip(found, fills.time[rows].tolist(), agents, instruments, strict=True):
            within = [instrument] * self._config.windows.per_instrument
            clauses = [f"{_amount(each['loss'])} that day{''.join(f' in {name}' for name in within)}"]
            if past_amount := each["loss"] >= limits[2]:
                clauses.append(f"past the limit of {_amount(limits[2])}")
            if each["usual"]:
                usual = "its usual losing day" if each["of_losses"] else "its usual day's result"
                clauses.append(f"against {_amount(each['usual'])} for {usual}")
            summary = f"By {self._writer.moment(time)}, agent {agent} had realised a loss of {', '.join(clauses)}."
            severity = "high" if past_amount else "medium"
            yield self._writer.notice("loss", agent, int(each["began"]), time, severity, summary, instruments=within)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@compiled
def _follow(
    slots: Array, days: Array, times: Array, results: Array, agents: Array, limits: tuple[float, ...], found: Array
) -> int:
    (factor, least, amount), count = limits, 0
    for i, result in enumerate(results):
        agent = agents[slots[i]]
        if 0 < agent.day - days[i] <= _LATE_DAYS:
            continue
        if days[i] != agent.day:
            _close_day(agent)
            agent.day, agent.began, agent.result, agent.worst = days[i], times[i], 0, 0
            agent.told = agent.told_amount = False
        agent.result += result
        agent.worst = max(agent.worst, -agent.result)
        of_losses = agent.losing_days >= FEWEST_DAYS
        usual = 0.0 if agent.days < FEWEST_DAYS else agent.usual_loss if of_losses else agent.usual_result
        unusual, past_amount = usual > 0 and agent.worst >= max(factor * usual, least), agent.worst >= amount
        if (unusual and not agent.told) or (past_amount and not agent.told_amount):
            each, agent.told, agent.told_amount = found[count], True, past_amount
            each.row, each.began, each.loss, each.usual, each.of_losses = i, agent.began, agent.worst, usual, of_losses
            count += 1
    return count


@inlined
def _close_day(agent: Any) -> None:
    """A losing day counts at its worst, as today does."""
    if agent.day:
        agent.days += 1
        agent.usual_result += (max(agent.result, agent.worst) - agent.usual_result) / min(agent.days, _MEMORY)
    if agent.result < 0:
        agent.losing_days += 1
        agent.usual_loss += (agent.worst - agent.usual_loss) / min(agent.losing_days, _MEMORY)
