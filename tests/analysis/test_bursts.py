from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from monitor.analysis.bursts import went_back
from tests.web.results import OPEN, alert

PLACES = {".": (0, 0), "#": (10, 0), "+": (5, 0), "o": (0, 10), "~": (0.5, 0)}
# Windows 0 to 5 are before the onset, and 6 and 7 hold the change up to the alert.
ALERT = alert("a", 60, evidence="taking", before_start="2025-03-03T09:00:00Z", before_end="2025-03-03T09:59:00Z")


def windows(story):
    """One every ten minutes, at the place that its letter names."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (len(story), 2))
    starts = pl.Series([OPEN + timedelta(minutes=10 * number, seconds=1) for number in range(len(story))])
    table = {"start_time": starts, "end_time": starts + timedelta(minutes=9)}
    return pl.DataFrame(table | {"embedding": noise + [PLACES[letter] for letter in story]}).with_row_index("number")


@pytest.mark.parametrize(
    ("story", "back"),
    [
        ("......+#...", 8),
        ("......+##+....", 10),
        ("......+#####...", 12),
        ("......+######...", None),  # not within a few windows
        ("......+########", None),
        ("......+#+++++++", None),  # half of it lasts
        ("......+#ooooooo", None),  # a third behaviour
        ("......+#..#..#.", None),  # it keeps coming back
        ("......+#..", None),  # too early to say
        ("..#...+#.......", None),  # it was so before, too
        ("......~~.......", None),  # the windows never showed the change
    ],
)
def test_only_a_clear_return_is_told(story, back):
    given = windows(story)
    assert went_back(ALERT, given) == (back and given["end_time"][back])


def test_windows_that_cannot_show_it_claim_nothing():
    given = windows("......+##.....")
    assert went_back(ALERT, given) == given["end_time"][9]
    for other in ({"evidence": "making"}, {"kind": "drift"}, {"before_start": None}):
        assert went_back(ALERT | other, given) is None
    overlapping = given.with_columns(pl.col("end_time") + pl.duration(minutes=5 * (pl.col("number") > 7)))
    for unfit in (given.filter(pl.col("number") != 8), given[4:], overlapping, pl.DataFrame()):
        assert went_back(ALERT, unfit) is None
