"""What the judges learn from: comparisons in the recorded flow, and in the same flow with changes planted in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array
from monitor.behavior import BLOCK_ORDERS
from monitor.behavior.encoders import Encoder
from monitor.behavior.flow import MAKING, ROLES, TAKING
from monitor.evidence import Activity
from monitor.evidence.comparison import SPANS
from monitor.evidence.desk import Desk, as_kept
from monitor.evidence.roles import UNFINISHED, Roles, role_blocks
from monitor.evidence.rules import Rules
from monitor.evidence.scan import comparisons
from offline import planting
from offline.planting import Case, Plant, Random
from offline.tape import Tape
from offline.watching import activity_of

_SPANS = np.array(SPANS)
_FEWEST_ORDERS, _MOST_ORDERS = 30, 8000  # before a change
_CASES_AT_ONCE = 250
_MOST_RECORDED = 18_000  # blocks of one kind
_HABITS = 0.08  # of the changed blocks
_SHORT_LIFE = 40  # blocks, on average


class Lesson(NamedTuple):
    plant: Plant
    share: float  # of the cases
    kinds: tuple[str, ...]  # of evidence that learn from it
    is_change: bool = True
    shortest: int = 0  # span that shows it


LESSONS = (
    Lesson(planting.swap, 0.18, ROLES),
    Lesson(planting.maker, 0.13, (MAKING,)),
    Lesson(planting.intruder, 0.15, ROLES),
    Lesson(planting.partial, 0.08, ROLES),
    Lesson(planting.any_size, 0.15, ROLES),
    Lesson(planting.pace, 0.1, ROLES),
    Lesson(planting.instruments, 0.1, ROLES),
    Lesson(planting.loop, 0.06, ROLES),
    Lesson(planting.role, 0.1, (Roles.name,), shortest=5),  # Any agent may keep to one role for 30 orders.
    Lesson(planting.split, 0.07, ROLES, is_change=False),
)


class Examples(NamedTuple):
    changed: Array  # (examples, features), as is the next
    unchanged: Array
    dimensions: int  # of the embeddings that were compared
    blocks: int  # on the whole tape


def gather(
    tape: Tape, recorded: Activity, encoders: Mapping[str, Encoder], rules: Rules, count: int, rng: Random
) -> dict[str, Examples]:
    """By kind of evidence, from about `count` cases and from the tape's open times. `recorded` is the whole tape."""
    found: dict[str, dict[bool, list[Array]]] = defaultdict(lambda: {True: [], False: []})
    with_roles = not tape.fills["aggressor"].all()
    own = _blocks(recorded, tape.agents, with_roles)
    for kind, blocks in own.items():
        # Agents are also cut into short lives, so that the judge knows how little a short history proves.
        for births in (np.zeros(len(blocks), bool), rng.random(len(blocks)) < 1 / _SHORT_LIFE):
            wanted = tape.is_open(blocks["time"]) & (rng.random(len(blocks)) * len(blocks) < _MOST_RECORDED)
            found[kind][False].append(_known(_compare(blocks, wanted, rules.memory, np.flatnonzero(births))))
    for lesson in LESSONS:
        if found.keys().isdisjoint(lesson.kinds):
            continue
        learning = {role: encoder for role, encoder in encoders.items() if role in lesson.kinds}
        planted = _cases(tape, lesson.plant, list(learning or encoders), round(count * lesson.share), rng)
        while cases := list(islice(planted, _CASES_AT_ONCE)):
            activity = activity_of(Tape.of([_at_any_scale(case.fills, lesson, rng) for case in cases]), learning)
            for kind, blocks in _blocks(activity, len(cases), with_roles).items():
                if kind in lesson.kinds:
                    slots = np.ascontiguousarray(blocks["slot"])
                    number = 1 + np.arange(len(blocks)) - np.searchsorted(slots, slots)
                    changed = number - _old_orders(activity, kind, cases)[slots] / BLOCK_ORDERS
                    found[kind][lesson.is_change].append(_at_onsets(blocks, changed, rules.memory, lesson.shortest))
                    found[kind][False].append(_as_habits(blocks[changed >= 1], rules.memory, rng))
    return {
        kind: Examples(
            np.concatenate([both[False][0][:0], *both[True]]),
            np.concatenate(both[False]),
            own[kind]["embedding"].shape[1],
            len(own[kind]),
        )
        for kind, both in found.items()
    }


