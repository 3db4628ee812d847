"""The page must not mislead: where the reader is, what is missing, and which period a figure is of."""

import json
import re
from datetime import datetime, timedelta
from itertools import pairwise

import polars as pl
import pytest

import monitor
from monitor.cli.evaluate import evaluate
from monitor.cli.printing import print_training
from monitor.settings.config import Config
from monitor.settings.service import ServiceSettings
from monitor.web.digest import Digest
from monitor.web.live import LivePage
from monitor.web.reports import write_model_report
from monitor.web.service import Service
from offline.evaluation import pipeline
from tests.kafka.broker import free_port
from tests.kafka.rig import replay_alerts
from tests.web.browser import Reader
from tests.web.results import alert, alerts, random_windows


@pytest.fixture
def live(reader):
    page = LivePage(None, Config())
    with Service(ServiceSettings(port=0), page.routes) as service:
        page.url = service.url
        yield page
        reader.page.goto("about:blank")


def top_of(reader, selector):
    return reader.page.locator(selector).first.bounding_box()["y"]


def test_a_restarted_server_leaves_the_old_data_until_it_has_caught_up(cut_off):
    settings, windows = ServiceSettings(port=free_port()), random_windows(300)
    old, new = LivePage(None, Config()), LivePage(None, Config())
    old.add(windows=windows, alerts=alerts(alert("a1")))
    with Service(settings, old.routes) as service:
        cut_off.open(service.url)
    cut_off.sees("The server is not answering", "#warnings")
    new.phase = "catching_up"
    with Service(settings, new.routes):
        cut_off.sees("Catching up", "header")
        assert "agent a1 trades" in cut_off.go("#overview")
        cut_off.page.click("nav >> text=Input")
        cut_off.sees("is catching up")
        new.add(windows=windows, alerts=alerts(alert("a1")))
        new.phase = "live"
        cut_off.sees("What was read")
        cut_off.sees(re.compile("^Live"), "header")


def test_a_view_that_failed_in_a_network_cut_is_drawn_again(cut_off):
    page = LivePage(None, Config())
    page.add(windows=random_windows(300))
    with Service(ServiceSettings(port=0), page.routes) as service:
        cut_off.open(service.url)
        cut_off.page.context.set_offline(True)
        cut_off.page.click("nav >> text=Clusters")
        cut_off.sees("This view could not be drawn")
        cut_off.page.context.set_offline(False)
        cut_off.sees("Ratings")


def test_a_page_that_is_catching_up_does_not_say_that_all_is_well(reader, live):
    live.phase = "catching_up"
    live.add(windows=random_windows(300))
    text = reader.open(live.url)
    assert "Catching up" in text and "No change" not in text and "No alerts" not in text


def test_the_place_and_the_focus_outlast_new_data_and_the_back_button(reader, live):
    windows, page = random_windows(3000, agents=90), reader.page
    live.add(windows=windows[:2000])
    reader.open(f"{live.url}/#agent/a0")
    page.locator("[data-chart=days]").evaluate("chart => scrollBy(0, chart.getBoundingClientRect().top - 100)")
    live.add(windows=windows[2000:], alerts=alerts(alert("a0")))
    page.wait_for_selector("p.sentence", state="attached")
    reader.drawn()
    assert top_of(reader, "[data-chart=days]") == pytest.approx(100, abs=2)
    live.add(
        alerts=alerts(
            alert("a0", 90, severity="high", summary="Another."), *(alert(f"a{n}", 200 * n) for n in range(1, 30))
        )
    )
    page.wait_for_selector("text=This agent's 2 alerts", state="attached")
    assert "Another." not in reader.drawn()
    assert top_of(reader, "[data-chart=days]") == pytest.approx(100, abs=2)

    for view, link in (("#agents", "tbody tr:nth-child(70) a"), ("#overview", ".alerts > a:nth-child(20)")):
        reader.go(view)
        page.locator(link).scroll_into_view_if_needed()
        before = top_of(reader, link)
        page.click(link)
        assert "Look-alikes" in reader.drawn() and page.evaluate("scrollY") == 0
        page.go_back()
        reader.drawn()
        assert top_of(reader, link) == pytest.approx(before, abs=2)
        assert page.locator(link).evaluate("link => link === document.activeElement")


