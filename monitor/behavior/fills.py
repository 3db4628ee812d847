"""A batch of fills as the plain arrays that compiled loops take."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, read_only, runs
from monitor.events import SECOND, TOP_OF_BOOK
from monitor.state import State
from monitor.texts import hashes_of

_QUARTER_HOUR, _PAGE = 900 * SECOND, 4096


class Fills(NamedTuple):
    """Texts are hashes, with 0 for none; a missing number is NaN."""

    slot: Array
    time: Array
    day: Array
    instrument: Array
    order_id: Array
    trade_id: Array
    counterparty: Array
    aggressor: Array
    side: Array
    quantity: Array
    price: Array
    notional: Array
    order_quantity: Array
    modified: Array
    neuron: Array
    bid: Array
    ask: Array
    bid_size: Array
    ask_size: Array


def as_arrays(fills: pl.DataFrame, slots: Array, state: State, time_zone: str) -> Fills:
    def numbers(name: str, dtype: type = np.float64, missing: float = np.nan) -> Array:
        if name not in fills.columns:
            return np.full(len(fills), missing, dtype)
        column = fills[name]
        if not column.has_nulls():
            return column.to_numpy().astype(dtype, copy=False)
        values = column.cast(pl.Float64).to_numpy()  # A null becomes NaN.
        return values if np.isnan(missing) else np.where(np.isnan(values), missing, values).astype(dtype)

    time, notional = numbers("time", np.int64), numbers("quantity") * np.abs(numbers("price"))
    if "notional" in fills.columns:
        notional = np.where(np.isnan(given := numbers("notional")), notional, given)
    counterparty = hashes_of(fills, "counterparty")
    if "counterparty" in fills.columns:
        state.counterparties.add(fills["counterparty"], counterparty)
    arrays = Fills(
        slot=slots,
        time=time,
        day=market_days(time, time_zone),
        instrument=state.instruments.add(fills["instrument"], hashes_of(fills, "instrument"))[1],
        order_id=hashes_of(fills, "order_id"),
        trade_id=hashes_of(fills, "trade_id"),
        counterparty=counterparty,
        aggressor=numbers("aggressor", np.bool_, True),
        side=numbers("side", np.int8, 0),
        notional=notional,
        neuron=numbers("neuron", np.int16, -1),
        **{name: numbers(name) for name in ("quantity", "price", "order_quantity", "modified", *TOP_OF_BOOK)},
    )
    return Fills(*map(read_only, arrays))


def event_codes(fills: pl.DataFrame) -> Array | None:
    """Such as `events.CANCEL`, or -1 for a fill that is not marked as one."""
    if "order_event" not in fills:
        return None
    return np.array(fills["order_event"].to_physical().cast(pl.Int8).fill_null(-1))


def market_days(time: Array, time_zone: str) -> Array:
    """From 1970."""
    return (_market_quarters(time, time_zone) // 96).astype(np.int32)


def market_hours(time: Array, time_zone: str) -> Array:
    """Of the day."""
    hours: Array = _market_quarters(time, time_zone) // 4 % 24
    return hours


def _market_quarters(time: Array, time_zone: str) -> Array:
    """Quarter hours from 1970 on the market's clock. Zones differ by whole ones, so a table of them is exact."""
    quarters, sizes = runs(time // _QUARTER_HOUR)
    pages = quarters // _PAGE
    for page in set(runs(pages)[0].tolist()):
        quarters[pages == page] = _page(page, time_zone)[quarters[pages == page] % _PAGE]
    return quarters.repeat(sizes)


@lru_cache(1024)
def _page(number: int, time_zone: str) -> Array:
    """A call to polars takes longer than a small batch may, so one converts six weeks."""
    moments = pl.from_epoch((number * _PAGE + pl.int_range(_PAGE)) * 900)
    local = moments.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    return pl.select(local.dt.epoch("s") // 900).to_series().to_numpy()
