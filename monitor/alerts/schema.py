"""The table of alerts, as written to `alerts.jsonl` and the alerts topic."""

import polars as pl

SEVERITIES = ("low", "medium", "high")

MOVED_INDICATOR = pl.Struct(
    {"name": pl.String(), "label": pl.String(), "unit": pl.String(), "before": pl.Float64(), "after": pl.Float64()}
)
TREND = pl.Struct({"before": pl.List(pl.Float64()), "after": pl.List(pl.Float64())})
GATHERING = pl.Struct({"on": pl.String(), "name": pl.String(), "before": pl.Float64(), "after": pl.Float64()})
VALUES = pl.Struct(
    {
        "name": pl.String(),
        "before": pl.Float64(),
        "after": pl.Float64(),
        "count_before": pl.Int64(),
        "count_after": pl.Int64(),
    }
)
ALERTS = pl.Schema(
    {
        "id": pl.String(),
        "kind": pl.String(),
        "agent": pl.String(),
        "time": pl.String(),  # ISO 8601, UTC: the last event that was needed to raise it
        "onset": pl.String(),  # ISO 8601, UTC: when the new behaviour is estimated to have begun
        "severity": pl.String(),
        "summary": pl.String(),
        "score": pl.Float64(),  # the evidence, where 1 is the alert threshold
        "cluster_before": pl.String(),
        "cluster_after": pl.String(),
        "cluster_number_before": pl.Int32(),
        "cluster_number_after": pl.Int32(),
        "indicators": pl.List(MOVED_INDICATOR),  # those that moved most, largest move first
        "instruments": pl.List(pl.String()),  # the main ones since the onset
        "neuron_before": pl.Int32(),  # null without books
        "neuron": pl.Int32(),
        "market_changed": pl.Boolean(),  # null without books or quotes
        "dormant_days": pl.Float64(),  # since its last order before the onset; null if under a week
        "resembles": pl.String(),  # another training agent that it now behaves like, if any
        "model_id": pl.String(),
        "muted": pl.Boolean(),
        "evidence": pl.String(),  # the kind of evidence that raised it
        "before_start": pl.String(),  # ISO 8601, UTC: the period that the indicators' `before` figures are of
        "before_end": pl.String(),
        "magnitude": pl.Float64(),  # how much changed: 1 is a tenfold value
        "value": pl.Float64(),  # of the agent's orders since the onset
        "priority": pl.Float64(),  # from those two
        "trend": TREND,  # the first indicator in equal parts of each period's orders
        "gathered": pl.List(GATHERING),  # on a counterparty, self or an instrument: its share of fills or orders
        "by_instrument": pl.List(VALUES),  # the largest of each period; a last row with no name has the rest
        "by_counterparty": pl.List(VALUES),
    }
)
