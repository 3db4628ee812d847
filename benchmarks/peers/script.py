"""The job on a whole Parquet file at once, in polars and NumPy, on every core. Arguments: FILE OUT."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from benchmarks.peers.encoder import BATCH, COLUMNS, WINDOW, embed


def orders_of(path):
    """The orders in each agent's turn, less those after its last whole window."""
    fills = pl.scan_parquet(path).filter("aggressor").with_columns(pl.col("time").dt.epoch("ns"), side=_sign())
    fills = fills.select(*COLUMNS, pl.col("agent").cast(pl.Categorical), pl.col("order_id").hash()).collect()
    agents = fills["agent"].to_physical().to_numpy()
    turn = np.argsort(agents.astype(np.min_scalar_type(agents.max())), kind="stable")
    agents, times, ids = agents[turn], fills["time"].to_numpy()[turn], fills["order_id"].to_numpy()[turn]
    firsts = np.flatnonzero(np.append(True, (np.diff(agents) != 0) | (np.diff(times) != 0) | (np.diff(ids) != 0)))
    quantities = np.add.reduceat(fills["quantity"].to_numpy()[turn], firsts)
    counts = np.bincount(agents[firsts])
    whole = np.arange(len(firsts)) < np.repeat(counts.cumsum() - counts % WINDOW, counts)
    return fills.drop("quantity", "order_id")[turn[firsts[whole]]].with_columns(quantity=quantities[whole])


def _sign():
    return (pl.col("side") == "buy").cast(pl.Int8) * 2 - 1


def main(path, out):
    orders = orders_of(path)
    columns = [orders[name].fill_null(0).to_numpy().reshape(-1, WINDOW) for name in COLUMNS]

    def some(first):
        return embed(np.stack([column[first : first + BATCH] for column in columns]).transpose(1, 2, 0))

    with ThreadPoolExecutor(os.process_cpu_count()) as threads:
        parts = list(threads.map(some, range(0, len(columns[0]), BATCH)))
    embeddings, clusters = map(np.concatenate, zip(*parts, strict=True))
    drift = np.linalg.norm(np.diff(embeddings, axis=0, prepend=embeddings[:1]), axis=1)
    windows = orders.select("agent", end_time="time").gather_every(WINDOW, WINDOW - 1)
    drift = pl.when(pl.col("agent").is_first_distinct()).then(0).otherwise(drift)
    windows.with_columns(cluster=clusters, drift=drift, embedding=embeddings).write_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
