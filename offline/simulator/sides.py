"""From trades to the fills of both sides, with names in place of numbers."""

import numpy as np
import polars as pl

from monitor.events import TOP_OF_BOOK, side_as_word

_OUTSIDERS = [f"X{number:02}" for number in range(20)]  # The makers whose own fills are not in the simulation.


class Sides:
    def __init__(self, agents: list[str], instruments: pl.Series, rng: np.random.Generator) -> None:
        self._parties, self._agents = pl.Series([*agents, *_OUTSIDERS]), len(agents)
        self._instruments, self._rng = instruments, rng

    def fills(self, trades: pl.DataFrame) -> pl.DataFrame:
        """Each trade's aggressive fill, followed by the passive one if its maker is an agent."""
        outsiders = pl.Series(self._rng.integers(self._agents, len(self._parties), len(trades)))
        trades = trades.with_row_index("trade").with_columns(counterparty=pl.col("maker").fill_null(outsiders))
        passive = trades.drop_nulls("maker").with_columns(
            agent="maker", counterparty="agent", side=-pl.col("side"), aggressor=False, order_id=2 * pl.col("trade_id")
        )
        both = pl.concat([trades, passive.drop("order_quantity", "modified")], how="diagonal")
        return both.sort("trade", maintain_order=True).drop("trade", "maker")

    def named(self, fills: pl.DataFrame) -> pl.DataFrame:
        return fills.select(pl.exclude(TOP_OF_BOOK), *TOP_OF_BOOK).with_columns(
            *(self._parties.gather(fills[party]).alias(party) for party in ("agent", "counterparty")),
            self._instruments.gather(fills["instrument"]),
            pl.col("order_id", "trade_id").cast(pl.String),
            side_as_word(),
        )
