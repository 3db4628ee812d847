import polars as pl

from monitor.web.market_events import market_events


def test_an_agent_that_changed_far_more_than_the_rest_is_not_folded_into_their_event():
    alerts = pl.DataFrame({"agent": list("abcdefg"), "magnitude": [0.3] * 6 + [1.48]})
    events = market_events(alerts.with_columns(onset=pl.lit("2025-01-06T10:00:00.000000000Z")), 10, 10**8)
    assert events.is_null().to_list() == [False] * 6 + [True]
