import json
import shutil
import signal
import subprocess
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor import load
from monitor.errors import MonitorError
from monitor.formats import opening
from tests.support import COMMAND, monitor

BROKEN = [
    "not json",
    '{"time": "2025-01-06T09:00:00Z", "agent": "A00", "side": "buy", "price": 1}',
    '{"time": "2025-01-06T09:00:00Z", "agent": "A00", "side": "buy", "price": NaN, "quantity": 1}',
    '{"time": "2025-01-06T09:00:00Z", "agent": "A00", "side": "buy", "price": 1, "quantity": 0}',
    '{"time": "2025-01-06T09:00:00Z", "agent": "A00", "side": "hold", "price": 1, "quantity": 1}',
]


@pytest.fixture(scope="module")
def fills(market):
    return pl.read_parquet(market / "orders.parquet")


@pytest.fixture
def run(model_folder, tmp_path):
    def replay_into(name, fills, **options):
        if isinstance(fills, pl.DataFrame):
            fills.write_parquet(tmp_path / "fills.parquet")
            fills = tmp_path / "fills.parquet"
        return load(model_folder).replay_to(tmp_path / name, fills, report=False, **options).summary

    return replay_into


def windows(*folders):
    tables = [pl.read_parquet(folder / "windows.parquet") for folder in folders]
    return pl.concat(tables).sort("agent", maintain_order=True).drop("neuron")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_replay_accounts_for_every_row(replayed, market):
    summary, truth = (json.loads(path.read_text()) for path in (replayed / "summary.json", market / "truth.json"))
    assert (summary["rows"], summary["orders"]) == (truth["fills"], truth["orders"])
    assert summary["rows"] == sum(summary[name] for name in ("used", "passive", "duplicates", "skipped", "rejected"))
    agents = pl.read_parquet(replayed / "agents.parquet")
    assert summary["windows"] == len(windows(replayed)) == (agents["orders"] // 50).sum()
    assert summary["alerts"] == len(lines(replayed / "alerts.jsonl")) > 0
    assert summary["inputs"]["books"]["used"] == len(pl.read_parquet(replayed / "books.parquet")) == truth["books"]
    assert (replayed / "report.html").is_file()


def test_csv_gives_the_same_windows_as_parquet(run, fills, replayed, tmp_path):
    fills.write_csv(tmp_path / "fills.csv")
    run("out", tmp_path / "fills.csv")
    assert_frame_equal(windows(tmp_path / "out"), windows(replayed), abs_tol=1e-4)


def test_a_row_out_of_place_at_the_very_end_changes_nothing(run, fills, replayed, tmp_path, monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 5000)
    first = fills["time"] == fills["time"][0]
    pl.concat([fills.filter(~first), fills.filter(first)]).write_ndjson(path := tmp_path / "fills.jsonl")
    path.write_text("broken\n" + path.read_text())
    summary = run("out", path)
    assert (summary["rows"], summary["rejected"]) == (len(fills) + 1, 1)
    assert len(lines(tmp_path / "out" / "rejected.jsonl")) == 1
    assert_frame_equal(windows(tmp_path / "out"), windows(replayed), abs_tol=1e-4)
    assert not list((tmp_path / "out").glob(".*"))


def test_broken_rows_are_set_aside_and_touch_no_agent(run, fills, replayed, tmp_path):
    rows = fills.write_ndjson().splitlines()
    (tmp_path / "fills.jsonl").write_text("\n".join(rows[:100] + BROKEN + rows[100:]))
    assert run("out", tmp_path / "fills.jsonl")["rejected"] == len(BROKEN)
    rejected = sorted(lines(tmp_path / "out" / "rejected.jsonl"), key=lambda row: row["where"])
    assert [row["input"] for row in rejected] == BROKEN
    assert all(str(line) in row["where"] and row["why"] for line, row in enumerate(rejected, 101))
    assert_frame_equal(windows(tmp_path / "out"), windows(replayed), abs_tol=1e-4)


def test_mostly_rejected_input_stops_with_the_cause_and_keeps_earlier_results(run, fills, replayed, tmp_path):
    before = sorted(shutil.copytree(replayed, tmp_path / "out").iterdir())
    side = pl.when(pl.int_range(pl.len()) % 3 == 0).then("side").otherwise(pl.lit("hold"))
    with pytest.raises(MonitorError, match=r"were rejected.*hold"):
        run("out", fills.with_columns(side=side))
    assert sorted((tmp_path / "out").iterdir()) == before
    assert_frame_equal(windows(tmp_path / "out"), windows(replayed))


@pytest.mark.parametrize("without", [pl.exclude("bid_size"), [pl.exclude("bid_size"), pl.lit(None).alias("bid_size")]])
def test_input_that_lacks_a_column_of_the_model_stops(run, fills, without):
    with pytest.raises(MonitorError, match="trained with bid_size, which this input lacks"):
        run("out", fills.select(without))


def test_an_odd_empty_cell_is_a_missing_value(run, fills, replayed, tmp_path):
    run("out", fills.with_columns(pl.when(pl.int_range(pl.len()) % 97 > 0).then(pl.col("bid", "order_quantity"))))
    got = windows(tmp_path / "out")
    assert got["embedding"].arr.sum().is_finite().all()
    assert (got["cluster"] == windows(replayed)["cluster"]).mean() > 0.95


def test_nightly_replays_with_a_warm_start_equal_one_replay(run, fills, replayed, tmp_path):
    nights = []
    for number, day in enumerate(fills["time"].dt.date().unique().sort()):
        # Each night's export repeats the days before it.
        run(str(number), fills.filter(pl.col("time").dt.date() <= day), warm_start=nights[-1] if nights else None)
        nights.append(tmp_path / str(number))
    assert_frame_equal(windows(*nights), windows(replayed), abs_tol=1e-4)
    ids = [alert["id"] for night in nights for alert in lines(night / "alerts.jsonl")]
    assert ids == [alert["id"] for alert in lines(replayed / "alerts.jsonl")]


def test_a_folder_of_other_files_is_not_overwritten(run, fills, market, tmp_path):
    shutil.copytree(market, tmp_path / "data")
    with pytest.raises(MonitorError, match=r"books.parquet would be replaced"):
        run("data", fills)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_replay_and_leaves_nothing_behind(market, model_folder, tmp_path, stop):
    arguments = "replay", market / "orders.parquet", "--model", model_folder, "--out", tmp_path
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert list(tmp_path.iterdir()) == []


def test_errors_are_one_line(market, model_folder, tmp_path):
    for orders, model, cause in (("absent.csv", model_folder, "absent.csv"), (market, "absent", "no model here")):
        done = monitor("replay", orders, "--model", model, "--out", tmp_path, check=False)
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
        assert cause in done.stderr


def test_only_agents_that_traded_in_the_period_count_as_covered(market, model_folder, tmp_path):
    fills, model = pl.read_parquet(market / "orders.parquet").head(20_000), load(model_folder)
    earlier = pl.col("time") < fills["time"][15_000]
    assert sum(model.replay_to(tmp_path, fills.filter(earlier), report=False).summary["agents"].values()) == 12
    later = model.replay(fills.filter(~earlier, agent="A00"), warm_start=tmp_path)
    assert (later.summary["agents"], len(later.agents)) == ({"watched": 1, "warming_up": 0, "too_quiet": 0}, 12)
