import dataclasses
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.engine import Engine
from monitor.events import DAY
from monitor.formats import read_files
from monitor.model import Model
from monitor.settings.config import Config
from offline.history import read_history
from tests.streams import in_batches


@pytest.fixture(scope="module")
def model(model_folder):
    return Model.load(model_folder)


@pytest.fixture(scope="module")
def fills(market):
    return pl.concat(batch.events for batch in read_files([market / "orders.parquet"], "fills", Config()))


@pytest.fixture(scope="module")
def whole(model, fills):
    return run(Engine(model, Config()), [fills])


def run(engine, batches):
    return joined([*map(engine.process, batches), engine.flush()])


def joined(results):
    windows = pl.concat(r.windows for r in results).sort("agent", maintain_order=True)
    alerts = pl.concat(r.alerts for r in results).sort("agent", maintain_order=True)
    return windows, alerts, sum((r.counts for r in results), Counter())


def assert_same(got, expected):
    assert_frame_equal(got[0], expected[0], abs_tol=1e-4, rel_tol=1e-3)
    stable = "id", "kind", "agent", "time", "onset", "severity", "summary"
    assert_frame_equal(got[1].select(stable), expected[1].select(stable))


def restored(model, pieces, **options):
    engine = Engine(model, Config(), **options)
    for piece in pieces:
        engine.restore(piece)
    return engine


@pytest.mark.parametrize("seed", range(3))
def test_results_depend_neither_on_batches_nor_on_saving_and_restoring(model, fills, whole, seed):
    rng, engine, pieces, results = np.random.default_rng(seed), Engine(model, Config()), [], []
    for batch in in_batches(fills, rng, cuts=40):
        results.append(engine.process(batch))
        pieces = list(engine.snapshot()) if rng.random() < 0.2 else pieces + engine.changes()
        if rng.random() < 0.5:
            engine = restored(model, pieces)
    got = joined([*results, engine.flush()])
    assert len(whole[1]) > 0
    assert_same(got, whole)
    assert got[2] == whole[2]


def test_results_do_not_depend_on_other_agents(model, fills, whole):
    own = pl.col("agent") == whole[1]["agent"][0]
    assert_same(run(Engine(model, Config()), [fills.filter(own)]), (whole[0].filter(own), whole[1].filter(own)))


def test_a_stride_adds_windows_but_no_alerts(model, fills, whole):
    windows, alerts, _ = run(Engine(model, Config(windows={"stride": 10})), [fills])
    assert_same((windows.filter(pl.int_range(pl.len()).over("agent") % 5 == 0), alerts), whole)


def test_training_sees_the_windows_that_the_engine_sees(model, market, whole):
    history = read_history([market / "orders.parquet"], Config())
    starts = history.window_starts(50)
    by_agent = np.argsort(np.array(history.agents)[history.agent_of(starts)], kind="stable")
    embeddings = model.behavior.encoder.embed(history.orders, starts[by_agent], 50)
    np.testing.assert_allclose(embeddings, whole[0]["embedding"].to_numpy(), atol=1e-4)


@pytest.mark.parametrize("price", [10.0, 0.0, -37.6])
def test_fifty_identical_orders_give_no_nan(model, fills, price):
    order = fills.filter("aggressor")[0].drop("order_id", "trade_id").with_columns(price=price, bid=price, ask=price)
    windows, _, _ = run(Engine(model, Config()), [pl.concat([order] * 50)])
    assert np.isfinite(windows["embedding"].to_numpy()).all()
    assert all(column.is_finite().all() for column in windows.select(pl.col(pl.Float32, pl.Float64)))
    assert len(windows) == 1