def test_what_a_link_a_filter_or_a_zoom_does_not_find_is_said(reader, live):
    windows, page = random_windows(600), reader.page
    live.add(windows=windows, alerts=alerts(alert("a1", id="feed01", severity="high"), alert("a2")))
    text = reader.open(f"{live.url}/#agent/a1/gone")
    assert "No such alert here" in text and "trades 6 times" not in text
    page.fill("#search", "FEED")
    page.press("#search", "Enter")
    assert "agent a1 trades" in reader.drawn()
    reader.go("#agents")
    assert "Too quiet ?" in page.inner_text("main")
    page.click("text=Too quiet")
    reader.sees("No agent listed here is too quiet")

    reader.go("#overview")
    page.click("text=High 1")
    reader.drawn()
    plot = page.locator("[data-chart=timeline] .nsewdrag").bounding_box()
    page.mouse.move(plot["x"] + 20, plot["y"] + plot["height"] - 9)
    page.mouse.down()
    page.mouse.move(plot["x"] + 90, plot["y"] + plot["height"] - 9, steps=3)
    page.mouse.up()
    reader.sees("Reset zoom")
    digest = Digest("UTC")
    digest.add_windows(windows.with_columns(pl.col("start_time", "end_time") + timedelta(days=30)))
    digest.add_alerts(alerts(alert("a1", muted=True), alert("a2", muted=True)))
    live.show(digest, None, Config())
    for note in (
        "No alert matches the filter",
        "The zoomed period has no data now",
        "Only muted agents changed: 2 alerts",
    ):
        reader.sees(note)
    page.click("text=All 0")
    reader.sees("All alerts are muted")


def test_names_that_differ_only_in_the_middle_are_told_apart(reader, live):
    names = [f"ACME-PROPRIETARY-TRADING-{desk}-LONDON-DESK-ACCOUNT" for desk in ("RATES-1", "RATES-2", "FOREX-1")]
    names += ["0x" + "0" * length + "abcdef" for length in (30, 31)]
    live.add(
        windows=random_windows(200, agents=5).with_columns(
            pl.col("agent").replace(dict(zip(["a0", "a1", "a2", "a3", "a4"], names, strict=True)))
        )
    )
    reader.open(f"{live.url}/#agents")
    shown = reader.page.locator("td .agent").all_inner_texts()
    assert len(set(shown)) == 5 and any("FORE" in name and len(name) < 30 for name in shown)
    seeded = """() => {
        let seed = 1;
        const letter = () => "ab"[+((seed = (seed * 48271) % 2147483647) % 9 === 0)];
        const middle = () => Array.from({ length: 25 }, letter).join("");
        const names = new Set(Array.from({ length: 400 }, () => `HEADHEAD${middle()}-TAIL-`));
        learnNames(names);
        return names.size - new Set([...names].map(short)).size;
    }"""
    assert reader.page.evaluate(seeded) == 0


def test_members_of_a_cluster_and_the_highest_passive_ratios(reader, live):
    windows = random_windows(2000, agents=40)
    rarest = windows["agent"].value_counts().sort("count", "agent")["agent"][0]
    live.add(windows=windows.with_columns(passive_fills=pl.when(agent=rarest).then(900).otherwise("passive_fills")))
    reader.open(f"{live.url}/#clusters")
    assert reader.traces("passive")[0]["customdata"][0] == f"#agent/{rarest}"
    reader.page.click("table.ratings tbody tr:nth-child(3) button")
    reader.page.click("[data-scroll=members] >> text=Show more")
    reader.page.wait_for_selector("[data-scroll=members] tr:nth-child(9)")
    rows = [row.split("\t")[:2] for row in reader.page.locator("[data-scroll=members] tbody tr").all_inner_texts()]
    assert {agent: int(count) for agent, count in rows} == dict(
        windows.filter(cluster=2)["agent"].value_counts().rows()
    )


