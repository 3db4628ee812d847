"""A history that grows by a day, with --append and with --warm-start."""

import hashlib
import json
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.reports import read_replay
from tests.released.test_format_1 import MODEL, STORED
from tests.replay.support import DAY, assert_same, both_ways
from tests.support import monitor as command

TOP_OF_BOOK = "bid", "ask", "bid_size", "ask_size"


def test_days_appended_in_order_equal_one_replay(job, days, market, replayed):
    books = pl.read_parquet(market / "books.parquet")
    for number, day in enumerate(days):
        own = job.file(f"books{number}", books.filter(day["time"][0].date() == DAY))
        job.run(job.file(f"day{number}", day), books=own, report=True)
    expected = monitor.load_results(replayed)
    got = assert_same(job.out, expected)
    assert got.summary == expected.summary and len(got.alerts)
    assert_frame_equal(got.books, expected.books)
    assert len(pl.read_parquet(job.out / "windows.parquet")) == len(expected.windows)
    for subject in got.alerts["agent"][0], got.alerts["id"][0]:
        assert (
            command("explain", subject, "--from", job.out).stdout
            == command("explain", subject, "--from", replayed).stdout
        )
    ours, theirs = (read_replay(folder, Config())[0] for folder in (job.out, replayed))
    assert (ours.alert_total, ours.windows.total) == (theirs.alert_total, theirs.windows.total)
    for table in (lambda d: d.windows.agents, lambda d: d.windows.mix, lambda d: d.books.hits):
        assert_frame_equal(table(ours), table(theirs), check_row_order=False, abs_tol=1e-4)


@pytest.mark.parametrize("ahead", [0, 30])
def test_a_days_first_fills_are_joined_to_the_quotes_of_the_run_before(job, days, market, ahead):
    fills, quotes = days[0].drop(TOP_OF_BOOK), pl.read_parquet(market / "quotes.parquet")
    cut = fills["time"][len(fills) // 2]
    for first in True, False:
        own = quotes.filter((pl.col("time") < cut + timedelta(minutes=ahead)) == first, cut.date() == DAY)
        job.run(fills.filter((pl.col("time") < cut) == first), quotes=own)
    expected = job.model.replay(fills, quotes=quotes)
    assert assert_same(job.out, expected).summary["unquoted"] == expected.summary["unquoted"]


def test_a_day_reads_and_writes_none_of_the_earlier_days_results(job, days, monkeypatch):
    job.nights(days[:4], report=True)
    digested, add = [], Digest.add_windows
    monkeypatch.setattr(Digest, "add_windows", lambda self, rows: (digested.append(len(rows)), add(self, rows)))
    for path in job.out.glob("ledger/*"):
        path.write_text("unreadable")
    old = {path: path.stat().st_mtime_ns for path in job.out.glob("windows.parquet/*")}
    written = job.run(job.file("new", days[4]), report=True)
    assert sum(digested) == written.run["windows"] < written.summary["windows"] / 4
    assert len(old) == 4 and old == {path: path.stat().st_mtime_ns for path in old}


@both_ways
def test_a_day_given_twice_changes_nothing(job, days, way):
    job.nights(days, way=way)
    before, again = job.contents(), job.folder / "again.csv"
    days[-1].write_csv(again)
    for file in job.folder / f"day{len(days) - 1}.parquet", job.folder / "day0.parquet", again:
        assert not job.run(file, way=way).changed
    assert job.contents() == before


def test_exports_that_repeat_earlier_rows_and_globs_of_all_days_are_taken_once(job, days):
    job.run(job.file("day0", days[0]))
    job.run(job.file("export", pl.concat(days[:2])[2001:]))
    job.run(job.file("export", pl.concat(days[:3])))
    job.file("day3", days[3])
    assert job.run(job.folder / "day*.parquet").run["rows"] == len(days[3])
    assert_same(job.out, job.model.replay(days[:4]))


def test_part_of_a_day_that_comes_again_is_nothing_new_wherever_it_is_cut(job, days):
    job.nights(days[:1])
    assert not any(job.run(days[0][start : start + 5000]).changed for start in range(6))


def test_a_cumulative_export_gives_its_bad_rows_once(job, days):
    days = [day.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("side")) for day in days[:2]]
    job.nights([days[0], pl.concat(days)])
    results = monitor.load_results(job.out)
    assert len(results.rejected) == results.summary["rejected"] == 6


