"""The page and `explain`, from a folder and from topics, for an agent that never trades."""

import polars as pl
from polars.testing import assert_frame_equal

from monitor.evidence.messages.windows import MESSAGE_WINDOWS, measured
from monitor.web.message_digest import TRACED_AN_AGENT, MessageDigest
from tests.kafka.rig import Rig
from tests.support import monitor
from tests.web.conftest import browser, reader  # noqa: F401


def assert_charted(page, faulty):
    agent = faulty.truth["never_trades"]
    own = measured(faulty.results.message_windows.filter(agent=agent))
    page.sees(faulty.alert_of(agent)["summary"])
    page.sees(f"{len(own):,}", ".figures")
    page.sees("No window has a fill")
    for name in ("message_rate", "amend_share", "cancel_share", "reject_share", "life"):
        dots, loud = page.traces(f"messages {name}")
        assert dots["y"] == own[name].drop_nulls().round_sig_figs(3).to_list()
        assert len(loud["y"]) == own.filter(pl.col("score") >= 1)[name].count() > 0


def test_a_report_charts_the_messages(reader, faulty):  # noqa: F811
    reader.open(f"{(faulty.out / 'report.html').as_uri()}#agent/{faulty.truth['never_trades']}")
    assert_charted(reader, faulty)
    shown = reader.go("#agent/A01")
    assert "Messages over time" in shown and "Indicators over time" in shown
    assert min(reader.traces("messages messages_per_fill")[0]["y"]) > 0


def test_explain_sums_them_up_and_exports_them(faulty, tmp_path):
    agent = faulty.truth["never_trades"]
    own, alert = faulty.results.message_windows.filter(agent=agent), faulty.alert_of(agent)
    told = " ".join(monitor("explain", agent, "--from", faulty.out).stdout.split())
    for text in f"Messages: {len(own)} windows", f"{own['cancels'].sum():,} cancels", "it is watched", alert["summary"]:
        assert text in told
    monitor("explain", alert["id"], faulty.path, "--from", faulty.out, "--out", tmp_path / "events.csv")
    exported = pl.read_csv(tmp_path / "events.csv")
    assert exported["period"].value_counts().sort("period").rows() == [("after", 300), ("before", 300)]
    assert set(exported.filter(period="after")["order_event"]) >= {"new", "cancel"}


def test_topics_give_the_same(reader, faulty, broker, tmp_path, model_folder):  # noqa: F811
    agent = faulty.truth["never_trades"]
    with Rig(broker, tmp_path, model_folder) as rig:
        rig.publish(faulty.events)
        rig.run_to_end()
        rig.send([None], [b'{"agent": "stray", "new": -1}'], f"{rig.topic}.message_windows", 0)
        for name in ("message_windows", "alerts"):
            tables = getattr(rig.results(), name), getattr(faulty.results, name)
            assert_frame_equal(*(table.sort("agent", maintain_order=True) for table in tables), check_exact=False)
        reader.open(f"{rig.command('serve', '--topic', rig.topic, '--port', 0).url}/#agent/{agent}")
        assert_charted(reader, faulty)
        reader.page.goto("about:blank")
        told = monitor("explain", agent, "--topic", rig.topic, "--bootstrap-servers", broker.servers).stdout
        assert "Messages: " in told and "amendments" in told and faulty.alert_of(agent)["id"] in told


def test_a_storm_crowds_no_earlier_window_out_of_the_charts():
    calm, storm = pl.int_range(1, 501, eager=True) * 60_000, 40_000_000 + pl.int_range(60_000, eager=True) * 3
    rows = pl.DataFrame({"end_time": (pl.concat([calm, storm]) * 10**6).cast(MESSAGE_WINDOWS["end_time"])})
    rows = rows.with_columns(agent=pl.lit("a"), score=(pl.int_range(pl.len()) == 502) * 2)
    rows, digest = pl.concat([MESSAGE_WINDOWS.to_frame(), rows], how="diagonal_relaxed"), MessageDigest()
    for batch in rows.iter_slices(7000):
        digest.add(batch)
    kept = digest.traces["end_time"]
    assert (len(kept), digest.agents["message_windows"].item()) == (TRACED_AN_AGENT, len(rows))
    assert kept[:511].equals(rows["end_time"][:511]) and kept[-1] == rows["end_time"][-1]