def test_a_warm_starts_report_is_of_its_own_day(reader, market, model_folder, tmp_path):
    model, fills = monitor.load(model_folder), pl.read_parquet(market / "orders.parquet")
    first, second = fills.with_columns(day=pl.col("time").dt.date()).partition_by("day", include_key=False)[:2]
    second = second.filter(pl.col("agent") != first["agent"][0]).with_columns(pl.col("time") + timedelta(days=390))
    model.replay_to(tmp_path / "first", first, report=False)
    summary = model.replay_to(tmp_path / "second", second, warm_start=tmp_path / "first").summary
    text, day = reader.open((tmp_path / "second" / "report.html").as_uri()), second["time"][0]
    assert (
        re.search(rf"{day.day} {day:%b %Y}, \d\d:\d\d to \d\d:\d\d,", text) and str(first["time"][0].year) not in text
    )
    agents = reader.page.evaluate("core.agents")
    assert sum(agent["orders"] for agent in agents) == summary["orders"]
    assert {agent["agent"] for agent in agents} == set(second["agent"])
    assert "orders ever" not in reader.go(f"#agent/{agents[0]['agent']}")
    assert all(abs(x) < 0.5 for x in reader.traces("days")[0]["x"])

    assert "No book of this instrument was read here" in (text := reader.go("#books")) and "Hits in training" in text
    assert "of the model's training, and not of this run" in reader.go("#model")


def test_an_alerts_fields_thumbnail_and_charts_are_of_the_same_two_periods(reader, replayed):
    raised = replay_alerts(replayed).sort("priority", descending=True).filter(pl.col("kind") != "return")
    reader.open((replayed / "report.html").as_uri())
    assert (
        reader.page.evaluate("core.alerts.filter((a) => a.kind != 'return').map((a) => a.priority)")
        == raised["priority"].to_list()
    )
    first = raised.row(0, named=True)
    lines = reader.page.locator(f"a[href$='{first['id']}'] polyline").evaluate_all(
        "all => all.map((it) => it.points.length)"
    )
    before, after = first["trend"].values()
    assert lines == [len(part) - part.count(None) for part in (before, before[-1:] + after)]
    text = reader.go(f"#alert/{first['id']}")
    moments = [datetime.fromisoformat(first[name]) for name in ("before_start", "before_end", "onset", "time")]
    for label, (start, end) in (("Before", moments[:2]), ("After", moments[2:])):
        assert re.search(rf"{label}\n{start.day} {start:%b %Y, %H:%M}(:..)? to .*{end:%H:%M}", text)
        assert re.search(rf"{start:%H:%M}\S* to (\S+ )?{end:%H:%M}", first["summary"])
    shapes = reader.page.eval_on_selector("[data-chart=drift]", "chart => chart.layout.shapes")
    shaded = [x for s in shapes if s.get("opacity", 0) > 0.1 for x in (s["x0"], s["x1"])]
    places = """async ([agent, times]) => {
        const { time } = await historyOf(agent, core.agentNamed.get(agent).alerts);
        return times.map((at) => time.position(at));
    }"""
    expected = reader.page.evaluate(places, [first["agent"], [moment.timestamp() * 1000 for moment in moments]])
    assert shaded == pytest.approx(expected, abs=2) and shaded[0] < shaded[-1]
    moved = first["indicators"][0]
    assert [trace["y"][0] for trace in reader.traces("trend")[1::2]] == [moved["before"], moved["after"]]


