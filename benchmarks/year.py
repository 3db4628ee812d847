"""A year of `monitor replay --append`, with its report and cases: the last day against the first."""

import shutil

import polars as pl

import monitor as api
from benchmarks import inputs
from benchmarks.measure import median, monitor, table

MARKETS = {"year": "30 agents' fills", "year_wide": "300 agents' fills and messages, in 30 instruments"}


def prepare(folder, market):
    """The first and the last day, and the history before that. Appending in one process only spares start-ups."""
    fills = pl.read_parquet(inputs.fills(market)).with_columns(day=pl.col("time").dt.date())
    days, model = fills.partition_by("day", include_key=False), api.load(inputs.model())
    folder.mkdir()
    days[0].write_parquet(folder / "first.parquet")
    days[-1].write_parquet(folder / "last.parquet")
    for number, day in enumerate(days[:-1]):
        day.write_parquet(path := folder / f"day{number}.parquet")
        model.replay_to(folder / "history", path, append=True, report=day is days[-2])
        path.unlink()


def row(market, out):
    folder = inputs.kept(market, prepare, market)

    def append(day):
        shutil.rmtree(out, ignore_errors=True)
        if day == "last":
            shutil.copytree(folder / "history", out)
        return monitor("replay", folder / f"{day}.parquet", "--model", inputs.model(), "--out", out, "--append")

    first, last = median(lambda: append("first")), median(lambda: append("last"))
    return MARKETS[market], first.cell(), last.cell(), f"{last.cpu / first.cpu:.2f}"


def main():
    with inputs.scratch() as folder:
        rows = (row(market, folder / "out") for market in MARKETS)
        table("260 days appended: CPU-seconds and peak memory", ["", "the first", "the last", "ratio"], rows)