def joined(parts: Sequence[dict[str, Examples]]) -> dict[str, Examples]:
    """Of several `gather`s with the same encoders."""
    return {
        kind: first._replace(
            changed=np.concatenate([part[kind].changed for part in parts]),
            unchanged=np.concatenate([part[kind].unchanged for part in parts]),
        )
        for kind, first in parts[0].items()
    }


def _cases(tape: Tape, plant: Plant, roles: list[str], count: int, rng: Random) -> Iterator[Case]:
    """As many have a history of tens of orders as of thousands, so that a judge knows what little history is worth."""

    def history() -> tuple[int, int]:
        most = int(np.exp(rng.uniform(np.log(_FEWEST_ORDERS), np.log(_MOST_ORDERS))))
        return max(most // 3, _FEWEST_ORDERS), most

    for role in roles:
        # Half are of agents that go on for long, if there are any, since only those teach the long spans.
        draw = partial(planting.cases, tape, plant, role == TAKING, history)
        each = count // len(roles) + 2
        yield from islice(chain(draw(planting.AFTER, each // 2, rng), draw(_FEWEST_ORDERS, each, rng)), each)


def _at_any_scale(fills: Array, lesson: Lesson, rng: Random) -> Array:
    """Some agents become far larger or smaller than any other, whose sizes an encoder cannot tell apart."""
    scaled = lesson.plant in (planting.any_size, planting.split) and rng.random() < 0.25
    return planting.size(fills, fills, rng, 1000.0 ** rng.choice([-1, 1])) if scaled else fills


def _blocks(activity: Activity, agents: int, with_roles: bool) -> dict[str, Array]:
    roles = {Roles.name: role_blocks(activity.completed, np.zeros(agents, UNFINISHED))} if with_roles else {}
    return activity.blocks | roles


def _old_orders(activity: Activity, kind: str, cases: list[Case]) -> Array:
    """How many of each case's orders, of those that this kind reads, are from before its change."""
    moments, counts = np.array([case.moment for case in cases]), np.zeros(len(cases))
    for role, (slots, _, orders) in activity.completed.items():
        if kind in (role, Roles.name):
            counts += np.bincount(slots, orders["time"] < moments[slots], len(cases))
    return counts


def _at_onsets(blocks: Array, changed: Array, memory: int, shortest: int) -> Array:
    """The comparisons whose span begins about where its case's change does. `changed` counts blocks from there."""
    fits = (np.abs(changed[:, None] - _SPANS) <= np.maximum(0.6, 0.1 * _SPANS)) & (shortest <= _SPANS)
    wanted = fits.any(axis=1)
    return _known(_compare(blocks, wanted, memory)[fits[wanted]])


def _as_habits(blocks: Array, memory: int, rng: Random) -> Array:
    """Some comparisons within the new behaviours. However odd those are, an agent that keeps to one has not changed."""
    return _known(_compare(blocks, rng.random(len(blocks)) < _HABITS, memory))


def _compare(blocks: Array, wanted: Array, memory: int, births: Array | None = None) -> Array:
    """`births` are blocks at which an agent begins afresh."""
    bounds = np.searchsorted(blocks["slot"], np.arange(blocks["slot"].max(initial=0) + 2))
    desk = Desk.for_blocks(as_kept(blocks, "UTC"), blocks["embedding"].shape[1])
    return comparisons(desk, bounds if births is None else np.union1d(bounds, births), wanted, memory)


def _known(features: Array) -> Array:
    rows = features.reshape(-1, features.shape[-1])
    return rows[~np.isnan(rows[:, 0])]
