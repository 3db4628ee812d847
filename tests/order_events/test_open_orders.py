from collections import Counter

import numpy as np
import polars as pl
import pytest

from monitor.behavior.intake import Intake
from monitor.behavior.open_orders import DISORDER, MOST_OPEN
from monitor.events import ORDER_EVENTS
from monitor.evidence.activity import MESSAGE, messages_of
from monitor.settings.config import Config
from monitor.state import State
from tests.order_events.support import disorderly_events, events_of, plainly_followed
from tests.streams import START, in_batches


def intake_of(pieces=()):
    intake = Intake(state := State(), Config())
    for piece in pieces:
        state.restore(piece)
    return intake, state


def take(intake, events):
    return intake.take(events, intake.slots(events))


def disorder_of(counts):
    return {name: counts[name] for name in DISORDER if counts[name]}


@pytest.mark.parametrize("seed", range(4))
def test_orders_are_followed_as_by_a_plain_loop_through_batches_and_restarts(seed):
    events, rng = disorderly_events(seed), np.random.default_rng(seed)
    (intake, state), pieces, counts, messages, derived = intake_of(), [], Counter(), [], []
    for batch in in_batches(events, rng):
        taken = take(intake, batch)
        own = messages_of(taken)
        assert own.dtype == MESSAGE
        assert (np.diff(own["slot"] * 2**40 + own["sequence"]) > 0).all()
        messages.append(pl.from_numpy(own).with_columns(agent=intake.agent_names(own["slot"])))
        derived.append(np.stack([taken.fills.order_quantity, taken.fills.modified], axis=1))
        counts += taken.counts
        pieces += state.changes()
        intake, state = intake_of(pieces) if rng.random() < 0.3 else (intake, state)
    rows, disorder = plainly_followed(events)
    np.testing.assert_array_equal(np.concatenate(derived), [(row["intended"], row["amended"]) for row in rows])
    assert disorder_of(counts) == disorder
    assert len(disorder) == 3
    rows = sorted((row for row in rows if row["sends"]), key=lambda row: row["agent"])
    got = pl.concat(messages).sort("agent", maintain_order=True)
    expected = [(row["agent"], row["time"], ORDER_EVENTS.index(row["order_event"])) for row in rows]
    assert got["agent", "time", "event"].rows() == expected
    np.testing.assert_allclose(got["life"], [row["life"] for row in rows], rtol=1e-6)


def test_an_order_keeps_its_age_and_its_rest_through_a_change_of_id():
    taken = take(
        intake_of()[0],
        events_of(
            (0, "new", "A", 10),
            (1, "fill", "A", 3, {"aggressor": False}),
            (2, "amend", "B", None, {"original_order_id": "A"}),
            (2, "fill", "B", 2),
            (5, "cancel", "C", None, {"original_order_id": "B"}),
        ),
    )
    np.testing.assert_array_equal(messages_of(taken)["life"], [np.nan, 1, np.nan, 2, 5])
    assert taken.followed.volume.tolist() == [10, 3, 14, 2, 5]
    assert (taken.fills.order_quantity[3], taken.fills.modified[3]) == (7, 1)
    assert disorder_of(taken.counts) == {"changed_id": 1}


def test_a_fills_own_size_and_flag_beat_the_derived_ones():
    fills = take(
        intake_of()[0], events_of((0, "new", "A", 9), (0, "fill", "A", 1, {"order_quantity": 5, "modified": True}))
    )
    assert (fills.fills.order_quantity[1], fills.fills.modified[1]) == (5, 1)


def flood(event, count, first=0):
    numbers = pl.int_range(first, first + count)
    return events_of((0, event, "", 1))[[0] * count].with_columns(
        time=START + numbers, order_id=numbers.cast(pl.String)
    )


@pytest.mark.parametrize(("event", "most_bytes"), [("new", 800_000), ("cancel", 20_000), ("reject", 10_000)])
def test_a_million_messages_leave_little_state(event, most_bytes):
    (intake, state), counts = intake_of(), Counter()
    for first in range(0, 1_000_000, 100_000):
        counts += take(intake, flood(event, 100_000, first)).counts
        assert sum(map(len, state.changes())) < most_bytes
    assert sum(map(len, state.snapshot(np.arange(1)))) < most_bytes
    assert counts["messages"] == 1_000_000
    if event == "new":
        assert 1_000_000 - 2 * MOST_OPEN <= counts["never_closed"] <= 1_000_000 - MOST_OPEN
        assert not disorder_of(take(intake, flood("cancel", 100, 1_000_000 - MOST_OPEN)).counts)


def test_an_old_order_outlasts_any_number_of_closed_ones():
    loop = pl.concat([flood("new", 50_000, 1), flood("cancel", 50_000, 1)]).sort("time", maintain_order=True)
    events = pl.concat([events_of((0, "new", "old", 7)), loop, events_of((60, "cancel", "old", None))])
    taken = take(intake_of()[0], events)
    assert (messages_of(taken)["life"][-1], taken.followed.volume[-1]) == (60, 7)


def test_fills_alone_are_not_followed():
    intake, state = intake_of()
    taken = take(intake, disorderly_events(0).filter(pl.col("order_event") == "fill").drop("order_event"))
    assert taken.followed is None
    assert b"open_order" not in b"".join(state.changes())


def test_the_unmarked_fills_that_are_held_grow_with_the_instruments_alone():
    (intake, state), fills = intake_of(), flood("fill", 100_000).drop("order_event")
    taken = take(intake, fills.with_columns(instrument=(pl.int_range(pl.len()) % 100).cast(pl.String)))
    assert taken.followed is None
    assert sum(map(len, state.snapshot(np.arange(1)))) < 20_000
