"""For the alerts at the top of the list, a thumbnail: the indicator that moved most, around the onset."""

import polars as pl

from monitor.web.page import rounded
from monitor.web.window_digest import KEY

ALERTS = 100
BEFORE, AFTER = 24, 16  # Windows.


def sparks(alerts: pl.DataFrame, traces: pl.DataFrame) -> pl.DataFrame:
    """id, before, after (lists of values), for the most severe alerts and the newest."""
    leading = pl.concat([alerts.head(ALERTS), alerts.top_k(ALERTS, by="time")]).unique("id")
    name = pl.col("indicators").list.first().struct.field("name")
    onset = pl.col("onset").str.to_datetime("%+", time_unit="ns")
    leading = leading.select("id", KEY, name, onset).filter(pl.col("name").is_in(traces.columns))
    agents = traces.join(leading, "key", "semi", maintain_order="left").partition_by("key", as_dict=True)
    rows = []
    for (key,), own in leading.join(traces, "key", "semi").group_by("key"):
        windows = agents[(key,)]
        for (alert, _, name, _), at in zip(
            own.rows(), windows["start_time"].search_sorted(own["onset"], "left"), strict=True
        ):
            rows.append(
                (alert, windows[name][max(0, at - BEFORE) : at].to_list(), windows[name][at : at + AFTER].to_list())
            )
    values = pl.List(pl.Float64)
    return rounded(pl.DataFrame(rows, {"id": pl.String, "before": values, "after": values}, orient="row"))
