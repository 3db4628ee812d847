"""Report files, read in Chromium."""

import csv
import json
import shutil
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from benchmarks.report_size import crowd
from monitor import load
from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.model import Model
from monitor.settings.config import Config
from monitor.web.reports import write_model_report, write_replay_report
from tests.evidence.kinds import LargeOrder, Streak
from tests.support import monitor
from tests.web.results import alert, alerts

SCRIPT = "</script><img src=//a.invalid onerror=alert(1)>"
LINK = "<a href=x>&amp;%{x}"
FORMULA = "=cmd()"
WALLET = "0x3994898cf05c7e09683d3daade57aa11bb22cc33"


@pytest.fixture
def copy(replayed, tmp_path):
    return shutil.copytree(replayed, tmp_path / "replay [1]")


def report_of(folder, **settings):
    write_replay_report(folder, Config(**settings))
    return (folder / "report.html").as_uri()


def alerts_of(folder):
    return [json.loads(line) for line in (folder / "alerts.jsonl").read_text().splitlines()]


def edit_summary(folder, **changes):
    (folder / "summary.json").write_text(json.dumps(json.loads((folder / "summary.json").read_text()) | changes))


def exported(reader):
    with reader.saves("Export CSV").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_an_alert_of_another_kind_of_evidence_is_shown_and_explained(reader, market, model_folder, tmp_path):
    load(model_folder).replay_to(tmp_path, market / "orders.parquet", evidence=[Streak, LargeOrder])
    reader.open((tmp_path / "report.html").as_uri())
    for kind in ("streak", "large_order"):
        first = next(alert for alert in alerts_of(tmp_path) if alert["evidence"] == kind)
        text = reader.go(f"#agent/{first['agent']}/{first['id']}")
        assert first["summary"] in text and f"({kind})" in text and "null" not in text
        assert first["summary"] in monitor("explain", first["id"], "--from", tmp_path).stdout


def test_from_an_alert_to_its_agent_and_through_every_view(reader, replayed):
    raised, windows, page = alerts_of(replayed), pl.read_parquet(replayed / "windows.parquet"), reader.page
    text = reader.open((replayed / "report.html").as_uri())
    assert f"{len({a['agent'] for a in raised})} of 12 agents changed behaviour" in text
    assert "came from model" not in text
    first = max(raised, key=lambda a: (["low", "medium", "high"].index(a["severity"]), a["priority"], a["time"]))
    assert page.locator(".alert").first.bounding_box()["y"] < 300
    for event in page.locator("summary.alert").all():  # When a maker leaves, the others' passive flow changes too.
        event.click()
    assert first["summary"] in page.inner_text("a.alert")
    assert page.locator("a.alert .spark svg").first.is_visible()
    assert sorted(row["id"] for row in exported(reader)) == sorted(a["id"] for a in raised)
    timeline_colours = [colour for _, colour in reader.traces("timeline")[0]["colorscale"][::2]]

    plot = page.locator("[data-chart=timeline] .nsewdrag").bounding_box()
    row = plot["y"] + plot["height"] - 9
    page.mouse.move(plot["x"] + 100, row)
    page.mouse.down()
    page.mouse.move(plot["x"] + 170, row, steps=3)
    page.mouse.up()
    page.wait_for_selector("[data-chart=timeline] .xtick:has-text(':00')")
    page.click("text=Reset zoom")
    page.wait_for_selector("[data-chart=timeline] .xtick:has-text(':00')", state="detached")

    page.click("a.alert")
    assert first["id"] in reader.drawn()
    assert page.url.endswith(f"#agent/{first['agent']}/{first['id']}")
    own = windows.filter(agent=first["agent"])
    dots = reader.traces("drift")[1]
    assert dots["y"] == pytest.approx(own.filter("watched")["drift"].to_list(), abs=0.01, rel=0.01)
    assert dots["marker"]["color"] == [timeline_colours[cluster] for cluster in own.filter("watched")["cluster"]]
    assert len(reader.traces("days")[0]["x"]) == len(own)
    assert [trace["y"] for trace in reader.traces("trend")[::2]] == [first["trend"]["before"], first["trend"]["after"]]
    page.wait_for_selector("[data-chart='history frequency'] .point")

    model = Model.load(replayed / "model")
    text = reader.go("#clusters")
    assert all(name in text for name in model.behavior.clusters.names)
    assert [bars["marker"]["color"] for bars in reader.traces("shares")] == timeline_colours
    page.click("text=By agent")
    page.wait_for_selector("text=Here colours stand for agents")

    reader.go("#books")
    assert page.locator(".hexes").first.locator("polygon.cell").count() == 56
    page.locator(".hexes").first.locator("g[role=button]").nth(5).click()
    page.wait_for_selector("h2:text-is('Neuron 5')")
    assert model.id in reader.go("#model")
    assert f"{json.loads((replayed / 'summary.json').read_text())['rows']:,} rows" in reader.go("#input")
    assert all(agent in reader.go("#agents") for agent in windows["agent"].unique())


