"""Each kind of notice, on a few fills."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.engine import Engine
from monitor.events import DAY, SECOND, TOP_OF_BOOK, iso, side_as_word
from monitor.notices.presence import HOUR, pauses
from monitor.settings.config import Config
from tests.streams import fills_of, in_batches

MONDAY = 1_736_121_600 * SECOND  # 2025-01-06
QUOTED = dict.fromkeys(TOP_OF_BOOK, 10.0)
QUOTED |= {"aggressor": True, "order_id": "1", "modified": False, "order_quantity": 1.0}


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(model_folder)


def fills(rows):
    return fills_of(*(QUOTED | row for row in rows)).sort("time", maintain_order=True).with_columns(side_as_word())


def notices(model, rows, **settings):
    return model.replay(fills(rows), config={"notices": settings}).notices


def sessions(days, trades=lambda agent, day, hour: True):
    """Six agents that trade in each hour from 8 to 16 o'clock."""
    return [
        {"agent": agent, "time": MONDAY + day * DAY + hour * HOUR + 60 * SECOND}
        for day in days
        for hour in range(8, 16)
        for agent in "abcdef"
        if trades(agent, day, hour)
    ]


WEEKDAYS = [day for day in range(28) if day % 7 < 5]


def test_a_silence_is_told_once_when_it_has_lasted_long_enough(model):
    rows = sessions(WEEKDAYS, lambda agent, day, _: agent != "a" or not 14 <= day < 23)
    (notice,) = notices(model, rows).to_dicts()
    # It had traded in 80 hours, so the limit of 6 is a quarter longer.
    assert notice["summary"] == (
        "From 2025-01-17 16:00 to 2025-01-20 15:00, agent a did not trade in any of the market's 7 trading hours. "
        "It had missed none before."
    )
    until_then = [row for row in rows if iso(row["time"]) < "2025-01-20T16"]
    assert notices(model, until_then).to_dicts() == [notice]
    assert notices(model, until_then[:-5]).is_empty()
    assert notices(model, rows, silence={"enabled": False}).is_empty()
    assert notices(model, rows, silence={"hours": 50}).is_empty()


@pytest.mark.parametrize(
    "trades",
    [
        pytest.param(lambda agent, day, hour: not 10 <= day < 22, id="a gap in the feed"),
        pytest.param(lambda agent, day, hour: agent in "ab" or not 14 <= day < 18, id="holidays on which few trade"),
        pytest.param(lambda agent, day, hour: agent != "a" or hour < 10, id="mornings only"),
        pytest.param(lambda agent, day, hour: agent != "a" or day % 7 == 0, id="Mondays only"),
        pytest.param(lambda agent, day, hour: agent != "a" or day < 2, id="never regular"),
    ],
)
def test_an_ordinary_pause_is_no_silence(model, trades):
    assert notices(model, sessions(WEEKDAYS, trades)).is_empty()


@pytest.mark.parametrize("seed", range(5))
def test_pauses_are_those_of_a_plain_count(seed):
    rng, expected = np.random.default_rng(seed), []
    clock = np.flatnonzero(rng.random(200) < 0.6).astype(np.int32)
    traded = [np.flatnonzero(rng.random(220) < share).tolist() for share in (0.05, 0.5, 1, 0.2)]
    for owner, hours in enumerate(traded):
        lengths = [sum(one < hour < other for hour in clock) for one, other in pairwise([*hours, np.inf])]
        for at, (hour, pause) in enumerate(zip(hours, lengths, strict=True)):
            longest, ongoing = max(lengths[:at], default=0), hour == hours[-1]
            if ongoing or pause > longest:
                expected.append((owner, hour, sum(clock <= hour), pause, at + 1, hours[0], longest, ongoing))
    rows = [(owner, hour) for owner, hours in enumerate(traded) for hour in hours]
    presence = pl.DataFrame(rows, dict.fromkeys(("owner", "hour"), pl.Int32), orient="row")
    assert pauses(presence, clock).rows() == expected


def test_a_wrong_clock_silences_nobody(model):
    stream, rows = model.stream(), sessions(WEEKDAYS)
    for part in (rows[:400], [{"agent": "a", "time": MONDAY + 4000 * DAY}], rows[400:]):
        stream.update(fills(part))
    assert stream.flush().notices.is_empty()


