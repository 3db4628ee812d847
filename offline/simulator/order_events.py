"""The messages around the market's fills, with planted faults. They have a random stream of their own."""

from dataclasses import replace

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import BUY, SECOND, SELL
from offline.simulator.agents import KINDS, Population, Traits
from offline.simulator.scenario import SESSION, Scenario, on_step
from offline.simulator.venue import Tape

_FIRST_ID = 2 * 10**15  # Beyond those of all orders that trade.
_REJECTED = 0.01  # of the orders that do not trade
_OPENING_ORDERS, _OPENING = 15, 2 * SECOND  # An agent places so many times its `passive` weight, within this time.
_FAULT_MESSAGES, _FAULT_STEP, _LOOP_LIFE = 2000, SECOND // 50, 7 * SECOND // 1000
_ORDER = ("time", "agent", "instrument", "side", "quantity", "price", "order_id")


class OrderEvents:
    """It adds an account to the population, the `quoter`, which sends a market maker's messages and never trades."""

    def __init__(self, scenario: Scenario, population: Population, busy: list[int], rng: np.random.Generator) -> None:
        self._rng, self._ids, self._resting = rng, _FIRST_ID, pl.DataFrame()
        self._population, self._quotes_a_day = population, scenario.orders_per_day * KINDS["market_maker"].rate
        self.quoter = population.open_account(0)
        self.planted = [
            replace(fault, day=on_step(fault.day), agent=self.quoter if fault.agent is None else fault.agent)
            for fault in scenario.planned_faults(busy, population.kinds, rng)
        ]

    def around(self, fills: pl.DataFrame, day: float, tape: Tape, length: int) -> pl.DataFrame:
        """The fills of `length` nanoseconds from `day` on, among their messages. Agents and instruments are numbers."""
        start, traits = int(tape.times[0]), self._traits(day)
        decided = fills.remove(pl.any_horizontal(False, pl.col("^liquidation$")))
        orders = decided.group_by("order_id", maintain_order=True).agg(pl.all().first(), filled=pl.sum("quantity"))
        stale = [fault.agent for fault in self.planted if fault.kind == "stale" and fault.day <= day]
        pace = np.bincount(orders.filter("aggressor")["agent"], minlength=len(traits.rate)).astype(float)
        pace[self.quoter] = self._quotes_a_day * length / SESSION
        opening = (day % 1 == 0) * (pace > 0) * np.round(_OPENING_ORDERS * traits.passive).astype(int)
        pace[np.array(stale, int)] = 0
        placed, ended = self._of_trades(orders, traits, start)
        parts = [
            *placed,
            fills.with_columns(order_event=pl.lit("fill")),
            ended,
            *self._unfilled(pace, traits, tape, length),
            *self._for_the_day(opening, tape),
            *self._faults(day, tape),
        ]
        events = pl.concat([self._resting, *parts], how="diagonal_relaxed").select(*fills.columns, "order_event")
        later = pl.col("time") >= start + length
        if round((day % 1) * SESSION) + length >= SESSION:  # The close cancels all that rests.
            events = events.remove(later, pl.col("order_event") != "cancel")
            events = events.with_columns(pl.col("time").clip(upper_bound=start + length - 1))
        self._resting = events.filter(later)
        return events.remove(later).sort("time", maintain_order=True)

    def _traits(self, day: float) -> Traits:
        """Of each account."""
        traits = Traits(*(values[self._population.owners] for values in self._population.traits(day)))
        for values, usual in zip(traits, KINDS["market_maker"], strict=True):
            values[self.quoter] = usual
        return traits

    def _of_trades(self, orders: pl.DataFrame, traits: Traits, start: int) -> tuple[list[pl.DataFrame], pl.DataFrame]:
        """The messages before the fills of some orders, and the cancellations of what they left."""
        orders = orders.with_columns(quantity=pl.coalesce("order_quantity", "filled"))
        rested = ~pl.col("aggressor") | pl.col("modified").fill_null(False)
        placed = (pl.col("time") - rested * pl.Series(self._lives(orders, traits))).clip(start)
        before = [_event("new", orders.with_columns(time=placed)), _event("amend", orders.filter("modified"))]
        return before, _event("cancel", orders.filter(pl.col("filled") < pl.col("quantity")))

    def _unfilled(self, pace: Array, traits: Traits, tape: Tape, length: int) -> list[pl.DataFrame]:
        """Orders that are amended a few times and cancelled. `pace` is each account's number of aggressive orders."""
        agents = np.arange(len(pace)).repeat(self._rng.poisson(pace * np.sqrt(traits.passive) / 2))
        orders = self._orders(agents, tape.times[0] + self._rng.integers(1, length, len(agents)), tape)
        refused = self._rng.random(len(orders)) < _REJECTED
        rejects, orders = orders.filter(refused), orders.filter(~refused)
        lives = self._lives(orders, traits)
        amended = np.arange(len(orders)).repeat(self._rng.poisson(4 * traits.modified[orders["agent"]]))
        moments = (lives[amended] * self._rng.random(len(amended))).astype(np.int64)
        amends, cancels = _event("amend", orders[amended], moments), _event("cancel", orders, lives)
        return [_event("reject", rejects), _event("new", orders), amends, cancels]

    def _for_the_day(self, counts: Array, tape: Tape) -> list[pl.DataFrame]:
        agents = np.arange(len(counts)).repeat(counts)
        orders = self._orders(agents, tape.times[0] + self._rng.integers(1, _OPENING, len(agents)), tape)
        return [_event("new", orders), _event("cancel", orders, SESSION)]

    def _faults(self, day: float, tape: Tape) -> list[pl.DataFrame]:
        parts = []
        for fault in self.planted:
            if fault.day == day and fault.kind != "stale":
                count = _FAULT_MESSAGES // (2 if fault.kind == "loop" else 1)
                times = tape.times[0] + 1 + _FAULT_STEP * np.arange(count)
                orders = self._orders(np.full(count, fault.agent), times, tape)
                looped = [_event("new", orders), _event("cancel", orders, _LOOP_LIFE)]
                parts += looped if fault.kind == "loop" else [_event("reject", orders)]
        return parts

    def _orders(self, agents: Array, times: Array, tape: Tape) -> pl.DataFrame:
        """They join the best price of their side."""
        count, self._ids = len(agents), self._ids + len(agents)
        instrument, side = self._rng.integers(tape.bid.shape[1], size=count), self._rng.choice([BUY, SELL], count)
        top = tape.top_of_book(tape.before(times), instrument)
        quantity, price = self._rng.integers(1, 20, count).astype(float), np.where(side == BUY, top["bid"], top["ask"])
        columns = times, agents, instrument, side, quantity, price, self._ids - count + np.arange(count)
        return pl.DataFrame(dict(zip(_ORDER, columns, strict=True)))

    def _lives(self, orders: pl.DataFrame, traits: Traits) -> Array:
        """In nanoseconds. The more an agent makes markets, the sooner it moves on."""
        usual = 40 * SECOND / np.sqrt(traits.passive[orders["agent"]])
        lives: Array = 1 + (usual * self._rng.lognormal(0, 1, len(orders))).astype(np.int64)
        return lives


def _event(kind: str, orders: pl.DataFrame, later: Array | int = 0) -> pl.DataFrame:
    return orders.select(_ORDER).with_columns(pl.col("time") + pl.lit(later), order_event=pl.lit(kind))
