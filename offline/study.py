"""What training and evaluation share: reading with progress, days, tables of windows, and plain JSON."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import msgspec
import numpy as np
import polars as pl

from monitor import terminal
from monitor.arrays import Array
from monitor.behavior.encoders import Encoder
from monitor.behavior.windows import describe
from monitor.books.map import BookMap
from monitor.config import Config
from monitor.feeds import Files, Listener
from monitor.history import History, read_history

_EPOCH = date(1970, 1, 1)


def announce(title: str) -> None:
    """Progress for a log, where no bar is drawn."""
    if not terminal.err.is_terminal:
        terminal.err.print(title)


@contextmanager
def stage(title: str) -> Iterator[Callable[[float], None]]:
    """A progress bar. Gives the function that takes the fraction done."""
    announce(title)
    with terminal.progress() as bars:
        task = bars.add_task(title, total=None)
        yield lambda fraction: bars.update(task, completed=fraction, total=1)


def read_orders(files: Files, config: Config, maps: Mapping[str, BookMap]) -> History:
    with stage("Reading orders") as advance:

        class Progress(Listener):
            def on_progress(self, fraction: float) -> None:
                advance(fraction)

        return read_history(files.fills, config, files.quotes, files.books, maps, Progress())


def days_of(history: History) -> list[int]:
    return sorted(pl.Series(history.orders["day"]).unique())


def day_names(days: Iterable[int]) -> list[str]:
    return [(_EPOCH + timedelta(days=int(day))).isoformat() for day in sorted(days)]


def day_numbers(names: Iterable[str]) -> list[int]:
    return [(date.fromisoformat(name) - _EPOCH).days for name in names]


def on_days(history: History, days: Collection[int]) -> History:
    """The history without its orders of other days."""
    kept = np.flatnonzero(np.isin(history.orders["day"], list(days)))
    if len(kept) == len(history.orders):
        return history
    orders = history.orders.take(kept)
    orders["follows"] &= np.diff(kept, prepend=-1) == 1
    return replace(history, orders=orders, bounds=np.searchsorted(kept, history.bounds))


def window_table(history: History, starts: Array, encoder: Encoder) -> pl.DataFrame:
    """The windows at `starts` as a replay writes them, less the cluster's and the detector's columns."""
    length = history.settings.length
    described = describe(history.orders, starts, length)
    instruments = history.instrument_names(described.drop_in_place("instrument_hash").to_numpy())
    agents = pl.Series("agent", history.agents, pl.String).gather(history.agent_of(starts))
    embeddings = pl.Series("embedding", encoder.embed(history.orders, starts, length))
    return pl.DataFrame([agents, instruments.alias("instrument"), *described, embeddings])


def plain(value: object) -> Any:
    """Tables, arrays, dates and dataclasses as strict JSON's types; NaN becomes null."""

    def convert(other: Any) -> Any:
        return other.to_dicts() if isinstance(other, pl.DataFrame) else other.tolist()

    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=convert))
