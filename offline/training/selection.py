"""Which days and which agents the encoder learns from."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.settings.config import Config
from monitor.settings.training import TrainingSettings
from monitor.settings.windows import WindowSettings
from offline.history import History

ONE_IN = 5


@dataclass(frozen=True)
class Days:
    """Market day numbers. With a `cut` (ns), the split is at that moment instead, and its day may be in both."""

    train: list[int]
    validation: list[int]
    cut: int | None = None

    def held_out(self, orders: Array) -> Array:
        """Whether each order is kept for validation."""
        held: Array = np.isin(orders["day"], self.validation) if self.cut is None else orders["time"] >= self.cut
        return held

    def train_windows(self, history: History, settings: WindowSettings, stride: int | None = None) -> Array:
        """Starts of windows that have no validation order, each agent's together and in order."""
        return _windows_among(history, ~self.held_out(history.orders), settings, stride)

    def validation_windows(self, history: History, settings: WindowSettings, stride: int | None = None) -> Array:
        return _windows_among(history, self.held_out(history.orders), settings, stride)


def _windows_among(history: History, inside: Array, settings: WindowSettings, stride: int | None) -> Array:
    borders = np.union1d(history.bounds, np.flatnonzero(inside[1:] != inside[:-1]) + 1)
    starts = replace(history, bounds=borders).window_starts(settings.length, stride, settings.end_with_day)
    kept: Array = starts[inside[starts]]
    return kept


def split_days(history: History, settings: TrainingSettings) -> Days:
    """Four days to train on for each one to validate on; of one or two days, the last fifth of the orders validates.

    Validation days are spread evenly. The last day is never one: it is the most like the days to be monitored.
    """
    orders = history.orders
    if not len(orders):
        raise MonitorError("the input has no aggressive order to train on")
    days, sizes = np.unique(orders["day"], return_counts=True)
    # A stub of a day, such as the minutes past midnight at the end of a file, would validate nothing.
    full = days[sizes >= np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf") / 10]
    if len(full) < 3:
        cut = int(np.quantile(orders["time"], 1 - 1 / ONE_IN, method="higher"))
        held = orders["time"] >= cut
        return Days(np.unique(orders["day"][~held]).tolist(), np.unique(orders["day"][held]).tolist(), cut)
    count = round(len(full) / ONE_IN)
    validation = full[len(full) - 2 - np.rint(np.arange(count) * len(full) / count + 0.01).astype(int)][::-1]
    return Days(np.setdiff1d(days, validation).tolist(), validation.tolist())


def select_agents(history: History, config: Config) -> Array:
    """Whether each agent is busy enough to learn from. By default that takes one window."""
    settings = config.training
    selected: Array = np.diff(history.bounds) >= config.windows.length
    if (settings.min_daily_orders, settings.min_days) != (1, 1):
        daily = (np.unique(history.orders["day"][a:b], return_counts=True)[1] for a, b in pairwise(history.bounds))
        selected &= [np.count_nonzero(orders >= settings.min_daily_orders) >= settings.min_days for orders in daily]
        if selected.sum() < 2:
            raise MonitorError(
                f"{selected.sum()} of {len(selected)} agents have {settings.min_daily_orders} orders a day on "
                f"{settings.min_days} days, and training needs two: "
                "lower training.min_daily_orders or training.min_days"
            )
    return selected
