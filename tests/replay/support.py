import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.replay.rebuild import RebuildError

DAY = pl.col("time").dt.date()
both_ways = pytest.mark.parametrize("way", ["append", "warm_start"])


class Nightly:
    def __init__(self, model, folder):
        self.model, self.folder, self.out = model, folder, folder / "history"

    def file(self, name, fills):
        fills.write_parquet(path := self.folder / f"{name}.parquet")
        return path

    def run(self, *files, way="append", report=False, **options):
        options |= {"append": True} if way == "append" else {"warm_start": self.out if self.out.exists() else None}
        return self.model.replay_to(self.out, list(files), report=report, **options)

    def nights(self, days, **options):
        for number, day in enumerate(days):
            self.run(self.file(f"day{number}", day), **options)

    def contents(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}

    def refused(self, *files, **options):
        before = self.contents()
        with pytest.raises(RebuildError) as refusal:
            self.run(*files, **options)
        assert self.contents() == before
        return refusal.value


def assert_same(folder, expected):
    got = monitor.load_results(folder)
    assert len(expected.windows)
    assert_frame_equal(got.windows, expected.windows, abs_tol=1e-4, rel_tol=1e-3)
    assert_frame_equal(got.alerts, expected.alerts, abs_tol=2e-3)
    assert_frame_equal(got.agents.sort("agent"), expected.agents.sort("agent"))
    return got
