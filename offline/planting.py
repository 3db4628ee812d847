"""Changes planted in recorded fills. Training learns from them, and evaluation counts those that are caught.

Each change takes what an agent would have done from some moment on, and what another agent did, and gives the fills
that the agent has instead.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.events import LATEST, SECOND
from offline.tape import Tape, joined, order_times

Random = np.random.Generator
Plant = Callable[[Array, Array, Random], Array | None]

AFTER = 320  # Changed orders in a case, of the role that it is about.
_MOST_FILLS = 8000  # on each side of the change
_TRIES = 30  # for each case


def swap(own: Array, other: Array, rng: Random) -> Array:
    return other


def intruder(own: Array, other: Array, rng: Random) -> Array | None:
    """The other agent's fills join its own, and make a third to four fifths of them."""
    own = own[: np.searchsorted(own["time"], other["time"][-1], "right")]
    return _together(own, other) if len(other) / 4 <= len(own) <= 2 * len(other) else None


def partial(own: Array, other: Array, rng: Random) -> Array | None:
    """As with an intruder, but short runs of fills are left out, so that its pace stays about the same."""
    both = intruder(own, other, rng)
    return None if both is None else both[(rng.random(len(both)) < len(own) / len(both)).repeat(6)[: len(both)]]


def maker(own: Array, other: Array, rng: Random) -> Array:
    """Only its passive fills are the other agent's."""
    own = own[: np.searchsorted(own["time"], other["time"][-1], "right")]
    return _together(own[own["aggressor"]], other[~other["aggressor"]])


def size(own: Array, other: Array, rng: Random, factor: float = 10) -> Array:
    changed = own.copy()
    for name in ("quantity", "order_quantity", "notional"):
        changed[name] *= factor
    return changed


def any_size(own: Array, other: Array, rng: Random) -> Array:
    return size(own, other, rng, float(rng.choice([5, 10, 10, 10, 20, 100, 3000]) ** rng.choice([1.0, 1.0, -1.0])))


def pace(own: Array, other: Array, rng: Random) -> Array:
    changed, factor = own.copy(), np.exp(rng.uniform(np.log(5), np.log(60))) ** rng.choice([-1, -1, 1])
    changed["time"] = own["time"][0] + ((own["time"] - own["time"][0]) * factor).clip(max=2.0**58).astype(np.int64)
    # A feed's clock ticks as before.
    changed["time"] -= changed["time"] % np.gcd.reduce(own["time"], initial=SECOND)
    return changed


def role(own: Array, other: Array, rng: Random) -> Array:
    """All its fills have the role that was the rarer."""
    changed = own.copy()
    changed["aggressor"] = own["aggressor"].mean() < 0.5
    return changed


def instruments(own: Array, other: Array, rng: Random) -> Array:
    """It trades as much value as before, in instruments that are new to it."""
    changed = _repriced(own, 10.0 ** rng.integers(-2, 3))
    changed["instrument"] ^= rng.integers(1, 2**63, dtype=np.uint64)
    return changed


def loop(own: Array, other: Array, rng: Random) -> Array:
    """One of its orders is sent again and again, faster than it usually trades."""
    changed = own[:1].repeat(AFTER)
    step = min((own["time"][-1] - own["time"][0]) / len(own) / 5, SECOND * 10 ** rng.uniform(-2.5, 0.5))
    changed["time"] += (np.arange(AFTER) * step).astype(np.int64)
    changed["order_id"], changed["aggressor"] = 0, own["aggressor"].mean() > rng.random() / 2
    return changed


def nothing(own: Array, other: Array, rng: Random) -> Array:
    return own


def split(own: Array, other: Array, rng: Random) -> Array:
    """No change of behaviour: its instruments are split or merged, and it trades as much value as before."""
    return _repriced(own, float(rng.choice([4, 5, 10, 10, 20]) ** rng.choice([1.0, -1.0, -1.0])))


_NEED_ANOTHER = (swap, intruder, partial, maker)


class Case(NamedTuple):
    fills: Array
    moment: int
    changed: Array
    """The times of the changed orders of the role that the case is about."""


def cases(
    tape: Tape,
    plant: Plant,
    aggressive: bool,
    history: Callable[[], tuple[int, int]],
    shortest: int,
    count: int,
    rng: Random,
) -> Iterator[Case]:
    """Up to `count` cases with at least `shortest` changed orders, each agent as likely as any other.

    `history` draws the fewest and the most orders, of the role, that the agent has before its change.
    """
    times, moments = tape.order_times[aggressive], tape.open_times[aggressive]
    usable = np.array(
        [
            np.searchsorted(o, own[-shortest], "right") if len(own) > shortest else 0
            for own, o in zip(times, moments, strict=True)
        ]
    )
    lives = np.array([(own[0], own[-1]) if len(own) else (LATEST, 0) for own in times]).reshape(-1, 2).T
    donors = np.flatnonzero(usable)
    for _ in range(_TRIES * count if len(donors) else 0):
        host = donor = int(rng.choice(donors))
        moment, (fewest, most) = int(moments[donor][rng.integers(usable[donor])]), history()
        if plant in _NEED_ANOTHER:
            earlier = (lives[0] < moment) & (np.arange(tape.agents) != donor)
            active = earlier & (lives[1] >= moment)
            if not earlier.any():
                continue
            host = int(rng.choice(np.flatnonzero(active if active.any() else earlier)))
        known = int(np.searchsorted(times[host], moment))
        if known < fewest:
            continue
        changed = times[donor][np.searchsorted(times[donor], moment) :][:AFTER]
        before = tape.between(host, times[host][max(known - most, 0)], moment)[-_MOST_FILLS:]
        own, other = (tape.between(agent, moment, changed[-1] + 1)[:_MOST_FILLS] for agent in (host, donor))
        if len(before) and (after := plant(own, other, rng)) is not None and len(after):
            if plant in (pace, loop, role):
                changed = order_times(after)
            yield Case(joined([before, after]), moment, changed[changed <= after["time"][-1]])
            if not (count := count - 1):
                return


def _together(*parts: Array) -> Array:
    fills = joined(parts)
    return fills.take(np.argsort(fills["time"], kind="stable"))


def _repriced(fills: Array, factor: float) -> Array:
    changed = fills.copy()
    for name in ("price", "bid", "ask"):
        changed[name] *= factor
    for name in ("quantity", "order_quantity", "bid_size", "ask_size"):
        changed[name] /= factor
    return changed
