"""One agent's story, from the monitor's results."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from monitor.behavior.indicators import MEASURES


def windows_of(agent: str, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The agent's own among everybody's, in order, each with its `number`."""
    own = [windows.filter(agent=agent) for windows in batches if len(windows)]
    return pl.concat(own, how="vertical_relaxed").with_row_index("number") if own else pl.DataFrame()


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
