"""From agents' traits to orders, and from orders to trades."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import BUY, SECOND, SELL
from offline.simulator.agents import Population, Traits
from offline.simulator.scenario import SESSION
from offline.simulator.venue import TICKS_A_UNIT, Tape

_VIEW_LIFE = 3 * 3600 * SECOND
_PASSIVE_SHARE = 0.25  # The other counterparties are outside the simulation.


@dataclass(frozen=True)
class _Orders:
    """In order of time."""

    time: Array
    flow: Array
    instrument: Array
    side: Array


class Trading:
    def __init__(self, population: Population, instruments: int, small: bool, rng: np.random.Generator) -> None:
        self._orders = self._trades = 0
        self._rng = rng
        self._agent_of_flow = population.agent_of_flow
        self._instruments, self._homes = instruments, population.homes[self._agent_of_flow]
        self._popularity = 1 / np.arange(1, instruments + 1) ** (3 if small else 1)  # counted from an agent's home
        self._passive_share = 0.36 if small else _PASSIVE_SHARE
        self._timers = rng.random(len(self._agent_of_flow))
        self._views = self._coin(len(self._agent_of_flow))

    def trades(self, traits: Traits, tape: Tape, length: int, bustle: float) -> pl.DataFrame:
        """The aggressive fills of `length` nanoseconds from the tape's start, with the `maker` if that is an agent.

        Agents and instruments are numbers. `bustle` scales what is not on a timer.
        """
        flipping = self._rng.random(len(self._views)) < 1 - math.exp(-length / _VIEW_LIFE)
        self._views = np.where(flipping, -self._views, self._views)
        orders = self._burst(self._decide(traits, tape, length, bustle), traits, tape.times[0] + length)
        aggressive = self._execute(orders, traits, tape)
        return aggressive.with_columns(maker=self._makers(aggressive["agent"].to_numpy(), traits))

    def _decide(self, traits: Traits, tape: Tape, length: int, bustle: float) -> _Orders:
        """The first order of each burst."""
        flow, fraction = self._arrivals(traits.rate / traits.burst * length / SESSION, traits.clockwork, bustle)
        time = tape.times[0] + 1 + (fraction * (length - 2)).astype(np.int64)
        instrument = np.where(self._happens(traits.focus[flow]), 0, self._pick(self._popularity, len(flow)))
        instrument = (instrument + self._homes[flow]) % self._instruments
        queues = tape.sizes[tape.before(time), instrument]
        side = np.select(
            [self._happens(traits.conviction[flow]), self._happens(traits.impatience[flow])],
            [self._views[flow], np.where(queues[:, 0] > queues[:, 1], BUY, SELL)],
            self._coin(len(flow)),
        )
        return _Orders(time, flow, instrument, side)

    def _arrivals(self, expected: Array, clockwork: Array, bustle: float) -> tuple[Array, Array]:
        """Flows, and moments from 0 to 1: some at random, some on timers that run on between calls."""
        random, _ = _expand(self._rng.poisson(expected * (1 - clockwork) * bustle))
        turns = expected * clockwork
        timed, nth = _expand(np.floor(self._timers + turns).astype(np.int64))
        moments = (nth + 1 - self._timers[timed] + self._rng.normal(0, 0.02, len(timed))) / turns[timed]
        self._timers = (self._timers + turns) % 1
        return np.concatenate([random, timed]), np.concatenate([self._rng.random(len(random)), moments.clip(0, 1)])

    def _burst(self, first: _Orders, traits: Traits, end: int) -> _Orders:
        burst, nth = _expand(self._rng.geometric(1 / traits.burst[first.flow]))
        elapsed = np.cumsum(1 + (self._rng.exponential(traits.burst_gap[first.flow[burst]]) * SECOND).astype(np.int64))
        time = first.time[burst] + elapsed - elapsed[np.arange(len(burst)) - nth]
        rows = np.argsort(time, kind="stable")[: np.count_nonzero(time < end)]
        kept = burst[rows]
        return _Orders(time[rows], first.flow[kept], first.instrument[kept], first.side[kept])

    def _execute(self, orders: _Orders, traits: Traits, tape: Tape) -> pl.DataFrame:
        """An order takes the best level, and unless it is immediate-or-cancel the rest from the next."""
        flow, quote = orders.flow, tape.before(orders.time)
        size = traits.size[flow] * self._rng.lognormal(0, traits.size_spread[flow])
        lot = np.where(self._happens(traits.round_lots[flow]), 5, 1)
        intended = np.maximum(np.round(size / lot), 1) * lot
        at_best = np.minimum(intended, tape.sizes[quote, orders.instrument, (orders.side == BUY).astype(int)])
        beyond = np.where(self._happens(traits.immediate[flow]), 0, intended - at_best)
        modified = self._happens(traits.modified[flow])

        order, level = _expand(1 + (beyond > 0))
        top, side = tape.top_of_book(quote[order], orders.instrument[order]), orders.side[order]
        best = np.round(np.where(side == BUY, top["ask"], top["bid"]) * TICKS_A_UNIT)
        columns = {
            "time": orders.time[order],
            "agent": self._agent_of_flow[flow[order]],
            "instrument": orders.instrument[order],
            "side": side,
            "quantity": np.where(level == 0, at_best[order], beyond[order]),
            "price": (best + side * level) / TICKS_A_UNIT,
            "aggressor": np.ones(len(order), dtype=bool),
            "order_id": 2 * (self._orders + order) + 1,
            "trade_id": self._trades + 1 + np.arange(len(order)),
            "order_quantity": intended[order],
            "modified": modified[order],
        }
        self._orders += len(flow)
        self._trades += len(order)
        return pl.DataFrame(columns | top)

    def _makers(self, takers: Array, traits: Traits) -> pl.Series:
        makers, shared = takers.copy(), self._rng.random(len(takers)) < self._passive_share
        makers[shared] = self._agent_of_flow[self._pick(traits.passive * traits.rate, int(shared.sum()))]
        return pl.Series(makers).scatter(np.flatnonzero(makers == takers), None)

    def _happens(self, chance: Array) -> Array:
        return np.asarray(self._rng.random(len(chance)) < chance)

    def _coin(self, count: int) -> Array:
        return self._rng.choice([BUY, SELL], count)

    def _pick(self, weights: Array, count: int) -> Array:
        cumulative = np.cumsum(weights)
        picks: Array = np.searchsorted(cumulative, self._rng.random(count) * cumulative[-1], side="right")
        return picks


def _expand(counts: Array) -> tuple[Array, Array]:
    """Row i `counts[i]` times, and each copy's number among them."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
