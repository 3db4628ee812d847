"""`monitor replay` of ten million orders, against the plain loop on the same file."""

from benchmarks import formats, inputs
from benchmarks.measure import monitor, peer, table
from benchmarks.stream import PEER_BATCH


def replay(path, out, *arguments, **settings):
    return monitor("replay", path, "--model", inputs.model(), "--out", out, *arguments, **settings)


def rows(folder):
    orders, parquet, out = inputs.count("huge"), inputs.fills("huge"), folder / "out"
    plain = peer("file_loop", parquet, folder / "results.jsonl", 1)

    def row(name, usage):
        figures = f"{orders / usage.cpu:,.0f}", f"{plain.cpu / usage.cpu:.1f}", f"{usage.cpu / usage.wall:.1f}"
        return name, *figures, f"{usage.megabytes:,.0f}"

    yield row("Plain loop", plain)
    yield row("Plain loop, batched inference", peer("file_loop", parquet, folder / "results.jsonl", PEER_BATCH))
    replay(inputs.fills("tiny"), out)  # Compiles.
    yield row("`monitor replay`, Parquet", replay(parquet, out, "--no-report"))
    yield row("The same with its report", replay(parquet, out))
    for name in ("CSV", "JSON Lines"):
        yield row(f"`monitor replay`, {name}", replay(formats.written(name, "huge", folder), out, "--no-report"))


def main():
    with inputs.scratch() as folder:
        header = "", "orders a CPU-second", "x plain loop", "cores", "peak MB"
        table(f"Files: {inputs.count('huge'):,} orders, start-up included", header, rows(folder))
