from types import SimpleNamespace

import polars as pl
from polars.testing import assert_frame_equal

from monitor.events import DAY, SECOND
from monitor.formats import Decoder
from monitor.kafka import publish
from monitor.kafka.sample import sample_topic
from tests.kafka.rig import read_events

CSV = """time,agent,side,quantity,price
2025-03-03T10:00:02Z,007,buy,1,10
2025-03-03T10:00:00Z,007,sell,2,10
2025-03-03T10:00:01Z,007,hold,3,10
2025-03-03T10:00:01Z,007,buy,4,10
"""


def test_the_kind_of_a_file_shows_in_its_columns(bare_rig, market):
    for kind in ("books", "quotes"):
        topic, path = f"{bare_rig.topic}-{kind}", market / f"{kind}.parquet"
        bare_rig.command("publish", path, "--topic", topic, "--partitions", 2).succeeded()
        read = pl.concat(batch.events.drop("message") for batch in sample_topic(topic, kind, bare_rig.config))
        events = [frame.sort("instrument", maintain_order=True) for frame in (read, read_events(path, kind))]
        assert_frame_equal(*events)
        assert bare_rig.client.partitions(topic) == 2


def test_fills_are_sorted_keyed_and_paced_and_bad_rows_set_aside(bare_rig):
    rig = bare_rig
    (rig.folder / "fills.csv").write_text(CSV)
    process = rig.command("publish", "fills.csv", "--topic", rig.topic, "--speed", 4).succeeded()
    assert process.output == f"Published 3 fills to {rig.topic}; 1 rejected, and set aside in {rig.topic}.rejected\n"
    parts = rig.messages(rig.topic)
    messages = sum(parts[1:], parts[0])
    assert messages.keys.to_pylist() == [b"007"] * 3
    assert Decoder("fills", rig.config).decode(messages.values, str).events["quantity"].to_list() == [2, 4, 1]
    assert "hold" in rig.results().rejected["input"][0]


def test_mistakes_are_one_line_and_create_no_topic(bare_rig):
    rig = bare_rig
    (rig.folder / "fills.csv").write_text(CSV.replace("agent", "colour"))
    assert "no column for agent" in rig.command("publish", "fills.csv", "--topic", rig.topic).error()
    assert "either files" in rig.command("publish", "--topic", rig.topic).error()
    assert "above zero" in rig.command("publish", "fills.csv", "--topic", rig.topic, "--speed", 0).error()
    assert (
        "there is no topic nowhere" in rig.command("publish", "--from-topic", "nowhere", "--topic", rig.topic).error()
    )
    assert rig.client.partitions(rig.topic) == 0


def test_the_clock_runs_at_its_speed_and_cuts_long_gaps(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(publish, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: now[0]))
    clock = publish._Clock(speed=60)
    assert clock.tick(DAY) == DAY
    now[0] += 2
    assert clock.tick(DAY + SECOND) == DAY + 120 * SECOND
    assert clock.tick(2 * DAY) < 2 * DAY
    now[0] += publish.MAX_PAUSE_SECONDS
    assert clock.tick(2 * DAY) == 2 * DAY
