"""The page and `explain`, from a folder and from topics, for an agent that never trades."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.behavior.sessions import NO_ACTIVITY, ORDERS
from monitor.cases.folder import file_folder, store_of
from monitor.cases.reading import whole_case
from monitor.evidence.messages.windows import MESSAGE_WINDOWS, measured
from monitor.settings.config import Config
from monitor.web import ratio_digest
from monitor.web.case_file import folder_exporter
from monitor.web.message_digest import TRACED_AN_AGENT, MessageDigest
from tests.cases.support import case_of
from tests.kafka.rig import Rig
from tests.support import monitor
from tests.web.conftest import browser, reader  # noqa: F401

COUNTED = "new", "amends", "cancels", "rejects", "fills"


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


def assert_ratios(page, key, expected, first=0):
    """The counts and ratios of the table's first page, which begin after `first` columns and a day."""
    rows = [
        row.split("\t")[first + 1 :] for row in page.page.locator(f"[data-scroll='{key}'] tbody tr").all_inner_texts()
    ]
    for (instrument, ratio, _, *counts), row in zip(rows, expected.head(8 if first else 10).to_dicts(), strict=True):
        assert [instrument, *counts] == [row["instrument"], *(f"{row[name]:,}" for name in COUNTED)]
        assert float(ratio) == pytest.approx(row["order_to_trade"], rel=0.006) if row["fills"] else ratio == "no fill"


def ranked(activity, *first):
    return activity.sort(*first, ORDERS / pl.col("fills").clip(1), descending=True, maintain_order=True)


def assert_overview(page, faulty):
    page.go("#overview")
    assert_ratios(page, "ratios", ranked(faulty.results.activity.remove(fills=0)), first=1)
    page.page.click("text=Without a fill")
    page.sees("no fill", "[data-scroll=ratios]")
    assert_ratios(page, "ratios", ranked(faulty.results.activity.filter(fills=0)), first=1)
    page.drawn()
    names = [name.strip() for name in page.page.locator("[data-chart=timeline] .ytick text").all_text_contents()]
    cells = page.traces("timeline")[0]["z"][names.index(faulty.truth["never_trades"])]
    assert cells.count(-1) > 0.9 * len(cells)
    page.go("#agent/A01")
    assert_ratios(page, "agent ratios", ranked(faulty.results.activity.filter(agent="A01"), "day"))


def test_a_report_charts_the_messages(reader, faulty):  # noqa: F811
    reader.open(f"{(faulty.out / 'report.html').as_uri()}#agent/{faulty.truth['never_trades']}")
    assert_charted(reader, faulty)
    shown = reader.go("#agent/A01")
    assert "Messages over time" in shown and "Indicators over time" in shown
    assert min(reader.traces("messages messages_per_fill")[0]["y"]) > 0
    assert_overview(reader, faulty)


def test_a_warm_start_keeps_earlier_messages_and_ratios_for_explain_and_a_case_file(reader, faulty, model, tmp_path):  # noqa: F811
    agent, events = faulty.truth["never_trades"], pl.read_parquet(faulty.path)
    for number, (_, day) in enumerate(events.group_by(pl.col("time").dt.date(), maintain_order=True)):
        model.replay_to(tmp_path, day, warm_start=tmp_path if number else None, report=False)
    windows = len(faulty.results.message_windows.filter(agent=agent))
    assert f"Messages: {windows} windows" in monitor("explain", agent, "--from", tmp_path).stdout
    with store_of(tmp_path, Config().cases) as store:
        file_folder(store, tmp_path)
        case = whole_case(store, case_of(store, agent)["id"])
    (tmp_path / "case.html").write_bytes(folder_exporter(tmp_path, Config()).case_file(case, "analyst")[0])
    reader.open((tmp_path / "case.html").as_uri())
    assert len(reader.traces("messages reject_share")[0]["y"]) == windows
    assert_ratios(reader, "agent ratios", ranked(faulty.results.activity.filter(agent=agent), "day"))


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
        rig.send([None], [b'{"agent": "stray", "day": "soon"}'], f"{rig.topic}.activity", 0)
        for name in ("message_windows", "alerts"):
            tables = getattr(rig.results(), name), getattr(faulty.results, name)
            assert_frame_equal(*(table.sort("agent", maintain_order=True) for table in tables), check_exact=False)
        reader.open(f"{rig.command('serve', '--topic', rig.topic, '--port', 0).url}/#agent/{agent}")
        assert_charted(reader, faulty)
        assert_overview(reader, faulty)
        reader.page.goto("about:blank")
        told = monitor("explain", agent, "--topic", rig.topic, "--bootstrap-servers", broker.servers).stdout
        assert "Messages: " in told and "amendments" in told and faulty.alert_of(agent)["id"] in told


def test_the_highest_and_the_latest_ratios_are_kept_with_their_last_totals(monkeypatch):
    monkeypatch.setattr(ratio_digest, "MOST_RATIOS", 4)
    digest = ratio_digest.RatioDigest()
    for day, new in [(1, 50), (2, 900), (3, 70), (4, 9), (6, 2), (5, 1), (2, 1000)]:
        row = pl.select(agent=pl.lit("a"), day=pl.date(2025, 1, day), new=new, amends=0, cancels=0, fills=0)
        digest.add(pl.concat([NO_ACTIVITY, row], how="diagonal_relaxed"))
    assert (digest.kept["new"].to_list(), digest.cut) == ([1000, 9, 2, 1], True)


@pytest.mark.parametrize("days", [1, 2, 3, 30])
def test_a_file_of_ratios_is_digested_as_all_of_its_rows_would_be(monkeypatch, days):
    monkeypatch.setattr(ratio_digest, "MOST_RATIOS", 20)
    row, whole, quick = pl.int_range(10 * days), ratio_digest.RatioDigest(), ratio_digest.RatioDigest()
    rows = pl.select(
        agent=row % 10, day=(row // 10).cast(pl.Date), new=row * 37 % 23, amends=0, cancels=0, fills=row % 3
    )
    whole.add(rows := pl.concat([NO_ACTIVITY, rows], how="diagonal_relaxed"))
    quick.add_file(rows.lazy())
    assert (quick.kept.rows(), quick.cut) == (whole.kept.rows(), days > 2)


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
