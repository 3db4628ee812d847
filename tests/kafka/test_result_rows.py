import json
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.events import TIME, as_iso
from monitor.kafka.result_rows import rows_of
from tests.kafka.rig import replay_alerts

JUNK = [b"", b"\xff", b"null", b"7", b"[]", b"{}", b'{"agent": "a"}', b'{"a": 1}\n{"b": 2}', b'{"time": "soon"}']


@pytest.mark.parametrize("suffix", ["alerts", "windows", "neurons"])
def test_stray_messages_cost_no_good_one(replayed, suffix):
    file = replayed / ("books.parquet" if suffix == "neurons" else "windows.parquet")
    table = replay_alerts(replayed) if suffix == "alerts" else pl.read_parquet(file).head(20)
    good, rng = table.with_columns(as_iso(pl.col(TIME))).write_ndjson().encode().splitlines(), random.Random(0)
    time = "end_time" if suffix == "windows" else "time"
    damaged = [json.dumps(json.loads(good[0]) | {time: value}).encode() for value in (None, 5, "9999-01-01T00:00:00Z")]
    for _ in range(8):
        lines = list(good)
        for stray in rng.sample([*JUNK, *damaged, good[0][:-9]], 3):
            lines.insert(rng.randint(0, len(lines)), stray)
        assert_frame_equal(rows_of(suffix, lines), rows_of(suffix, good), check_dtypes=False)
    assert len(rows_of(suffix, good)) == len(good)
