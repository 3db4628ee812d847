import numpy as np
import polars as pl
import pytest

from monitor.behavior.fills import market_days, market_hours
from monitor.events import DAY, LATEST, TIME


@pytest.mark.parametrize("zone", ["UTC", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_days_and_hours_are_those_of_the_zone_in_any_order(zone):
    rng = np.random.default_rng(0)
    two_years = rng.integers(17_000 * DAY, 17_730 * DAY, 50_000)
    times = np.concatenate([two_years, np.sort(two_years), [LATEST]])
    local = pl.Series(times).cast(TIME).dt.convert_time_zone(zone)
    assert market_days(times, zone).tolist() == local.dt.date().to_physical().to_list()
    assert market_hours(times, zone).tolist() == local.dt.hour().to_list()
    assert len(market_days(times[:0], zone)) == 0
