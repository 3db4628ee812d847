"""One agent's story, from the monitor's results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.alerts.facts import MEASURES
from monitor.arrays import Array


@dataclass(frozen=True)
class Profile:
    windows: pl.DataFrame  # the agent's own, in order
    look_alikes: pl.DataFrame


def gather_profile(agent: str, batches: Iterable[pl.DataFrame]) -> Profile:
    """Reads everybody's windows once, and keeps only this agent's and a sum of embeddings for each of the others."""
    own: list[pl.DataFrame] = []
    totals: list[pl.DataFrame] = []
    for windows in batches:
        if len(windows):
            own.append(windows.filter(pl.col("agent") == agent).drop("embedding"))
            sums = pl.DataFrame(windows["embedding"].to_numpy().astype(np.float64))
            totals.append(sums.with_columns(agent=windows["agent"], windows=1))
            if sum(map(len, totals[1:])) > len(totals[0]):
                totals = [pl.concat(totals).group_by("agent").sum().select(totals[0].columns)]
    if not sum(map(len, own)):
        return Profile(pl.DataFrame(), pl.DataFrame())
    total = pl.concat(totals).group_by("agent").sum().sort("agent")
    means = total.drop("agent", "windows").to_numpy() / total["windows"].to_numpy()[:, None]
    return Profile(pl.concat(own), look_alikes(agent, total.select("agent", "windows"), means))


def look_alikes(agent: str, agents: pl.DataFrame, means: Array, count: int = 5) -> pl.DataFrame:
    """The rows of `agents` whose mean embedding is nearest to this agent's, with `distance`: 1 is the median's."""
    others = (agents["agent"] != agent).to_numpy()
    distance = np.linalg.norm(means[others] - means[~others], axis=1)
    relative = distance / (np.median(distance) or 1) if len(distance) else distance
    return agents.filter(others).with_columns(distance=relative).sort("distance", maintain_order=True).head(count)


def usual_behaviour(windows: pl.DataFrame) -> Iterator[tuple[str, float, float, float, float]]:
    """For each measure that the data gives: its name, its quartiles, and its median over the last few windows."""
    for name in MEASURES:
        values = windows[name].drop_nulls().to_numpy()
        if values.any():
            low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
            yield name, low, middle, high, float(np.median(values[-5:]))


def regimes(windows: pl.DataFrame, alerts: pl.DataFrame) -> pl.DataFrame:
    """A row for each stretch between the onsets of the agent's alerts, with the kind of alert that it began with."""
    alerts = alerts.sort("onset")
    onsets = alerts["onset"].str.to_datetime(time_unit="ns", time_zone="UTC")
    numbered = windows.with_columns(regime=onsets.search_sorted(windows["start_time"], side="right"))
    main = pl.col("cluster").mode().min()
    table = numbered.group_by("regime").agg(
        pl.col("frequency", "trade_size", "buy_share").median(),
        start=pl.min("start_time"),
        end=pl.max("end_time"),
        windows=pl.len(),
        cluster=main,
        share=(pl.col("cluster") == main).mean(),
    )
    began = pl.Series([None, *alerts["kind"]], dtype=pl.String).gather(table["regime"])
    return table.with_columns(began_with=began).sort("regime")
