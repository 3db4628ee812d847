"""No result shows how many cores gave it."""

import dataclasses
import itertools
import pickle
import threading
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor import cores
from monitor.engine import Engine
from monitor.formats import opening, read_files
from monitor.notices.census import Census, Told, survey
from monitor.replay import results, run, stored
from monitor.settings.config import Config

CLOSE = {"abs_tol": 2e-3, "rel_tol": 1e-3}  # The last digits of a matrix product depend on its size.


@pytest.fixture(scope="module")
def fills(market):
    """With times in whole minutes, so that agents often finish windows together."""
    return pl.read_parquet(market / "orders.parquet").with_columns(pl.col("time").dt.truncate("1m"))


@pytest.fixture
def on_cores(monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 10_000)
    monkeypatch.setattr(run, "FILLS_A_CORE", 8000)
    monkeypatch.setattr(cores, "FEWEST_ROWS", 1000)
    return lambda count: monkeypatch.setattr(cores, "count", lambda: count)


def assert_same_folders(one, other):
    """Row for row as they were written: `load_results` would sort them."""
    with stored.opened(one) as ours, stored.opened(other) as theirs:
        assert ours.summary == theirs.summary and ours.tables.keys() == theirs.tables.keys()
        for name, table in ours.tables.items():
            assert_frame_equal(table, theirs.tables[name], **CLOSE)
        return {name: table.collect() for name, table in ours.tables.items()}


@pytest.mark.parametrize("config", [{}, {"windows": {"per_instrument": True, "stride": 10}}])
def test_a_history_is_the_same_whichever_machines_appended_to_it(model, fills, on_cores, tmp_path, config):
    broken = fills.with_columns(pl.when(pl.int_range(pl.len()) % 5000 > 0).then("side"))
    parts = broken.with_columns(part=pl.col("time").dt.date().rank("dense") // 3).partition_by("part")
    for name, counts in ("one", [1, 1, 1]), ("many", [5, 2, 3]):
        for part, count in zip(parts, counts, strict=True):
            on_cores(count)
            model.replay_to(tmp_path / name, part, append=True, report=False, config=config)
    tables = assert_same_folders(tmp_path / "one", tmp_path / "many")
    assert all(len(tables[name]) for name in ("windows", "alerts", "look_alikes", "rejected"))


def test_order_events_and_books_on_more_cores_than_agents(model, fills, market, on_cores, tmp_path):
    messages = fills.with_columns(order_event=pl.lit("new"), trade_id=None)
    events = pl.concat([messages, fills], how="diagonal_relaxed").sort("time", maintain_order=True).head(60_000)
    for count in 1, 16:
        on_cores(count)
        model.replay_to(tmp_path / str(count), events, books=market / "books.parquet", report=False)
    tables = assert_same_folders(tmp_path / "1", tmp_path / "16")
    assert len(tables["message_windows"]) and len(tables["activity"]) and tables["windows"]["neuron"].count()
    assert len(list(tmp_path.glob("16/state/*"))) > 4 * len(list(tmp_path.glob("1/state/*")))  # A piece an engine.


def test_a_live_worker_starts_alike_from_the_state_of_any_number_of_cores(model, fills, on_cores, tmp_path):
    """Who is idle is judged against all agents, and not against those that shared a core."""
    earlier = pl.col("time").dt.date().rank("dense") <= 4
    gone, when = pl.col("agent").is_in(["A00", "A01", "A02", "A03"]), pl.col("time")
    past = fills.filter(earlier).with_columns(pl.when(gone).then(when.dt.offset_by("-2y")).otherwise(when))
    config, outputs = Config(), []
    for count in 1, 7:
        on_cores(count)
        model.replay_to(out := tmp_path / str(count), past, report=False)
        warm = stored.load_warm_start(out, model, config)
        assert len(warm.agents()) == 8
        later = pl.concat(batch.events for batch in read_files([fills.filter(~earlier)], "fills", config))
        outputs.append(Engine(model, config, warm).process(later))
    assert len(outputs[0].alerts)
    for name in "windows", "alerts":
        assert_frame_equal(*(getattr(output, name) for output in outputs), **CLOSE)


def test_an_agent_that_changed_partitions_is_one_agent_in_a_survey(model, fills):
    def census(events):
        (engine := Engine(model, Config())).process(events)
        return engine.census()

    events = pl.concat(batch.events for batch in read_files([fills], "fills", Config()))
    moved = (pl.col("agent") == "A03") & (pl.int_range(pl.len()) > pl.len() // 3)
    joined = Census.joined([census(events.filter(moved)), census(events.filter(~moved))])
    assert_frame_equal(joined.presence, census(events).presence)
    assert joined.profiles.orders[3] == census(events.filter(moved)).profiles.orders[0]
    found = survey(joined, model.behavior.linking, Config(), Told())
    assert len(found.look_alikes.filter(pl.col("agent") != pl.col("look_alike"))) == 5 * 12
    assert found.notices.filter(agent="A03").is_empty()


def test_a_flush_compares_agents_only_when_that_is_read(model, fills, monkeypatch):
    surveys = []
    monkeypatch.setattr(results, "survey", lambda *given: (surveys.append(1), survey(*given))[1])
    stream = model.stream()
    stream.update(fills[:20_000])
    flushed = stream.flush()
    stream.update(fills[20_000:40_000])
    assert len(flushed.agents) == 12 and not surveys
    assert_frame_equal(flushed.look_alikes, model.replay(fills[:20_000]).look_alikes)
    assert pickle.loads(pickle.dumps(flushed)).summary == flushed.summary and len(surveys) == 2
    emptied = dataclasses.replace(flushed, alerts=flushed.alerts.clear())
    assert emptied.look_alikes is flushed.look_alikes and emptied.alerts.is_empty() and len(surveys) == 2


def test_work_on_all_cores_keeps_its_order_reads_little_ahead_and_leaves_no_thread():
    threads, numbers = threading.active_count(), itertools.count()
    squares = cores.mapped(lambda number: number**2, numbers)
    assert list(itertools.islice(squares, 50)) == [number**2 for number in range(50)]
    squares.close()
    assert next(numbers) <= 51 + cores.count() and threading.active_count() == threads


def test_what_is_read_ahead_is_given_up_once_nobody_waits_for_it():
    done, begun = [], threading.Event()

    def items():
        yield "first"
        for _ in cores.mapped(time.sleep, [0.01] * 1000):  # As when all input is sorted before any goes on.
            done.append(begun.set())
        yield "second"

    reading = cores.ahead(items())
    assert next(reading) == "first" and begun.wait(10)
    reading.close()
    assert len(done) < 500
