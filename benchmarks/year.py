"""A year of `monitor replay --append`, with its report and cases: the last day against the first."""

import shutil

import polars as pl

import monitor as api
from benchmarks import inputs
from benchmarks.measure import median, monitor, table

# A title, and how many days the history's first run reads, which for the wide market saves minutes.
MARKETS = {"year": ("30 agents' fills", 1), "year_wide": ("300 agents' fills and messages, in 30 instruments", 258)}


def prepare(folder, market):
    """The first and the last day, and the history before that. Appending in one process only spares start-ups."""
    fills = pl.read_parquet(inputs.fills(market)).with_columns(day=pl.col("time").dt.date())
    days, model = fills.partition_by("day", include_key=False), api.load(inputs.model())
    folder.mkdir()
    days[0].write_parquet(folder / "first.parquet")
    days.pop().write_parquet(folder / "last.parquet")
    runs = [pl.concat(days[: MARKETS[market][1]]), *days[MARKETS[market][1] :]]
    for number, run in enumerate(runs):
        run.write_parquet(path := folder / f"run{number}.parquet")
        model.replay_to(folder / "history", path, append=True, report=run is runs[-1])
        path.unlink()


def row(market, out):
    folder = inputs.kept(market, prepare, market)

    def append(day):
        shutil.rmtree(out, ignore_errors=True)
        if day == "last":
            shutil.copytree(folder / "history", out)
        return monitor("replay", folder / f"{day}.parquet", "--model", inputs.model(), "--out", out, "--append")

    first, last = median(lambda: append("first")), median(lambda: append("last"))
    return MARKETS[market][0], first.cell(), last.cell(), f"{last.cpu / first.cpu:.2f}"


def main():
    with inputs.scratch() as folder:
        rows = (row(market, folder / "out") for market in MARKETS)
        table("260 days appended: CPU-seconds and peak memory", ["", "the first", "the last", "ratio"], rows)
