"""What the judges learn from: comparisons in the recorded flow, and in the same flow with changes planted in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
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
_MOST_RECORDED = 50_000  # blocks of one kind


class Lesson(NamedTuple):
    plant: Plant
    share: float  # of the cases
    kinds: tuple[str, ...]  # of evidence that learn from it
    is_change: bool = True
    shortest: int = 0  # span that shows it


LESSONS = (
    Lesson(planting.swap, 0.2, ROLES),
    Lesson(planting.maker, 0.1, (MAKING,)),
    Lesson(planting.intruder, 0.17, ROLES),
    Lesson(planting.partial, 0.1, ROLES),
    Lesson(planting.any_size, 0.2, ROLES),
    Lesson(planting.pace, 0.07, ROLES),
    Lesson(planting.instruments, 0.06, ROLES),
    Lesson(planting.loop, 0.06, ROLES),
    Lesson(planting.role, 0.07, (Roles.name,), shortest=5),  # Any agent may keep to one role for 30 orders.
    Lesson(planting.split, 0.09, ROLES, is_change=False),
)


class Examples(NamedTuple):
    """(examples, features) each."""

    changed: Array
    unchanged: Array


def gather(
    tape: Tape, recorded: Activity, encoders: Mapping[str, Encoder], rules: Rules, count: int, rng: Random
) -> dict[str, Examples]:
    """By kind of evidence, from about `count` cases and from the tape's open times. `recorded` is the whole tape."""
    found: dict[str, dict[bool, list[Array]]] = defaultdict(lambda: {True: [], False: []})
    history = dict.fromkeys(ROLES, rules.history) | {Roles.name: Roles.rules(rules).history}
    with_roles = not tape.fills["aggressor"].all()
    for kind, blocks in _blocks(recorded, tape.agents, with_roles).items():
        wanted = tape.is_open(blocks["time"]) & (rng.random(len(blocks)) * len(blocks) < _MOST_RECORDED)
        found[kind][False].append(_known(_compare(blocks, wanted, history[kind])))
    for lesson in LESSONS:
        if found.keys().isdisjoint(lesson.kinds):
            continue
        roles = [role for role in encoders if role in lesson.kinds] or list(encoders)
        planted = _cases(tape, lesson.plant, roles, round(count * lesson.share), rng)
        while cases := list(islice(planted, _CASES_AT_ONCE)):
            activity = activity_of(Tape.of([_at_any_scale(case.fills, lesson, rng) for case in cases]), encoders)
            for kind, blocks in _blocks(activity, len(cases), with_roles).items():
                if kind in lesson.kinds:
                    early, planted_ones = _learn(
                        blocks, _old_orders(activity, kind, cases), history[kind], lesson.shortest, rng
                    )
                    found[kind][False].append(early)
                    found[kind][lesson.is_change].append(planted_ones)
    joined = {kind: [np.concatenate(parts) for parts in both.values() if parts] for kind, both in found.items()}
    return {kind: Examples(*both) for kind, both in joined.items() if len(both) == 2 and all(map(len, both))}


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


def _learn(blocks: Array, old_orders: Array, history: int, shortest: int, rng: Random) -> tuple[Array, Array]:
    """Some comparisons from early in the cases, and those whose span begins about where the change does."""
    slots = np.ascontiguousarray(blocks["slot"])
    number = 1 + np.arange(len(blocks)) - np.searchsorted(slots, slots)
    changed = number - old_orders[slots] / BLOCK_ORDERS
    fits = (np.abs(changed[:, None] - _SPANS) <= np.maximum(0.6, 0.1 * _SPANS)) & (shortest <= _SPANS)
    early = (changed <= 0) & (number <= 40) & (rng.random(len(blocks)) < 0.15)
    wanted = early | fits.any(axis=1)
    features = _compare(blocks, wanted, history)
    return _known(features[early[wanted]]), _known(features[fits[wanted]])


def _compare(blocks: Array, wanted: Array, history: int) -> Array:
    bounds = np.searchsorted(blocks["slot"], np.arange(blocks["slot"].max(initial=0) + 2))
    desk = Desk.for_blocks(as_kept(blocks, "UTC"), np.diff(bounds).max(), blocks["embedding"].shape[1])
    return comparisons(desk, bounds, wanted, history)


def _known(features: Array) -> Array:
    rows = features.reshape(-1, features.shape[-1])
    return rows[~np.isnan(rows[:, 0])]
