"""The table of windows: an array for the code that computes on it, and a frame for those who read it."""

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled
from monitor.behavior import EMBEDDING_SIZE
from monitor.behavior.indicators import INDICATORS, MEASURES, indicators
from monitor.events import BUY, TIME
from monitor.state import State

WINDOW = np.dtype(
    [
        ("start_time", "i8"),  # of its first order
        ("time", "i8"),  # of its end
        ("instrument", "u8"),  # hash of the name of the most used one
        *((name, "f8") for name in (*INDICATORS, "buy_share")),  # NaN where the data cannot give one
        ("passive_fills", "i8"),
        ("neuron", "i2"),  # of that instrument's last book, or -1
        ("embedding", "f4", (EMBEDDING_SIZE,)),
        # `describe` leaves the rest at zero, and the engine fills them in.
        ("cluster", "i4"),
        ("distance", "f4"),  # to the cluster's centre
        ("slot", "i8"),  # the agent
        ("sequence", "i8"),
        ("judged", "?"),  # false for the windows that a stride adds between the usual ones
    ],
    align=True,
)
_ORDER_NUMBERS = ("quantity", "price", "fills", "order_quantity", "bid", "ask", "bid_size", "ask_size")


def describe(orders: Array, starts: Array, length: int, embeddings: Array | float = 0.0) -> Array:
    """A WINDOW for each `orders[start : start + length]`."""
    windows = np.zeros(len(starts), WINDOW)
    buys, windows["passive_fills"], main = _summarise(orders, starts, length)
    windows["start_time"], windows["time"] = orders["time"][starts], orders["time"][starts + length - 1]
    for name, column in zip(INDICATORS, indicators(orders, starts, length), strict=True):
        windows[name] = column
    windows["buy_share"], windows["embedding"] = buys / length, embeddings
    windows["instrument"], windows["neuron"] = orders["instrument"][main], orders["neuron"][main]
    return windows


def as_frame(windows: Array, agents: pl.Series, state: State) -> pl.DataFrame:
    """What `describe` found, under the names in `windows.parquet`. `agents` has each window's."""

    def column(name: str) -> pl.Series:
        return pl.Series(name, np.ascontiguousarray(windows[name]), nan_to_null=name in INDICATORS)

    return pl.DataFrame(
        [
            agents.alias("agent"),
            state.instrument_names(windows["instrument"]).alias("instrument"),
            column("start_time").cast(TIME),
            column("time").cast(TIME).alias("end_time"),
            *map(column, MEASURES),
            (neurons := column("neuron")).set(neurons < 0, None),
            column("embedding"),
        ]
    )


def orders_column(orders: Array, starts: Array, length: int, state: State) -> pl.Series:
    """Each window's orders, as a list of structs."""
    rows = orders.take((starts[:, None] + np.arange(length)).ravel())
    table = pl.DataFrame(
        [
            pl.Series("time", rows["time"]).cast(TIME),
            state.instrument_names(rows["instrument"]).alias("instrument"),
            pl.Series("side", ["sell", "buy"]).gather((rows["side"] == BUY).astype(np.int64)),
            *(pl.Series(name, rows[name], nan_to_null=True) for name in _ORDER_NUMBERS),
        ]
    )
    return table.to_struct("orders").reshape((len(starts), length)).arr.to_list()


@compiled
def _summarise(orders: Array, starts: Array, length: int) -> tuple[Array, Array, Array]:
    """Buy orders, passive fills, and the position of the last order in the most used instrument."""
    buys, passive, main = np.zeros_like(starts), np.zeros_like(starts), np.zeros_like(starts)
    instruments = np.empty(length, np.uint64)
    for window, start in enumerate(starts):
        for i in range(length):
            instruments[i] = orders[start + i].instrument
            buys[window] += orders[start + i].side == BUY
            passive[window] += orders[start + i].passive
        most = 0
        for i in range(length - 1, -1, -1):
            if most > i:
                break
            uses = 0
            for j in range(i + 1):
                uses += instruments[j] == instruments[i]
            if uses > most:
                most, main[window] = uses, start + i
    return buys, passive, main
