import numpy as np
import polars as pl
import pytest

from monitor.errors import MonitorError
from monitor.events import DAY
from monitor.settings.config import Config
from offline.training.selection import select_agents, split_days
from tests.offline.training.support import START, fills, history_of, training

CONFIG = Config()


@pytest.mark.parametrize(("count", "validating"), [(3, 1), (5, 1), (9, 2), (23, 5), (300, 60)])
def test_days_are_split_four_to_one_and_the_last_one_trains(tmp_path, count, validating):
    days = split_days(history_of(fills(agents=1, days=count, daily=10), tmp_path), CONFIG.training)
    assert (len(days.validation), days.cut) == (validating, None)
    assert sorted(days.train + days.validation) == list(range(START // DAY, START // DAY + count))
    assert days.train[-1] > days.validation[-1]


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_days_are_split_by_time(tmp_path, count):
    table = fills(days=count)
    stub = table.tail(3).with_columns(pl.col("time") + DAY)
    history = history_of(pl.concat([table, stub]), tmp_path)
    days = split_days(history, CONFIG.training)
    held, times = days.held_out(history.orders), history.orders["time"]
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    assert times[~held].max() < days.cut <= times[held].min()


@pytest.mark.parametrize("count", [2, 9])
def test_no_window_crosses_the_split(tmp_path, count):
    history = history_of(fills(days=count, daily=333), tmp_path)
    days = split_days(history, CONFIG.training)
    held, agents = days.held_out(history.orders), history.agent_of(np.arange(len(history.orders)))
    whole = [s for s in range(len(held) - 49) if agents[s] == agents[s + 49] and len(set(held[s : s + 50])) == 1]
    assert days.train_windows(history, CONFIG.windows, 1).tolist() == [s for s in whole if not held[s]]
    assert days.validation_windows(history, CONFIG.windows, 1).tolist() == [s for s in whole if held[s]]


def test_selection_counts_busy_days(tmp_path):
    shapes = {"busy": (3, 200), "also busy": (4, 210), "brief": (2, 900), "light": (5, 199), "idle": (1, 49)}
    parts = [fills(1, *shape).with_columns(agent=pl.lit(name)) for name, shape in shapes.items()]
    history = history_of(pl.concat(parts), tmp_path)

    def selected(**settings):
        return set(np.array(history.agents)[select_agents(history, training(**settings))])

    assert selected() == set(shapes) - {"idle"}
    assert selected(min_daily_orders=200, min_days=3) == {"busy", "also busy"}
    with pytest.raises(MonitorError, match="0 of 5 agents have 200 orders a day on 46 days"):
        selected(min_daily_orders=200, min_days=46)
