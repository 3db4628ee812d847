"""`monitor replay` of ten million orders, against the plain loop on the same orders."""

from benchmarks import formats, inputs
from benchmarks.measure import cached, median, monitor, peer, table
from benchmarks.stream import PEER_BATCH, create_topic


def replay(path, out, *arguments, **settings):
    return monitor("replay", cached(path), "--model", inputs.model(), "--out", out, *arguments, **settings)


def plain_loop():
    with inputs.kafka("huge") as servers:
        create_topic(servers, "peer-results")
        return peer("plain_loop", servers, "huge", inputs.count("huge", "fills"), 1)


def rows(folder):
    orders, parquet, out = inputs.count("huge"), inputs.fills("huge"), folder / "out"
    plain, on_file = plain_loop(), peer("file_loop", cached(parquet), folder / "results.jsonl", 1)

    def row(name, usage):
        ratios = (f"{other.cpu / usage.cpu:.1f}" for other in (plain, on_file))
        return name, f"{orders / usage.cpu:,.0f}", *ratios, f"{usage.cpu / usage.wall:.1f}", f"{usage.megabytes:,.0f}"

    def ours(name, path, *arguments):
        return row(f"`monitor replay`, {name}", median(lambda: replay(path, out, *arguments)))

    yield row("Plain loop", plain)
    yield row("File loop", on_file)
    yield row("File loop, batched inference", peer("file_loop", parquet, folder / "results.jsonl", PEER_BATCH))
    yield ours("Parquet", parquet, "--no-report")
    yield ours("Parquet, with its report", parquet)
    for name in ("CSV", "JSON Lines", "CSV, first row last"):
        yield ours(name, formats.written(name, "huge", folder), "--no-report")


def main():
    with inputs.scratch() as folder:
        header = "", "orders a CPU-second", "x plain loop", "x file loop", "cores", "peak MB"
        table(f"Files: {inputs.count('huge'):,} orders, start-up included", header, rows(folder))
