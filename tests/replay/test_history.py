"""A history that grows by a day, with --append and with --warm-start: retries, late files and corrections."""

import hashlib
import json
import shlex
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.replay import commit
from monitor.replay.rebuild import RebuildError
from monitor.settings.config import Config
from monitor.web.digest import Digest
from monitor.web.reports import read_replay
from tests.released.test_format_1 import MODEL, STORED
from tests.support import monitor as command

DAY = pl.col("time").dt.date()
TOP_OF_BOOK = "bid", "ask", "bid_size", "ask_size"
both_ways = pytest.mark.parametrize("way", ["append", "warm_start"])


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(model_folder)


@pytest.fixture(scope="module")
def days(market):
    return pl.read_parquet(market / "orders.parquet").with_columns(day=DAY).partition_by("day", include_key=False)


@pytest.fixture
def job(model, tmp_path):
    return Nightly(model, tmp_path)


class Nightly:
    def __init__(self, model, folder):
        self.model, self.folder, self.out = model, folder, folder / "history"

    def file(self, name, fills):
        fills.write_parquet(path := self.folder / f"{name}.parquet")
        return path

    def run(self, *files, way="append", report=False, **options):
        options |= {"append": True} if way == "append" else {"warm_start": self.out if self.out.exists() else None}
        return self.model.replay_to(self.out, list(files), report=report, **options)

    def nights(self, days, **options):
        for number, day in enumerate(days):
            self.run(self.file(f"day{number}", day), **options)

    def contents(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}

    def refused(self, *files, **options):
        before = self.contents()
        with pytest.raises(RebuildError) as refusal:
            self.run(*files, **options)
        assert self.contents() == before
        return refusal.value


def assert_same(folder, expected):
    got = monitor.load_results(folder)
    assert len(expected.windows)
    assert_frame_equal(got.windows, expected.windows, abs_tol=1e-4, rel_tol=1e-3)
    assert_frame_equal(got.alerts, expected.alerts, abs_tol=2e-3)
    assert_frame_equal(got.agents.sort("agent"), expected.agents.sort("agent"))
    return got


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


def rebuilt(job, refusal, model_folder):
    command("replay", *refusal.arguments, "--model", model_folder)
    return job.out


@both_ways
def test_a_late_day_is_refused_with_the_command_that_rebuilds(job, days, way, model_folder):
    job.nights([days[0], days[2]], way=way)
    flags = ["--append"] if way == "append" else ["--warm-start", job.out]
    said = command(
        "replay", job.file("late day", days[1]), "--model", model_folder, "--out", job.out, *flags, check=False
    )
    assert said.returncode == 1 and f"{len(days[1]):,} of its fills are not in" in said.stderr
    program, *arguments = shlex.split(said.stderr.partition("run: ")[2])
    assert program == "monitor"
    command(*arguments)
    job.run(job.file("next", days[3]))
    assert_same(job.out, job.model.replay(days[:4]))


@both_ways
def test_other_instruments_of_the_same_days_are_refused(job, days, way, model_folder):
    first = pl.col("instrument") == "SIM1"
    job.nights([day.filter(first) for day in days[:2]], way=way)
    refusal = job.refused(job.file("others", pl.concat(days[:2]).filter(~first)), way=way)
    assert monitor.load_results(rebuilt(job, refusal, model_folder)).summary["rows"] == len(days[0]) + len(days[1])


CORRECTIONS = {
    "a price": lambda day: day.with_columns(pl.col("price") + (pl.int_range(pl.len()) == 500)),
    "a row added": lambda day: pl.concat(
        [day[:500], day[500].with_columns(trade_id=pl.lit("x"), price=1.0), day[500:]]
    ),
    "a quote": lambda day: day.with_columns(pl.col("bid") - (pl.int_range(pl.len()) == 500)),
    "a row removed": lambda day: pl.concat([day[:500], day[501:]]),
}


@both_ways
@pytest.mark.parametrize("name", ["day1", "day1-corrected"])
@pytest.mark.parametrize("correction", CORRECTIONS)
def test_a_corrected_day_is_refused_and_the_rebuild_leaves_the_old_one_out(job, days, way, name, correction):
    job.nights(days[:3], way=way)
    refusal = job.refused(job.file(name, CORRECTIONS[correction](days[1])), way=way)
    assert ([Path(path).stem for path in refusal.arguments[:-2]], refusal.lost) == (["day0", name, "day2"], [])
    assert not refusal.overlapped
    job.model.replay_to(job.out, refusal.arguments[:-2], report=False)
    assert_same(job.out, job.model.replay([days[0], CORRECTIONS[correction](days[1]), days[2]]))


def test_a_correction_of_part_of_a_file_says_that_both_versions_would_be_read(job, days):
    job.nights(days[:2])
    refusal = job.refused(job.file("part", CORRECTIONS["a price"](days[1])[:1000]))
    assert refusal.overlapped == [str(job.folder / "day1.parquet")] and "both versions" in str(refusal)


def test_part_of_a_day_that_comes_again_is_nothing_new_wherever_it_is_cut(job, days):
    job.nights(days[:1])
    assert not any(job.run(days[0][start : start + 5000]).changed for start in range(6))


def test_a_rebuild_keeps_the_bound_of_the_first_run(job, days):
    job.run(job.file("backfill", pl.concat(days[:2])), since=(day := days[1]["time"][0].date()))
    job.run(job.file("next", days[3]))
    assert job.refused(job.file("late", days[2])).arguments[-4:-2] == ["--since", f"{day}T00:00:00+00:00"]


