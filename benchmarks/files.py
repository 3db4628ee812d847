"""`monitor replay` of ten million orders, against a vectorised script on the same file."""

from benchmarks import formats, inputs
from benchmarks.measure import cached, monitor, peer, table


def replay(path, out, *arguments, **settings):
    return monitor("replay", cached(path), "--model", inputs.model(), "--out", out, *arguments, **settings)


def rows(folder, market, others):
    orders, parquet, out = inputs.count(market), inputs.fills(market), folder / "out"
    script = peer("script", cached(parquet), folder / "windows.parquet")

    def row(title, usage):
        rates = f"{orders / usage.cpu:,.0f}", f"{script.cpu / usage.cpu:.2f}"
        return title, *rates, f"{usage.wall:.1f}", f"{usage.cpu / usage.wall:.2f}", f"{usage.megabytes:,.0f}"

    yield row("A polars and NumPy script, Parquet", script)
    yield row("`monitor replay`, Parquet", replay(parquet, out, "--no-report"))
    yield row("`monitor replay`, Parquet, with its report", replay(parquet, out))
    for title in others:
        yield row(f"`monitor replay`, {title}", replay(formats.written(title, market, folder), out, "--no-report"))


def main(market="huge", others=("CSV", "JSON Lines")):
    monitor("compile")
    with inputs.scratch() as folder:
        header = "With start-up", "orders a CPU-second", "x the script", "clock, s", "cores busy", "peak MB"
        table(f"Files: {inputs.count(market):,} simulated orders", header, rows(folder, market, others))
