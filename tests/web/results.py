"""Made-up results, shaped like the engine's."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.analysis.linking import LOOK_ALIKES
from monitor.events import DAY, SECOND, as_datetime
from monitor.notices.schema import NOTICES

OPEN = datetime(2025, 3, 3, 9, tzinfo=UTC)


def random_windows(count, agents=6, seed=0, dimensions=4):
    """In order of time, over three days of eight hours. The first agents are the busiest."""
    rng = np.random.default_rng(seed)
    ends = np.sort(
        int(OPEN.timestamp()) * SECOND + rng.integers(3, size=count) * DAY + rng.integers(DAY // 3, size=count)
    )
    return pl.DataFrame(
        {
            "agent": [f"a{number}" for number in (agents * rng.random(count) ** 2).astype(int)],
            "instrument": "X",
            "start_time": ends - rng.integers(600 * SECOND, size=count),
            "end_time": ends,
            "cluster": rng.integers(4, size=count),
            "embedding": rng.normal(size=(count, dimensions)).astype(np.float32),
            "frequency": rng.lognormal(size=count),
            "spread": pl.Series([None] * count, dtype=pl.Float64),
            "passive_fills": rng.integers(9, size=count),
            "neuron": rng.integers(3, size=count),
            "drift": (rng.random(count) / 0.995).astype(np.float32),
            "watched": rng.random(count) < 0.9,
            "unfamiliar": rng.random(count) < 0.1,
        }
    ).with_columns(as_datetime(pl.col("start_time", "end_time")))


def alert(agent, minutes=60, **fields):
    """Its onset is `minutes` after the first day's opening."""
    onset = OPEN + timedelta(minutes=minutes)
    onset, time = (f"{moment:%Y-%m-%dT%H:%M:%S}.000000000Z" for moment in (onset, onset + timedelta(minutes=20)))
    return {
        "id": f"{agent}-{minutes}",
        "kind": "change",
        "agent": agent,
        "time": time,
        "onset": onset,
        "severity": "medium",
        "summary": f"Lately, agent {agent} trades 6 times as often.",
        "score": 1.2,
        "cluster_before": "slow",
        "cluster_after": "fast",
        "cluster_number_before": 0,
        "cluster_number_after": 1,
        "indicators": [{"name": "frequency", "label": "frequency", "unit": "orders a minute", "before": 1, "after": 6}],
        "instruments": ["X"],
        "muted": False,
    } | fields


def alerts(*rows):
    return pl.DataFrame(list(rows), ALERTS)


def notice(agent, kind="liquidation", minutes=60, **fields):
    summary = f"At minute {minutes}, agent {agent} had a {kind}."
    made = alert(agent, minutes, id=f"{kind}-{agent}-{minutes}", kind=kind, summary=summary) | fields
    return {name: made.get(name) for name in NOTICES}


def notices(*rows):
    return pl.DataFrame(list(rows), NOTICES)


def links(*rows):
    """Of an agent, its look-alike and the strength; each agent's in order."""
    table = pl.DataFrame(list(rows), ["agent", "look_alike", "strength"], orient="row")
    rank, likely = pl.int_range(1, pl.len() + 1).over("agent"), pl.col("strength") >= 0.95
    table = table.with_columns(rank=rank, likely=likely, reasons=pl.lit(["its hours", "its instruments"]))
    return table.select(LOOK_ALIKES.names()).cast(LOOK_ALIKES)