def test_a_cumulative_export_gives_its_bad_rows_once(job, days):
    days = [day.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("side")) for day in days[:2]]
    job.nights([days[0], pl.concat(days)])
    results = monitor.load_results(job.out)
    assert len(results.rejected) == results.summary["rejected"] == 6


def test_a_history_of_books_alone_refuses_late_ones(job, market):
    first, second, *_ = pl.read_parquet(market / "books.parquet").with_columns(day=DAY).partition_by("day")
    job.run(books=job.file("second", second))
    assert job.refused(books=job.file("first", first)).arguments.count("--books") == 2


def test_a_forgotten_append_does_not_replace_a_history(job, days):
    job.nights(days[:2])
    before = job.contents()
    with pytest.raises(monitor.MonitorError, match="add --append"):
        job.model.replay_to(job.out, days[2])
    assert job.contents() == before


def test_a_history_may_lie_in_the_folder_of_its_input(job, days):
    for number in range(2):
        job.file(f"day{number}", days[number])
        assert job.run(job.folder).run["rows"] == len(days[number])


def test_a_day_that_has_lost_its_last_row_is_a_correction(job, days):
    job.nights(days[:2])
    assert "without 2 of its fills" in str(job.refused(job.file("day1", days[1][:-2])))


def test_a_rebuild_names_the_files_that_are_gone(job, days):
    for day in days[0], days[2]:
        job.run(job.file("today", day))
    assert job.refused(job.file("late", days[1])).lost[0].startswith(f"{job.folder}/today.parquet (2025-01-06")


def test_late_books_are_refused(job, days, market):
    job.nights(days[:1])
    assert "of its books are not in" in str(job.refused(job.file("next", days[1]), books=market / "books.parquet"))


def test_another_model_or_other_windows_are_refused(job, days):
    job.nights(days[:1])
    assert "windows.stride" in str(job.refused(job.file("next", days[1]), config={"windows.stride": 10}))
    job.model = monitor.load(MODEL)
    assert f"this run has {job.model.id}" in str(job.refused(job.folder / "next.parquet"))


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


class CutOffError(BaseException):
    pass


@pytest.mark.parametrize("way", ["append", "replace"])
def test_being_cut_off_at_any_step_of_the_swap_leaves_the_old_results_or_the_new(job, days, way, monkeypatch):
    job.model.replay_to(first := job.folder / "first", days[:5], report=False)
    old, new = job.model.replay(days[:5]), job.model.replay(days if way == "append" else days[5:])
    originals, outcomes = {name: getattr(Path, name) for name in ("rename", "replace", "unlink")}, []

    def dying(name, left):
        def step(path, *arguments, **options):
            left[0] -= ".draft" not in str(path.parent)
            if left[0] < 0:  # From here on nothing works, as after kill -9.
                raise CutOffError
            return originals[name](path, *arguments, **options)

        return step

    while "finished" not in outcomes:
        shutil.rmtree(job.out, ignore_errors=True)
        shutil.copytree(first, job.out)
        with monkeypatch.context() as patch:
            left = [len(outcomes)]
            for name in originals:
                patch.setattr(Path, name, dying(name, left))
            patch.setattr(commit, "FileLock", lambda path, timeout: NoLock())
            try:
                job.model.replay_to(job.out, days[5], append=way == "append", report=False)
                outcomes.append("finished")
            except CutOffError:
                outcomes.append("cut off")
        assert_same(job.out, new if len(outcomes) > 1 else old)
    assert len(outcomes) > 8


class NoLock:
    """The system frees a dead process's lock."""

    def acquire(self): ...
    def release(self): ...


def test_a_second_job_on_the_same_folder_is_refused(job, days):
    job.nights(days[:1])
    with commit.locked(job.out), pytest.raises(monitor.MonitorError, match="another replay is writing"):
        job.run(days[1])
    assert job.run(days[1]).run["windows"]


def test_no_input_and_no_file_of_the_users_is_replaced(job, days, market):
    job.model.replay_to(job.out, days[0], report=False)
    books = Path(shutil.copy(market / "books.parquet", job.out))
    mine = [
        books,
        *(job.out / name for name in ("model/notes.txt", "state/notes.txt", "model/weights-0123456789ab.safetensors")),
    ]
    for path in mine[1:]:
        path.write_text("mine")
    before = [path.read_bytes() for path in mine]
    for given in books, market / "books.parquet":
        with pytest.raises(monitor.MonitorError, match=r"books\.parquet would be replaced"):
            job.model.replay_to(job.out, days[1], books=given)
    with pytest.raises(monitor.MonitorError, match="is an input"):
        job.model.replay_to(job.out, [days[1], job.out / "windows.parquet"])
    monitor.load(MODEL).replay_to(job.out, days[1])
    assert [path.read_bytes() for path in mine] == before
    assert len(list(job.out.glob("model/*.safetensors"))) == 2


@pytest.mark.parametrize("name", ["report.html", "books.parquet"])
def test_a_file_that_the_user_saved_over_a_result_is_not_replaced(job, days, market, name):
    job.model.replay_to(job.out, days[0], books=market / "books.parquet")
    shutil.copy(market / "books.parquet", job.out / name)
    with pytest.raises(monitor.MonitorError, match=f"{name} would be replaced"):
        job.model.replay_to(job.out, days[1], books=market / "books.parquet")
