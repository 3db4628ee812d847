"""Quotes and books of several instruments, each passing through regimes of its own."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import SECOND
from offline.simulator.scenario import Scenario

TICKS_A_UNIT = 100
# Bid depth, ask depth, chance of each extra tick of spread, and volatility in ticks a quote.
REGIMES = {
    "calm": (1.0, 1.0, 0.2, 0.4),
    "deep": (1.6, 1.6, 0.1, 0.3),
    "stressed": (0.55, 0.55, 0.45, 1.2),
    "buying": (1.5, 0.7, 0.25, 0.6),
    "selling": (0.7, 1.5, 0.25, 0.6),
}
_REGIME_TABLE = np.array(list(REGIMES.values()))
_REGIME_LIFE = 3600 * SECOND
_QUOTE_INTERVAL = 5 * SECOND  # Longer beyond eight instruments, so that the files do not grow with their number.
_QUOTES_A_BOOK = 12


@dataclass(frozen=True)
class Tape:
    """The quotes of a stretch of time. Arrays are (quotes, instruments); sizes add (bid, ask)."""

    times: Array
    bid: Array  # In ticks, like the spread.
    spread: Array
    sizes: Array
    depth: Array  # (instruments, 2): the usual size of a level, in the current regime.
    shock: int  # Shown spreads and sizes are this many times those that agents act on.

    def before(self, times: Array) -> Array:
        """The last quote strictly earlier than each time."""
        return np.searchsorted(self.times, times) - 1

    def top_of_book(self, quote: Array, instrument: Array) -> dict[str, Array]:
        bid, sizes = self.bid[quote, instrument], self.sizes[quote, instrument] * self.shock
        ask = bid + self.spread[quote, instrument] * self.shock
        return {"bid": bid / TICKS_A_UNIT, "ask": ask / TICKS_A_UNIT, "bid_size": sizes[:, 0], "ask_size": sizes[:, 1]}


class Venue:
    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        count = scenario.instruments
        self.names = pl.Series("instrument", [f"SIM{i + 1:0{len(str(count))}}" for i in range(count)])
        self.regimes = rng.integers(len(REGIMES), size=count)
        self._levels = scenario.levels
        self._rng = rng
        self._price = rng.uniform(40, 160, count) * TICKS_A_UNIT
        self._depth = rng.uniform(30, 60, count)
        self._interval = _QUOTE_INTERVAL * math.ceil(count / 8)
        self._units = 10.0 ** rng.integers(-5, 3, count) if scenario.small_accounts else None

    def in_units(self, table: pl.DataFrame) -> pl.DataFrame:
        """Fills, quotes or books, with each instrument's prices in its own power of ten. Values stay as they are."""
        if self._units is None:
            return table
        unit = pl.col("instrument").replace_strict(self.names, self._units)
        prices, sizes = pl.col("^(price|bid|ask|.*_prices)$"), pl.col("^.*(quantity|_size|_sizes)$")
        return table.with_columns(prices * unit, sizes / unit)

    def advance(self, start: int, length: int, shocked: bool) -> Tape:
        rng, count = self._rng, len(self.names)
        switching = rng.random(count) < 1 - math.exp(-length / _REGIME_LIFE)
        self.regimes = np.where(switching, rng.integers(len(REGIMES), size=count), self.regimes)
        regime = _REGIME_TABLE[self.regimes]
        shape = (math.ceil(length / self._interval), count)
        path = self._price + np.cumsum(rng.normal(size=shape) * regime[:, 3], axis=0)
        self._price = path[-1]
        depth = self._depth[:, None] * regime[:, :2]
        return Tape(
            times=start + np.arange(shape[0]) * self._interval,
            bid=np.round(path),
            spread=rng.geometric(1 - regime[:, 2], shape),
            sizes=np.ceil(depth * rng.lognormal(0, 0.6, (*shape, 2))),
            depth=depth,
            shock=2 if shocked else 1,
        )

    def quotes(self, tape: Tape, every: int = 1) -> pl.DataFrame:
        quote, instrument = np.indices(tape.bid.shape)[:, ::every].reshape(2, -1)
        names = self.names.gather(instrument)
        return pl.DataFrame({"time": tape.times[quote], "instrument": names, **tape.top_of_book(quote, instrument)})

    def books(self, tape: Tape) -> pl.DataFrame:
        """Every twelfth quote, with the levels behind it."""
        quotes = self.quotes(tape, _QUOTES_A_BOOK)
        depth = np.tile(tape.depth, (len(quotes) // len(self.names), 1))
        level = np.arange(self._levels)
        columns: dict[str, Array] = {}
        for i, (side, outward) in enumerate([("bid", -1), ("ask", 1)]):
            ticks = np.round(quotes[side].to_numpy() * TICKS_A_UNIT)[:, None] + outward * level
            noise = self._rng.lognormal(0, 0.35, ticks.shape) * self._rng.lognormal(0, 0.12, (len(ticks), 1))
            sizes = np.ceil(depth[:, i, None] * (1 + np.log1p(level)) * noise) * tape.shock
            sizes[:, 0] = quotes[f"{side}_size"].to_numpy()
            columns |= {f"{side}_prices": ticks / TICKS_A_UNIT, f"{side}_sizes": sizes}
        return quotes.select("time", "instrument", *(pl.Series(name, v).arr.to_list() for name, v in columns.items()))