def test_scores_name_their_days_and_equal_the_terminals(reader, market, model_folder, tmp_path, capsys, monkeypatch):
    model = monitor.load(model_folder)
    print_training(model, Config())
    rates = re.search(r"validation: (\S+) as the mean over agents \(plain indicators: (\S+)\)", capsys.readouterr().out)
    reader.open((model_folder / "report.html").as_uri())
    assert reader.page.locator(".figures b").all_inner_texts()[:2] == list(rates.groups())

    reader.requests.clear()
    fills = pl.read_parquet(market / "orders.parquet")
    fills.filter(pl.col("time").dt.date() == (day := fills["time"].max().date())).write_parquet(
        tmp_path / "day.parquet"
    )
    monkeypatch.setattr(pipeline, "evaluate_detection", lambda *_: None)  # It is slow, and the page does not show it.
    evaluate([tmp_path / "day.parquet"], model_folder, tsne=0, out=tmp_path, as_json=True)
    own, *_, baseline = json.loads((tmp_path / "evaluation.json").read_text())["failure_rate"]["encoders"]
    assert f"on the evaluated days ({day})" in reader.open((tmp_path / "report.html").as_uri())
    assert reader.page.locator(".figures b").all_inner_texts()[:2] == [
        f"{e['mean_over_agents']:.1%}" for e in (own, baseline)
    ]
    found = json.loads((tmp_path / "evaluation.json").read_text())["linking"]["rows"][0]
    cells = reader.page.locator("[data-scroll=linking] tbody tr").first.locator("td").all_inner_texts()
    assert cells[:4] == ["All", f"{found['count']:,}", f"{found['first']:.1%}", f"{found['among_five']:.1%}"]
    assert "The evaluated windows" in reader.go("#clusters")

    record = model.record
    record["encoder"]["kept"], record["days"]["clusters"], record["validation"]["days"] = (
        True,
        ["2031-01-02"],
        ["2031-01-03"],
    )
    write_model_report(model, tmp_path, Config())
    reader.page.reload()
    text = reader.go("#model")
    assert all(
        part in text for part in ("kept encoder's earlier training", "validation days (2031-01-03)", "on 2031-01-02")
    )


def test_missed_quotes_and_every_reason_for_rejects_are_shown(reader, market, model_folder, tmp_path):
    fills = pl.read_parquet(market / "orders.parquet").head(30_000).with_row_index()
    fills = fills.with_columns(
        side=pl.when(pl.col("index") < 12_000).then(pl.lit("sideways")).otherwise("side"),
        quantity=pl.when(pl.col("index") == 29_000).then(0).otherwise("quantity"),
        **{name: pl.when(pl.col("index") == 20_000).then(name) for name in ("bid", "ask", "bid_size", "ask_size")},
    )
    quotes = pl.read_parquet(market / "quotes.parquet").head(9).with_columns(instrument=pl.lit("other"))
    summary = monitor.load(model_folder).replay_to(tmp_path, fills.drop("index"), quotes=quotes).summary
    assert "17,998 fills found no recent quote or book" in reader.open((tmp_path / "report.html").as_uri())
    reader.go("#input")
    reasons = set(reader.page.locator("[data-scroll=examples] td:first-child").all_inner_texts())
    assert reasons == {reason.replace("_", " ") for reason in summary["rejected_by_reason"]} and len(reasons) == 2


@pytest.mark.parametrize("width", [390, 1280])
def test_it_is_legible_on_a_phone_and_on_a_laptop(browser, replayed, width):
    phone = width < 700
    reader = Reader(browser, viewport={"width": width, "height": 800}, has_touch=phone, is_mobile=phone)
    page, agent = reader.page, json.loads((replayed / "alerts.jsonl").read_text().splitlines()[0])["agent"]
    reader.open((replayed / "report.html").as_uri())
    spans = """(charts) => charts.map((chart) => [...chart.querySelectorAll(".xtick text")]
        .map((tick) => tick.getBoundingClientRect()).map((box) => [box.left, box.right]))"""
    for view in ("#clusters", f"#agent/{agent}", "#overview"):
        text = reader.go(view)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for ticks in page.eval_on_selector_all(".zoomable .chart, [data-chart=days]", spans):
            assert all(one[1] < other[0] for one, other in pairwise(ticks))
        if view != "#overview":
            assert "RQS is the relative queue size" in text
        if view == "#clusters":
            assert page.locator("table.ratings tbody tr").first.locator("td").count() == 3 + 11
            assert page.eval_on_selector("[data-scroll=ratings]", "box => box.scrollWidth <= box.clientWidth")
    if phone:
        page.locator("[data-chart=timeline]").evaluate("chart => chart.scrollIntoView({ block: 'center' })")
        before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for kind, y in [("touchStart", 400), *(("touchMove", y) for y in range(420, 600, 20)), ("touchEnd", None)]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 220, "y": y}] if y else []})
        page.wait_for_function("before => scrollY < before - 100", arg=before)
    assert reader.errors == []
    page.close()
