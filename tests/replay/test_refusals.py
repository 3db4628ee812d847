"""Input that cannot follow a history, such as late files and corrections, and the command that rebuilds it."""

import shlex
from pathlib import Path

import polars as pl
import pytest

import monitor
from tests.released.test_format_1 import MODEL
from tests.replay.support import DAY, assert_same, both_ways
from tests.support import monitor as command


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


def test_a_rebuild_keeps_the_bound_of_the_first_run(job, days):
    job.run(job.file("backfill", pl.concat(days[:2])), since=(day := days[1]["time"][0].date()))
    job.run(job.file("next", days[3]))
    assert job.refused(job.file("late", days[2])).arguments[-4:-2] == ["--since", f"{day}T00:00:00+00:00"]


def test_a_history_of_books_alone_refuses_late_ones(job, market):
    first, second, *_ = pl.read_parquet(market / "books.parquet").with_columns(day=DAY).partition_by("day")
    job.run(books=job.file("second", second))
    assert job.refused(books=job.file("first", first)).arguments.count("--books") == 2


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
