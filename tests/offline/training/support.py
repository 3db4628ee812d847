"""Small markets whose agents differ in known ways."""

import numpy as np
import polars as pl

from monitor.events import DAY, SECOND, as_datetime
from monitor.settings.config import Config
from offline.history import read_history

START = 20_000 * DAY


def fills(agents=4, days=5, daily=300, seed=0, gap=10.0, alike=False):
    """Agents differ in pace, size and side, unless `alike`. `gap` is the mean in seconds."""
    rng, parts = np.random.default_rng(seed), []
    for agent in range(agents):
        style = 0 if alike else agent
        gaps = rng.exponential(gap * SECOND * (1 + style % 2 / 2), (days, daily)).astype(np.int64)
        count = days * daily
        columns = {
            "time": (START + DAY * np.arange(days)[:, None] + gaps.cumsum(1)).ravel(),
            "agent": f"agent {agent}",
            "instrument": rng.choice(["A", "B", "C"], count),
            "side": np.where(rng.random(count) < 0.3 + 0.15 * (style % 4), "buy", "sell"),
            "quantity": np.ceil(rng.lognormal(2 + style / 2, 1, count)),
            "price": 100 + rng.integers(-5, 5, count) / 100,
        }
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts).sort("time")


def history_of(table, folder, config=None):
    table.with_columns(as_datetime(pl.col("time"))).write_parquet(folder / "orders.parquet")
    return read_history([folder / "orders.parquet"], config or Config())


def training(**settings):
    return Config.model_validate({"training": {"steps": 100, **settings}})
