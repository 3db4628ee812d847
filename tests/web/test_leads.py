"""Notices, look-alikes and an alert's dealings, in Chromium: on the agent's page, the overview and in cases."""

import pytest

from monitor.analysis.together import changed_together
from monitor.cases.notices import CROWD, file_notices
from monitor.cases.reading import whole_case
from monitor.cases.words import CRASH
from monitor.cli.cases.reporting import headline
from monitor.settings.config import Config
from monitor.settings.service import ServiceSettings
from monitor.web import parts
from monitor.web.case_file import Exporter
from monitor.web.live import LivePage
from monitor.web.service import Service
from tests.cases.support import case_of, file
from tests.web.results import alert, alerts, links, notice, notices, random_windows
from tests.web.test_cases import SCRIPT, only_sqlite, serving


@pytest.fixture
def live(reader):
    page = LivePage(None, Config())
    page.add(windows=random_windows(300))
    with Service(ServiceSettings(port=0), page.routes) as service:
        yield page, service.url
        reader.page.goto("about:blank")


def test_notices_and_links_are_shown_as_text_also_of_an_agent_without_a_window(reader, live):
    page, url = live
    reader.open(f"{url}/#agent/a0")
    reader.sees("profiles, which have not been read")
    crash = [notice(f"c{n}", minutes=90 + n) for n in range(30)]
    heir = notice(SCRIPT, "successor", related="a1", summary="It resembles a1.")
    pairs = ("a0", "a2", 0.412), ("a0", SCRIPT, 0.1), (SCRIPT, "a1", 0.993), ("a1", SCRIPT, 0.993)
    page.add(notices=notices(*crash, heir, notice("a1", "silence")), look_alikes=links(*pairs))
    reader.sees("No likely match")
    shown = reader.drawn()
    assert "a2\t0.412\t\tits hours; its instruments" in shown and "a lead, not proof" in shown
    assert "Notices" not in shown

    shown = reader.go("#overview")
    for text in "32\nnotices", "Liquidation 30", "It resembles a1.", "agent a1 had a silence", "1 pair among 3 agents":
        assert text in shown
    assert "It resembles a1." in reader.go("#agent/a1")
    reader.page.click(".notice a:has-text('script')")
    reader.sees("No window here")
    shown = reader.drawn()
    assert f"Agent {SCRIPT}" in shown and "a1\t0.993\tlikely" in shown and "No likely match" not in shown
    assert "Nothing to compare" in reader.go("#agent/c3")
    reader.go("#agent/a0")
    page.add(notices=notices(notice("a0", "successor", related="a2")))
    reader.sees("No likely match by behaviour alone. The successor notice")


def test_the_page_and_explain_agree_on_who_else_changed(reader, live, monkeypatch):
    monkeypatch.setattr(parts, "TABLED_ALERTS", 1)
    page, url = live
    values = [{"name": SCRIPT, "before": 10, "after": 900, "count_before": 1, "count_after": 30}]
    gathered = [{"on": "counterparty", "name": SCRIPT, "before": 0.1, "after": 1}]
    own = alert("a0", 200, severity="high", by_counterparty=values, gathered=gathered, instruments=["X", "Y"])
    others = [alert(f"b{minutes}", minutes, by_counterparty=values) for minutes in (119, 120, 210, 280, 281)]
    raised = alerts(own, *others, alert("a1", 200, instruments=["Z"]), alert("a0", 230))
    page.add(alerts=raised)
    reader.open(f"{url}/#agent/a0")
    assert reader.page.inner_text("tr.gathered").split()[-4:] == ["1", "100%", "30", "100%"]
    named = reader.page.locator("[data-scroll^=others] .agent").all_inner_texts()
    assert named == changed_together(own, raised)["agent"].to_list() and set(named) == {"b120", "b210", "b280"}
    assert "monitor explain b210-210" in reader.go("#agent/b210")


@only_sqlite
def test_cases_of_notices_and_of_a_crash(reader, store, tmp_path):
    def file_these(*rows):
        file_notices(store, notices(*rows).to_dicts(), {"name": "orders"}, "UTC")

    def windows_of(agent):
        assert agent != CRASH
        return None, []

    file(store, alert("a", 30))
    file_these(notice("a", "silence"), notice("early"))
    file_these(*(notice(f"c{n}", minutes=61) for n in range(CROWD)))
    crash, early, mixed = (case_of(store, agent) for agent in (CRASH, "early", "a"))
    assert headline(crash).endswith(f"  Market-wide liquidations and losses: open, medium, {CROWD + 1} notices")
    assert f"agent early: merged into {crash['id']}" in headline(early) and "1 alert, 1 notice" in headline(mixed)

    with serving(store)[1] as service:
        shown = reader.open(f"{service.url}/#cases")
        assert "2 open cases" in shown and "Market-wide liquidations and losses" in shown and "(market" not in shown
        shown = reader.go(f"#case/{mixed['id']}")
        for text in "had a silence", "6 times as often", "opened it on an alert", "added a notice", "Mute until":
            assert text in shown
        assert "merged it into the market-wide case" in reader.go(f"#case/{early['id']}")
        reader.page.click(".log a")
        reader.sees(f"{CROWD + 1} agents had such a notice")
        assert "Mute until" not in reader.drawn() and "(market" not in reader.drawn()
        reader.page.fill("textarea", "A crash.")
        reader.page.click("button:text-is('Explained')")
        reader.sees("closed it as explained")
        assert "Market-wide liquidations and losses\texplained" in reader.go("#cases")
        reader.page.goto("about:blank")

    exporter = Exporter(Config(), windows_of)
    content, gaps = exporter.case_file(whole_case(store, crash["id"]), "analyst-1")
    (tmp_path / "case.html").write_bytes(content)
    assert gaps == []
    reader.requests.clear()
    shown = reader.open((tmp_path / "case.html").as_uri())
    assert all(f"agent {agent} had a liquidation" in shown for agent in ("early", "c0", f"c{CROWD - 1}"))
    (gap,) = exporter.case_file(whole_case(store, mixed["id"]), "analyst-1")[1]
    assert "alert a-30" in gap