def test_a_liquidation_is_one_notice_and_no_order(model):
    times = [MONDAY + 60 * SECOND * minute for minute in (0, 0, 50, 100, 300)]
    forced = [{"time": time, "side": -1, "quantity": 1500.0, "liquidation": True} for time in times]
    results = model.replay(fills([*forced, {"time": MONDAY + DAY, "liquidation": False}]))
    assert results.notices["summary"].to_list() == [
        f"At 2025-01-06 {time}, agent a was liquidated. The first forced fill sold 1,500 X at 10."
        for time in ("00:00", "05:00")
    ]
    assert (results.summary["orders"], results.summary["skipped_by_rule"]) == (1, {"liquidation": 5})
    assert len(notices(model, forced, liquidation={"gap": "30m"})) == 4
    assert notices(model, forced, liquidation={"enabled": False}).is_empty()


def results_of(*days):
    return [
        {"time": MONDAY + day * DAY + at * HOUR, "realized_pnl": float(result)}
        for day, results in enumerate(days)
        for at, result in enumerate(results)
    ]


def test_a_loss_is_told_at_the_fill_that_takes_it_far_beyond_the_usual(model):
    rows = results_of([-1e6], [5e6], [-3e6], [-15e6, 2e6, -8e6, -9e6], [-5e6])
    assert notices(model, rows)["summary"].to_list() == [
        "By 2025-01-09 02:00, agent a had realised a loss of 21,000,000 that day, "
        "against 2,000,000 for its usual losing day."
    ]
    assert notices(model, rows, loss={"factor": 20}).is_empty()
    assert notices(model, rows, loss={"enabled": False, "amount": 1}).is_empty()
    assert len(notices(model, results_of([1e6], [1e6], [-11e6]))) == 1


def test_a_set_amount_needs_no_history_and_a_trifle_is_no_loss(model):
    assert notices(model, results_of([-1.5e6])).is_empty()
    (notice,) = notices(model, results_of([-1.5e6]), loss={"amount": 1e6}).to_dicts()
    assert notice["summary"].endswith("a loss of 1,500,000 that day, past the limit of 1,000,000.")
    assert notice["severity"] == "high"
    assert notices(model, results_of([-0.01], [-0.01], [-1])).is_empty()


def test_a_loss_that_was_told_as_unusual_is_told_again_past_the_set_amount(model):
    found = notices(model, results_of([-1e4], [-1e4], [-2e5, -2e5, -7e5, -5e5], [-3e7, -1e7]), loss={"amount": 1e6})
    losses = found["summary"].str.extract(r"loss of ([\d,]+)")
    assert list(zip(losses, found["severity"], strict=True)) == [
        ("200,000", "medium"),
        ("1,100,000", "high"),
        ("30,000,000", "high"),
    ]
    assert found["id"].is_unique().all()


def test_a_muted_agents_notice_is_kept_as_muted(model):
    forced = fills([{"time": MONDAY + day * DAY, "liquidation": True} for day in (0, 1)])
    muted = {"alerts": {"muted": {"a": "2025-01-06"}}}
    assert model.replay(forced, config=muted).notices["muted"].to_list() == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_restarts_change_no_notice_and_no_profile(model, seed):
    rng = np.random.default_rng(seed)
    events = fills(
        {
            "time": MONDAY + int(rng.integers(60 * DAY)),
            "agent": "forced" if (only_forced := rng.random() < 0.1) else str(rng.integers(4)),
            "aggressor": bool(rng.random() < 0.7),
            "quantity": float(rng.integers(1, 9)),
            "liquidation": bool(only_forced or rng.random() < 0.02),
            "realized_pnl": 1e5 * float(rng.standard_cauchy()),
        }
        for _ in range(1500)
    ).with_columns(side=pl.lit(1, pl.Int8))
    whole, engine, found, pieces = Engine(model, Config()), Engine(model, Config()), [], []
    expected = whole.process(events).notices
    for batch in in_batches(events, rng):
        found.append(engine.process(batch).notices)
        pieces = list(engine.snapshot()) if rng.random() < 0.5 else [*pieces, *engine.changes()]
        engine = Engine(model, Config())
        for piece in pieces:
            engine.restore(piece)
    assert set(expected["kind"]) == {"liquidation", "loss"}
    assert_frame_equal(pl.concat(found), expected)
    ours, theirs = engine.census(), whole.census()
    assert_frame_equal(ours.presence, theirs.presence)
    np.testing.assert_array_equal(ours.profiles.counts, theirs.profiles.counts)
    np.testing.assert_allclose(ours.profiles.sums, theirs.profiles.sums, atol=1e-3)
