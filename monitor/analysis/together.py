"""Who else changed at an alert's time, in its instruments. `widgets/dealings.js` has the same rule for the page."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import polars as pl

NEAR = timedelta(hours=1)


def changed_together(alert: Mapping[str, Any], alerts: pl.DataFrame) -> pl.DataFrame:
    """Other agents' alerts that share one of its main instruments, which are `shared`; the nearest onset first.

    Their periods from onset to alert overlap its own, or miss it by an hour at most.
    """
    began, raised = (datetime.fromisoformat(alert[name]) for name in ("onset", "time"))
    onset, time = (pl.col(name).str.to_datetime("%+", time_unit="us", time_zone="UTC") for name in ("onset", "time"))
    own = [name for name in alert["instruments"] if name]
    near = alerts.filter(pl.col("agent") != alert["agent"], onset <= raised + NEAR, time >= began - NEAR)
    found = near.with_columns(shared=pl.col("instruments").list.filter(pl.element().is_in(own)))
    return found.filter(pl.col("shared").list.len() > 0).sort((onset - began).abs(), "id")
