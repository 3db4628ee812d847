"""Market days, as the numbers that orders carry and as ISO dates."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from offline.history import History

_EPOCH = date(1970, 1, 1)


def days_of(history: History) -> list[int]:
    return sorted(pl.Series(history.orders["day"]).unique())


def day_names(days: Iterable[int]) -> list[str]:
    return [(_EPOCH + timedelta(days=int(day))).isoformat() for day in sorted(days)]


def day_numbers(names: Iterable[str]) -> list[int]:
    return [(date.fromisoformat(name) - _EPOCH).days for name in names]


def on_days(history: History, days: Collection[int]) -> History:
    """The history without its orders of other days."""
    kept = np.flatnonzero(np.isin(history.orders["day"], list(days)))
    history = replace(history, tape=history.tape.only(np.isin(history.tape.fills["day"], list(days))))
    if len(kept) == len(history.orders):
        return history
    orders = history.orders.take(kept)
    orders["follows"] &= np.diff(kept, prepend=-1) == 1
    return replace(history, orders=orders, bounds=np.searchsorted(kept, history.bounds))
