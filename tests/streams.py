"""Small streams of fills, and the plain loops that the compiled ones must agree with."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import polars as pl

from monitor.events import FILLS, OPTIONAL_FILL_COLUMNS, SECOND

START = 1_700_000_000 * SECOND
USUAL = {"agent": "a", "instrument": "X", "side": 1, "quantity": 1.0, "price": 10.0}


def fills_of(*rows):
    table = pl.DataFrame([USUAL | row for row in rows], infer_schema_length=None)
    return table.cast({name: dtype for name, dtype in (FILLS | OPTIONAL_FILL_COLUMNS).items() if name in table.columns})


def awkward_fills(seed, count=1500):
    """Shared instants, interleaved orders, passive and late fills, duplicates and missing ids."""
    rng, rows, time = np.random.default_rng(seed), [], START
    for _ in range(count):
        time += int(rng.choice([0, 0, 0, 0, 1, 3600 * SECOND]))
        if rows and rng.random() < 0.05:
            rows.append(rows[-rng.integers(1, min(len(rows), 30) + 1)])
            continue
        rows.append(
            {
                "time": time - int(rng.random() < 0.02) * SECOND,
                "agent": str(rng.integers(3)),
                "instrument": str(rng.choice(["X", "X", "Y"])),
                "side": int(rng.choice([1, 1, -1])),
                "quantity": float(rng.integers(1, 9)),
                "price": float(rng.integers(-3, 9)),
                "aggressor": bool(rng.random() < 0.8),
                "order_id": [None, "1", "1", "2"][rng.integers(4)],
                "trade_id": None if rng.random() < 0.1 else str(rng.integers(40)),
            }
        )
    return fills_of(*rows)


def in_batches(table, rng, cuts=30):
    edges = [0, *sorted(set(rng.integers(1, len(table), cuts).tolist())), len(table)]
    return [table[first:end] for first, end in pairwise(edges)]


def plain_orders(fills):
    """Each agent's orders, as lists of their fills."""
    orders, still_open, instant, seen = defaultdict(list), defaultdict(dict), {}, set()
    for fill in fills.iter_rows(named=True):
        agent = fill["agent"]
        trade = tuple(fill[name] for name in ("agent", "instrument", "side", "time", "trade_id", "quantity", "price"))
        if fill["trade_id"] and trade in seen:
            continue
        seen.add(trade)
        if instant.get(agent) != fill["time"]:
            instant[agent], still_open[agent] = fill["time"], {}
        if not fill["aggressor"]:
            continue
        key = fill["instrument"], fill["side"], fill["order_id"] or object()
        if key not in still_open[agent]:
            still_open[agent][key] = []
            orders[agent].append(still_open[agent][key])
        still_open[agent][key].append(fill)
    return orders
