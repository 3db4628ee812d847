"""What `input.fills.derive` adds to reading: a side and a quantity from a signed one, and a scaled price."""

import polars as pl

from benchmarks import inputs
from benchmarks.measure import table, timed
from monitor.formats import Decoder, read_files
from monitor.settings.config import Config

DERIVE = {"side": "CASE WHEN size < 0 THEN 'sell' ELSE 'buy' END", "quantity": "ABS(size)", "price": "cents / 100"}
THEIRS = {"size": pl.when(side="buy").then("quantity").otherwise(-pl.col("quantity")), "cents": pl.col("price") * 100}
BATCHES = 50


def in_file(write):
    def seconds(fills, config):
        with inputs.scratch() as folder:
            write(fills, folder / "fills")
            return timed(lambda: sum(len(batch.events) for batch in read_files([folder / "fills"], "fills", config)))

    return seconds


def in_messages(fills, config):
    decoder, lines = Decoder("fills", config), fills.write_ndjson().encode().splitlines()
    size = len(lines) // BATCHES
    return timed(lambda: [decoder.decode(lines[at : at + size], str) for at in range(0, len(lines), size)])


def cell(seconds, fills):
    theirs = fills.with_columns(**THEIRS).drop(DERIVE)
    ways = (fills, Config()), (theirs, Config(input={"fills": {"derive": DERIVE}}))
    for rows, config in ways:
        seconds(rows.head(1000), config)  # Loads the compiled loops.
    return "; ".join(f"{1e6 * seconds(*way) / len(fills):.2f}" for way in ways)


def rows():
    markets = [pl.read_parquet(inputs.fills(name)) for name in ("usual", "large")]
    for name, write in ("Parquet", pl.DataFrame.write_parquet), ("CSV", pl.DataFrame.write_csv):
        yield f"{name}, 0.4 and 4 million rows", *(cell(in_file(write), fills) for fills in markets)
    yield "JSON messages, 500 and 5,000 a batch", *(cell(in_messages, markets[0][: n * BATCHES]) for n in (500, 5000))


def main():
    table("CPU µs a row: as they are; with three expressions", ["", "small", "ten times that"], rows())
