"""Planted changes in recorded data: from some moment on, one agent's orders are another's."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, ranges, runs
from offline.history import History

SHORTEST_HISTORY, LONGEST_HISTORY = 20, 300  # the host's windows before the swap
WINDOWS_AFTER = 6  # the first is part the host's and part the donor's
SWAPS = 400


class Swaps(NamedTuple):
    orders: Array  # for each swap, one order and then WINDOWS_AFTER windows of orders
    starts: Array  # (swaps, WINDOWS_AFTER), in `orders`
    first_own: Array  # each host's history, as a range of the recorded windows
    own: Array
    donated: Array  # the donor's orders in the first window


def plant_swaps(history: History, starts: Array, scored: Array, length: int, seed: int) -> Swaps:
    """Random pairs of agents, each as likely as any other, swapped at a `scored` window of the donor."""
    rng, times = np.random.default_rng(seed), history.orders["time"]
    agents, sizes = runs(history.agent_of(starts))
    first, ends, after = np.cumsum(sizes) - sizes, times[starts + length - 1], WINDOWS_AFTER * length
    roomy = scored & (starts + after + length <= np.repeat(history.bounds[agents + 1], sizes))
    donors = np.flatnonzero(np.add.reduceat(roomy, first)) if len(first) else first
    hosts = donors[sizes[donors] > SHORTEST_HISTORY]
    rows, cases = [np.zeros(0, np.int64)], []
    for _ in range(20 * SWAPS if len(hosts) else 0):
        host, donor = rng.choice(hosts), rng.choice(donors)
        window = first[donor] + rng.choice(np.flatnonzero(roomy[first[donor] :][: sizes[donor]]))
        taken = starts[window] + rng.integers(length)
        own = int(np.searchsorted(ends[first[host] :][: sizes[host]], times[taken]))
        if host == donor or own < SHORTEST_HISTORY:
            continue
        resume = starts[first[host] + own - 1] + length
        unfinished = times[resume : min(resume + length - 1, history.bounds[agents[host] + 1])]
        kept = int((unfinished < times[taken]).sum())
        rows.append(ranges(np.array([resume - 1, taken]), np.array([kept + 1, after - kept])))
        cases.append((first[host] + max(own - LONGEST_HISTORY, 0), min(own, LONGEST_HISTORY), length - kept))
        if len(cases) == SWAPS:
            break
    swapped = np.arange(len(cases))[:, None] * (after + 1) + 1 + np.arange(WINDOWS_AFTER) * length
    return Swaps(history.orders[np.concatenate(rows)], swapped, *np.array(cases, np.int64).reshape(-1, 3).T)
