"""A year of `monitor replay --append`, with its report and cases: the last day against the first."""

import shutil

import polars as pl

import monitor as api
from benchmarks import inputs
from benchmarks.measure import median, monitor, table
from offline.simulator import simulate

DAYS, MARKET = 260, inputs.FOLDER / "year"  # trading days


def prepare(folder, model):
    """A file for each day, and the history of all but the last. Appending them in one process only spares start-ups."""
    if not (MARKET / "truth.json").exists():
        simulate(MARKET, seed=8, days=DAYS)
    fills = pl.read_parquet(MARKET / "orders.parquet").with_columns(day=pl.col("time").dt.date())
    days, model = [folder / f"day{number}.parquet" for number in range(DAYS)], api.load(model)
    for path, day in zip(days, fills.partition_by("day", include_key=False), strict=True):
        day.write_parquet(path)
    for path in days[:-1]:
        model.replay_to(folder / "history", path, append=True, report=path == days[-2])
    return days


def rows(folder):
    days, out = inputs.apart(prepare, folder, inputs.model()), folder / "out"

    def append(day, history):
        shutil.rmtree(out, ignore_errors=True)
        if history:
            shutil.copytree(history, out)
        return monitor("replay", day, "--model", inputs.model(), "--out", out, "--append")

    first, last = median(lambda: append(days[0], None)), median(lambda: append(days[-1], folder / "history"))
    for name, usage in ("The first", first), ("The last", last):
        yield name, f"{usage.cpu:.1f}", f"{usage.wall:.1f}", f"{usage.megabytes:,.0f}", f"{usage.cpu / first.cpu:.2f}"


def main():
    with inputs.scratch() as folder:
        header = "Day", "CPU-seconds", "by the clock", "peak MB", "x the first"
        table(f"{DAYS} days of the usual market, appended", header, rows(folder))