def test_hostile_and_long_names_stay_text_and_can_be_found(reader, copy):
    raised, model = pl.DataFrame(alerts_of(copy), ALERTS), Model.load(copy / "model")
    names = dict(
        zip(
            pl.read_parquet(copy / "agents.parquet", glob=False)["agent"], (SCRIPT, LINK, FORMULA, WALLET), strict=False
        )
    )
    instrument = dict.fromkeys(list(model.maps)[:1], SCRIPT)
    for file in ("windows.parquet", "agents.parquet", "books.parquet"):
        table = pl.read_parquet(copy / file, glob=False)
        table.with_columns(pl.col("^(agent|instrument)$").replace(names | instrument)).write_parquet(copy / file)
    replace(model, maps={SCRIPT: next(iter(model.maps.values()))}).save(copy / "model")
    times = raised["time", "onset"].row(0, named=True)
    rows = [alert(name, instruments=[FORMULA, SCRIPT], **times) for name in names.values()]
    alerts(*rows).write_ndjson(copy / "alerts.jsonl")
    (copy / "rejected.jsonl").write_text(json.dumps({"where": LINK, "reason": "not_json", "why": SCRIPT, "input": ""}))

    page = reader.page
    reader.open(report_of(copy, clusters={"names": {0: LINK}}))
    labels = page.locator("[data-chart=timeline] .ytick text").all_text_contents()
    assert {LINK, FORMULA, "0x399489…22cc33"} <= {label.strip() for label in labels}
    cells = {(row["agent"], row["instruments"]) for row in exported(reader)}
    assert cells == {(name, f"'{FORMULA}; {SCRIPT}") for name in (SCRIPT, LINK, f"'{FORMULA}", WALLET)}

    page.fill("#search", "7E09683D3")
    page.click("#matches a")
    assert f"Agent {WALLET}" in reader.drawn()
    page.fill("#search", "onerror")
    page.press("#search", "Enter")
    own_link = page.evaluate("location.hash")
    for view, name in ((own_link, f"Agent {SCRIPT}"), ("#clusters", LINK), ("#books", SCRIPT), ("#input", SCRIPT)):
        assert name in reader.go(view)
        assert page.locator("main img, main script, main .chart a").count() == 0


def test_times_are_the_markets_and_alerts_of_many_agents_are_one_event(reader, copy):
    agents, times = pl.read_parquet(copy / "agents.parquet", glob=False)["agent"], alerts_of(copy)[0]
    times = {name: times[name] for name in ("time", "onset")}
    together = [alert(agent, **times) for agent in agents[:7]]
    alerts(*together, alert(agents[8], muted=True, model_id="older")).write_ndjson(copy / "alerts.jsonl")
    edit_summary(copy, time_zone="Asia/Kathmandu")
    text = reader.open(report_of(copy))
    assert "Asia/Kathmandu time" in text
    assert "came from model older" in text
    assert "7 agents changed together" in text
    assert reader.page.locator("a.alert:visible").count() == 0
    reader.page.click("summary")
    assert reader.page.locator("a.alert:visible").count() == 7
    local = datetime.fromisoformat(times["time"]).astimezone(ZoneInfo("Asia/Kathmandu"))
    assert f"{local.day} {local:%b %Y, %H:%M}" in reader.page.inner_text("a.alert")
    reader.page.click("text=Muted 1")
    reader.page.wait_for_selector(f"a.alert:has-text('{agents[8]}') >> text=muted")


def test_missing_parts_say_why(reader, copy):
    (copy / "alerts.jsonl").write_text("")
    (copy / "books.parquet").unlink()
    replace(Model.load(copy / "model"), maps={}).save(copy / "model")
    windows = pl.read_parquet(copy / "windows.parquet", glob=False)
    windows.with_columns(spread=pl.lit(None, pl.Float64)).write_parquet(copy / "windows.parquet")
    assert "No change found in 12 watched agents" in reader.open(report_of(copy))
    assert "No order books" in reader.go("#books")
    assert "quotes for them: spread" in reader.go(f"#agent/{windows['agent'][0]}")
    assert "No such agent" in reader.go("#agent/nobody")

    windows.clear().write_parquet(copy / "windows.parquet")
    report_of(copy)
    reader.page.reload()
    for view in ("#overview", "#clusters"):
        assert "No agent placed the 50 orders" in reader.go(view)


def test_the_model_report(reader, model_folder, tmp_path):
    model = Model.load(model_folder)
    text = reader.open((model_folder / "report.html").as_uri())
    assert all(
        title in text for title in ("trained on", "Loss curves", "Failure rate per agent", "Elbow", "calibration")
    )
    assert reader.traces("loss")[0]["y"] == [point["train_loss"] for point in model.record["encoder"]["curve"]]
    assert "Ratings" in reader.go("#clusters")
    reader.page.click("nav >> text=Agents")
    reader.page.click("td a")
    assert "Look-alikes" in reader.drawn()

    write_model_report(replace(model, behavior=None, record={"books": model.record["books"]}), tmp_path, Config())
    reader.requests.clear()
    assert "The map" in reader.open((tmp_path / "report.html").as_uri())
    assert "trained on books alone" in reader.go("#model")


def test_a_million_windows_fit_in_a_mail_and_the_page_says_what_it_sampled(reader, replayed, tmp_path):
    crowd(tmp_path / "crowd", replayed, agents=5000, windows=1_000_000)
    text = reader.open(report_of(tmp_path / "crowd"))
    assert (tmp_path / "crowd" / "report.html").stat().st_size < 15e6
    assert "of 5,000 agents" in text
    assert "of 1,000,000 windows" in text
    reader.page.fill("#search", "0xab")
    reader.page.press("#search", "Enter")
    assert "Charts show a sample" in reader.drawn()
    shutil.rmtree(tmp_path / "crowd")


@pytest.mark.parametrize("file", ["summary.json", "alerts.jsonl", "windows.parquet"])
def test_a_damaged_folder_gets_one_line(copy, file):
    (copy / file).write_text("{broken")
    with pytest.raises(MonitorError, match="files are damaged"):
        write_replay_report(copy, Config())
