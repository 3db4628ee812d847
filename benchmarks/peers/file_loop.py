"""The plain loop on a Parquet file. Arguments: FILE OUT BATCH."""

import json
import sys
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks.peers.plain_loop import results


def fills(path):
    for batch in pq.ParquetFile(path).iter_batches():
        yield from pl.DataFrame(batch).with_columns(pl.col("time").dt.epoch("ns")).iter_rows(named=True)


def main(path, out, batch):
    with Path(out).open("w") as file:
        file.writelines(json.dumps(result) + "\n" for result in results(fills(path), int(batch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
