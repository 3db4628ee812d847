"""Planting incidents in the market's trades. They draw from a random stream of their own, and leave the rest alone."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import BUY, SECOND, SELL
from offline.simulator.agents import Population
from offline.simulator.scenario import GATHERINGS, Incident, Scenario, on_step
from offline.simulator.venue import TICKS_A_UNIT, Tape

_GATHERED_SHARE = 0.9
_GATHERED_SIZE = 20  # times the usual. The detector does not read counterparties, so this is what raises the alert.
# Agents of one kind are near copies, so an owner of two accounts gets habits of its own: a lot size, the half of each
# minute in which it trades, and the hour of its break.
_HABITS = (3, 0, 11), (7, 1, 14)
_CRASH_SHARE = 0.6
_FORCED_FILLS, _FORCED_SIZE, _FORCED_WITHIN = 3, 100.0, 120 * SECOND
_FORCED_IDS = 10**15  # Beyond those of all other orders and trades.
_PNL_SPREAD, _LOSS = 0.001, 0.005  # Shares of a fill's value.


class Incidents:
    """New accounts are added to the population's names."""

    def __init__(self, scenario: Scenario, population: Population, rng: np.random.Generator) -> None:
        self._rng, self._last_instrument, self._forced = rng, scenario.instruments - 1, _FORCED_IDS
        busy = [*(change.agent for change in population.changes), *population.routines]
        self.planted = [
            replace(incident, day=on_step(incident.day), other=_other(incident, population))
            for incident in scenario.planned_incidents(busy, rng)
        ]
        owners = [incident.agent for incident in self.planted if incident.opens_an_account]
        self._habits = dict(zip(owners, cycle(_HABITS)))
        involved = [agent for i in self.planted for agent in (i.agent, i.other) if agent is not None]
        self.busy = [*busy, *involved]
        """The agents with a change, a routine or a part in an incident."""
        others = np.setdiff1d(np.arange(scenario.agents), involved)
        self.crashed: Array = np.sort(rng.permutation(others)[: round(_CRASH_SHARE * len(others))])
        """The agents that a crash liquidates."""

    def plant(self, trades: pl.DataFrame, day: float, tape: Tape, length: int) -> pl.DataFrame:
        """In the trades of `length` nanoseconds from `day` on."""
        if not self.planted:
            return trades
        second = pl.col("time") // SECOND
        for agent, (lot, half, hour) in self._habits.items():
            away = (second // 30 % 2 != half) | (second // 3600 % 24 == hour)
            trades = _scaled(trades, agent, lot).remove(away, agent=agent)
            trades = trades.with_columns(_put("maker", None, pl.col("maker") == agent))
        trades = trades.with_columns(liquidation=False)
        for incident in self.planted:
            if incident.kind in ("liquidation", "crash"):
                if day == incident.day:
                    agents = self.crashed if incident.kind == "crash" else np.array([incident.agent])
                    trades = pl.concat([trades, self._liquidations(agents, tape, length)], how="diagonal_relaxed")
            elif day >= incident.day:
                trades = self._altered(trades, incident, tape)
        return trades.sort("time", maintain_order=True)

    def with_pnl(self, fills: pl.DataFrame, day: float) -> pl.DataFrame:
        """A small gain or loss on every fill, except that a losing agent loses on each until that day's close."""
        if not self.planted:
            return fills
        losing = [i.agent for i in self.planted if i.kind == "loss" and i.day <= day < i.day // 1 + 1]
        share = np.where(fills["agent"].is_in(losing), -_LOSS, self._rng.normal(0, _PNL_SPREAD, len(fills)))
        return fills.with_columns(realized_pnl=(pl.col("quantity") * pl.col("price") * share).round(2))

    def _altered(self, trades: pl.DataFrame, incident: Incident, tape: Tape) -> pl.DataFrame:
        agent, other = incident.agent, incident.other
        takes, makes = pl.col("agent") == agent, pl.col("maker") == agent
        if incident.kind in GATHERINGS:
            trades = _scaled(trades, agent, _GATHERED_SIZE)
        match incident.kind:
            case "counterparty" | "self":
                chosen = takes & pl.Series(self._rng.random(len(trades)) < _GATHERED_SHARE)
                return trades.with_columns(_put("maker", agent if other is None else other, chosen))
            case "instrument":
                return _moved(trades, takes, self._last_instrument, tape)
            case "silence":
                return trades.remove(takes).with_columns(_put("maker", None, makes))
            case "successor":
                return trades.with_columns(_put("agent", other, takes))
            case "second_account":
                order = np.unique(trades["order_id"], return_inverse=True)[1]
                half = pl.Series(self._rng.random(len(trades))[order] < 0.5)
                return trades.with_columns(_put("agent", other, takes & half))
        return trades

    def _liquidations(self, agents: Array, tape: Tape, length: int) -> pl.DataFrame:
        """Each agent is sold out of the first instrument, in a few fills a millisecond apart."""
        starts = tape.times[0] + self._rng.integers(1, min(_FORCED_WITHIN, length // 2), len(agents))
        time = (starts[:, None] + np.arange(_FORCED_FILLS) * SECOND // 1000).ravel()
        instrument, ids = np.zeros(len(time), np.int64), self._forced + np.arange(len(time))
        self._forced += len(time)
        top = tape.top_of_book(tape.before(time), instrument)
        columns = {"time": time, "agent": agents.repeat(_FORCED_FILLS), "instrument": instrument, "price": top["bid"]}
        return pl.DataFrame(columns | top | {"order_id": ids, "trade_id": ids}).with_columns(
            side=SELL, quantity=_FORCED_SIZE, aggressor=True, liquidation=True
        )


def _other(incident: Incident, population: Population) -> int | None:
    if incident.opens_an_account and incident.agent is not None:
        return population.open_account(incident.agent)
    return incident.other


def _put(column: str, value: int | pl.Series | pl.Expr | None, where: pl.Expr) -> pl.Expr:
    return pl.when(where).then(value).otherwise(column).alias(column)


def _scaled(trades: pl.DataFrame, agent: int | None, times: int) -> pl.DataFrame:
    own = pl.col("agent") == agent
    return trades.with_columns(_put(size, pl.col(size) * times, own) for size in ("quantity", "order_quantity"))


def _moved(trades: pl.DataFrame, chosen: pl.Expr, instrument: int, tape: Tape) -> pl.DataFrame:
    """To another instrument, as many ticks from its best price."""
    top = pl.DataFrame(tape.top_of_book(tape.before(trades["time"].to_numpy()), np.full(len(trades), instrument)))
    shift = pl.when(side=BUY).then(top["ask"] - pl.col("ask")).otherwise(top["bid"] - pl.col("bid"))
    price = ((pl.col("price") + shift) * TICKS_A_UNIT).round() / TICKS_A_UNIT
    quotes = (_put(column.name, column, chosen) for column in top)
    return trades.with_columns(_put("instrument", instrument, chosen), _put("price", price, chosen), *quotes)
