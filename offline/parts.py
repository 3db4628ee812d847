"""Agents cut into parts, each with a profile of its own, as if one owner had used one account and later another."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, ranges
from monitor.behavior.encoders import Encoder
from monitor.behavior.flow import TAKING, Completed
from monitor.behavior.profiles import Profiler, Profiles
from monitor.evidence import Activity
from monitor.state import State

SHORTEST, LONGEST = 50, 3000  # orders in a part
MOST_AGENTS = 1000


class Parts(NamedTuple):
    """Rows 2i and 2i + 1 are of agents[i]."""

    agents: Array
    profiles: Profiles
    orders: Array


class Cutter:
    def __init__(self, activity: Activity, encoder: Encoder, length: int) -> None:
        self._activity, self._encoder, self._length = activity, encoder, length
        slots = np.concatenate([orders.slots for orders in activity.completed.values()])
        times = np.concatenate([orders.rows["time"] for orders in activity.completed.values()])
        order = np.lexsort((times, slots))
        self._times, self._totals = times[order], np.bincount(slots)
        self.agents = np.flatnonzero(self._totals >= 2 * SHORTEST + 2)
        """Those with enough orders for two parts."""

    def cut(self, rng: np.random.Generator) -> Parts:
        """Two parts of each agent, of random lengths, one in each half of its orders and anywhere in that half."""
        agents = np.sort(rng.permutation(self.agents)[:MOST_AGENTS])
        owners, half = agents.repeat(2), (self._totals[agents] // 2).repeat(2) - 1
        sizes = np.exp(rng.uniform(np.log(SHORTEST), np.log(np.minimum(half, LONGEST)))).round().astype(int)
        first = (np.cumsum(self._totals) - self._totals)[owners] + np.arange(len(owners)) % 2 * (half + 1)
        first += rng.integers(half - sizes + 1)
        periods = np.stack([self._times[first], self._times[first + sizes]], axis=1)

        state = State()
        profiler, parts = Profiler(state), state.slots(pl.int_range(len(owners), eager=True).cast(pl.String))
        orders, embedded = {}, {}
        for role, (slots, _, rows) in self._activity.completed.items():
            starts, counts = _within(slots, rows["time"], owners, periods)
            orders[role] = Completed(parts.repeat(counts), np.zeros(0), rows.take(ranges(starts, counts)))
            if role == TAKING:
                embedded["windows"] = self._windows(rows, starts, counts // self._length)
        for role, blocks in self._activity.blocks.items():
            starts, counts = _within(blocks["slot"], blocks["time"], owners, periods)
            embedded[role] = blocks.take(ranges(starts, counts))
            embedded[role]["slot"] = parts.repeat(counts)
        profiler.add(orders, embedded)
        return Parts(agents, profiler.read(parts), sizes)

    def _windows(self, orders: Array, starts: Array, counts: Array) -> Array:
        windows = np.empty(counts.sum(), [("slot", "i8"), ("embedding", "f4", (self._encoder.dimensions,))])
        first = starts.repeat(counts) + self._length * ranges(0 * counts, counts)
        windows["slot"] = np.arange(len(counts)).repeat(counts)
        windows["embedding"] = self._encoder.embed(orders, first, self._length)
        return windows


def _within(slots: Array, times: Array, owners: Array, periods: Array) -> tuple[Array, Array]:
    """Where each owner's rows of its period start, and how many they are."""
    edges = zip(np.searchsorted(slots, owners), np.searchsorted(slots, owners, "right"), periods, strict=True)
    bounds = np.array([start + np.searchsorted(times[start:end], period) for start, end, period in edges], int)
    starts, ends = bounds.reshape(-1, 2).T
    return starts, ends - starts
