"""Files that list the newest row first. A sort alone would leave the rows of each instant backwards."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import Batch
from monitor.formats.sorting import Spill

_MAJORITY = 4  # So many steps one way for each step the other way make an order, give or take some jitter.
_FEWEST_IDS = 5


def oldest_first(batches: Iterable[Batch]) -> Iterator[Batch]:
    """One file's batches, turned round if it begins newest first. Its events have their `message`."""
    rest = iter(batches)
    for batch in rest:
        if len(batch.events) and _is_newest_first(batch.events):
            yield from _turned(batch, rest)
        else:
            yield batch
            if len(batch.events) > 1:
                break
    yield from rest


def _is_newest_first(events: pl.DataFrame) -> bool:
    times = events["time"]
    return not times.is_sorted() and _falls(np.diff(times.to_numpy())) and not _ids_rise_at_ties(events)


def _turned(first: Batch, rest: Iterator[Batch]) -> Iterator[Batch]:
    """Rejected rows stay in the file's order."""
    # A message may hold several events, which can be oldest first although the messages are not.
    inside = np.diff(first.events["time"].to_numpy())[np.diff(first.events["message"].to_numpy()) == 0]
    with Spill() as events, Spill() as rejected:
        skipped = []
        for batch in itertools.chain([first], rest):
            turned = batch.events.reverse()
            events.add(turned if _falls(inside) else batch.events.sort("message", descending=True, maintain_order=True))
            rejected.add(batch.rejected)
            skipped.append(batch.skipped)
        for number, counts in enumerate(skipped):
            yield Batch(next(events.read([len(skipped) - 1 - number])), next(rejected.read([number])), counts)


def _falls(steps: Array) -> bool:
    return bool(np.count_nonzero(steps < 0) > _MAJORITY * np.count_nonzero(steps > 0))


def _ids_rise_at_ties(events: pl.DataFrame) -> bool:
    """ORDER BY time DESC may leave each instant's rows oldest first, which serial ids then show."""
    if "trade_id" not in events:
        return False
    tied = [pl.col(name) == pl.col(name).shift() for name in ("time", "instrument")]
    step = pl.col("trade_id").cast(pl.Int64, strict=False).diff()
    steps, between = (events.select(step.filter(*rows, step != 0)).to_series() for rows in (tied, [~tied[0], tied[1]]))
    shown = len(steps) + len(between) * (between < 0).all()  # Ids that fall with the time are serial too.
    return len(steps) > 0 and shown >= _FEWEST_IDS and bool((steps > 0).all())