def test_the_engine_refuses_times_that_are_not_nanoseconds(model, fills):
    with pytest.raises(TypeError, match="needs time as Int64"):
        Engine(model, Config()).process(fills.with_columns((pl.col("time") // 1000).cast(pl.Datetime("us"))))


def test_a_resend_changes_no_result_and_every_row_of_it_is_accounted_for(model, fills, whole):
    engine, cut = Engine(model, Config()), border(fills)
    outputs = [*map(engine.process, (fills[:cut], fills[cut - 5000 : cut], fills[cut:])), engine.flush()]
    assert_same(got := joined(outputs), whole)
    assert got[2]["duplicates"] + got[2]["too_old"] == 5000
    assert outputs[1].rejected["reason"].to_list() == ["too_old"] * got[2]["too_old"] != []


def test_a_model_of_shorter_windows_finishes_every_agents(model, fills):
    earlier, cut = Engine(model, Config()), border(fills)
    run(earlier, [fills[:cut]])
    shorter = dataclasses.replace(model, windows=model.windows.model_copy(update={"length": 20}))
    windows, _, _ = run(Engine(shorter, Config(), warm=restored(shorter, earlier.snapshot())), [fills[cut:]])
    assert set(windows["agent"]) == set(fills["agent"])


def test_only_quiet_agents_are_flushed(model, fills):
    order, engine = fills.filter("aggressor")[0].drop("order_id", "trade_id"), Engine(model, Config())
    engine.process(pl.concat([order.with_columns(agent=pl.lit("quiet"))] * 50))
    mark = engine.mark()
    engine.process(pl.concat([order.with_columns(agent=pl.lit("busy"))] * 50))
    assert engine.flush(quiet_since=mark).windows["agent"].to_list() == ["quiet"]
    assert engine.flush().windows["agent"].to_list() == ["busy"]


def border(fills):
    """A row near the middle at which a new instant begins."""
    return fills["time"].search_sorted(fills["time"][len(fills) // 2], side="left")


@pytest.mark.parametrize("overlap", [0, 5000])
@pytest.mark.parametrize("ids", [True, False])
def test_a_warm_start_carries_on_as_one_stream(model, fills, whole, overlap, ids):
    fills, cut, earlier = fills if ids else fills.drop("trade_id"), border(fills), Engine(model, Config())
    before = [earlier.process(fills[:cut]), earlier.flush()]
    later = Engine(model, Config(), warm=restored(model, earlier.snapshot()))
    after = [*map(later.process, in_batches(fills[cut - overlap :], np.random.default_rng(0), 5)), later.flush()]
    got = joined(before + after)
    assert_same(got, whole)
    assert got[2]["already_replayed"] == overlap


def test_an_absurd_last_time_in_a_warm_start_does_not_silence_the_agent(model, fills):
    own = fills.filter(pl.col("agent") == fills["agent"][0], "aggressor")
    earlier = Engine(model, Config())
    run(earlier, [own[:100], own[100].with_columns(pl.col("time") + 9000 * DAY)])
    _, _, counts = run(Engine(model, Config(), warm=earlier), [own.filter(pl.col("time") > own["time"][100])])
    assert counts["already_replayed"] == 0
    assert counts["windows"] > 10


def test_a_new_model_keeps_partial_windows_and_takes_its_history_from_a_warm_start(model, fills, whole):
    cut = border(fills)
    old, replayed = Engine(dataclasses.replace(model, time_zone="Etc/UTC"), Config()), Engine(model, Config())
    old.process(fills[:cut])
    before = replayed.process(fills[:cut])
    pieces = old.changes()
    cold = restored(model, pieces)
    assert cold.coverage()["watched"] == 0 < replayed.coverage()["watched"]
    times = "agent", "start_time", "end_time"
    assert_frame_equal(joined([before, cold.process(fills[cut:]), cold.flush()])[0][times], whole[0][times])
    warm = restored(model, pieces, warm=replayed)
    assert_same(joined([before, warm.process(fills[cut:]), warm.flush()]), whole)


def test_only_agents_idle_past_the_limit_are_dropped(model, fills):
    def at(agent, *days):
        rows = [fills[0].with_columns(pl.col("time") + day * DAY, agent=pl.lit(agent)) for day in days]
        return pl.concat(rows)

    engine = Engine(model, Config())
    run(engine, [at("gone", 0, 1), at("resting", 200, 201), at("a", 500, 501), at("b", 500, 501)])
    run(engine, [at("future", 500, 9000), at("past", 500, -9000), at("c", 500, 501), at("d", 500, 501)])
    engine.drop_idle()
    assert set(restored(model, engine.snapshot()).agents()["agent"]) == {"resting", "future", "past", *"abcd"}