def test_a_history_may_lie_in_the_folder_of_its_input(job, days):
    for number in range(2):
        job.file(f"day{number}", days[number])
        assert job.run(job.folder).run["rows"] == len(days[number])


@pytest.mark.parametrize("way", ["append", "warm_start", "live"])
@pytest.mark.parametrize("strays", [2, 150])
def test_fills_dated_a_year_ahead_do_not_silence_their_agent(job, days, way, strays):
    own = pl.col("agent") == "A00"
    ahead = days[0].filter(own, "aggressor").unique("time").head(strays).with_columns(pl.col("time").dt.offset_by("1y"))
    job.run(job.file("first", pl.concat([days[0], ahead])), way=way)
    if way == "live":
        stream = job.model.stream(warm_start=job.out)
        summary = stream.update(pl.concat(days[:2])).summary
    else:
        summary = job.run(job.file("both", pl.concat(days[:2])), way=way).run
    assert summary["used"] + summary["passive"] == len(days[1])
    assert summary["skipped_by_rule"] == {"already_replayed": len(days[0])}


def test_since_and_until_bound_a_replay(job, days):
    everything, day = job.file("all", pl.concat(days)), days[1]["time"][0].date()
    run = job.run(everything, since=str(day), until=day).run
    assert run["skipped_by_rule"] == {"outside_period": sum(map(len, days)) - len(days[1])}
    noon = days[2]["time"][3000]
    job.run(everything, since=day, until=noon)
    assert_same(job.out, job.model.replay(pl.concat(days[1:3]).filter(pl.col("time") < noon)))
    tokyo = job.model.replay(everything, since=f"{day}T20:00", config={"time_zone": "Asia/Tokyo"})
    assert tokyo.summary["first_time"].startswith(f"{day}T11:00")
    for period, message in ({"since": "Monday"}, "write a day"), ({"since": day, "until": "2020-01-01"}, "before"):
        with pytest.raises(monitor.MonitorError, match=message):
            job.run(everything, **period)


def test_each_run_is_recorded_without_secrets(job, days):
    secrets = {"kafka.password": "hunter2", "input.registry": {"url": "https://a:hunter2@b"}, "alerts.budget": 2}
    job.nights(days[:2], config=secrets)
    text = (job.out / "runs.jsonl").read_text()
    _, run = map(json.loads, text.splitlines())
    (file,) = run["files"]
    assert (run["model"], run["version"], run["settings"]["alerts"]["budget"]) == (job.model.id, monitor.__version__, 2)
    assert (file["path"], file["new_rows"]) == (str(job.folder / "day1.parquet"), len(days[1]))
    assert file["sha256"] == hashlib.sha256(Path(file["path"]).read_bytes()).hexdigest()
    assert "hunter2" not in text


def test_explain_after_warm_starts_tells_the_whole_story(job, days, model):
    job.nights(days, way="warm_start")
    whole = job.folder / "whole"
    alerts = model.replay(days).alerts
    model.replay_to(whole, days, report=False)
    assert alerts["id"][0] not in monitor.load_results(job.out).alerts["id"]
    for subject in alerts["agent"][0], alerts["id"][0]:
        assert (
            command("explain", subject, "--from", job.out).stdout == command("explain", subject, "--from", whole).stdout
        )


def test_results_of_format_1_are_appended_to_whole(job):
    shutil.copytree(STORED / "replay", job.out)
    job.model, old = monitor.load(MODEL), monitor.load_results(job.out)
    later = pl.read_parquet(STORED / "later.parquet")
    assert job.refused(job.file("earlier", later.with_columns(pl.col("time") - timedelta(30)))).lost
    job.run(STORED / "later.parquet", report=True)
    got, new = monitor.load_results(job.out), job.model.replay(later, warm_start=STORED / "replay")
    assert_frame_equal(got.windows, pl.concat([old.windows, new.windows]).sort("end_time", "agent"))
    assert_frame_equal(got.alerts, pl.concat([old.alerts, new.alerts]))
    assert (got.summary["windows"], len(got.books)) == (len(got.windows), 50)
    in_the_first_replay = later.with_columns(pl.col("time").dt.offset_by("-5d"))
    assert job.run(in_the_first_replay).run["skipped_by_rule"] == {"already_replayed": len(later)}
