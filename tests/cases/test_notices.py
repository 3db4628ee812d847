"""Notices in the queue, in both databases."""

from datetime import date

import pytest

from monitor.cases.actions import Mute, Take, act
from monitor.cases.notices import CRASH, CROWD, file_notices, surveyed_notices
from monitor.cases.reading import escalated_agents, whole_case
from monitor.cases.times import SECOND, parsed
from monitor.cases.words import SUCCESSION
from monitor.cli.serve.surveys import Surveys
from monitor.notices.writer import NoticeWriter
from monitor.settings.config import Config
from monitor.web.live import LivePage
from tests.cases.support import DAY, FIRST, case_of, close, file, listed
from tests.web.results import alert

START = parsed(alert("a", 0)["time"])


def notice(agent, minute=0, kind="liquidation", severity="medium"):
    time = START + 60 * minute * SECOND
    return NoticeWriter(Config()).notice(kind, str(agent), time, time, severity, f"{agent} at {minute}")


def tell(store, *notices):
    return file_notices(store, notices, {"name": "orders"}, "UTC")


def test_a_notice_joins_its_agents_case_once(store):
    file(store, alert("a", 0))
    assert tell(store, notice("a", 5), notice("b", 5)) == [notice("a", 5), notice("b", 5)]
    assert tell(store, notice("a", 5)) == []
    assert {case["agent"]: case["alert_count"] for case in listed(store, status="open")} == {"a": 2, "b": 1}


def test_a_decision_on_one_finding_hides_no_other(store):
    file(store, alert("a", 10))
    tell(store, notice("b", 10))
    close(store, "a"), close(store, "b", "escalated")
    tell(store, notice("a", 5))
    file(store, alert("b", 5))
    assert {case["agent"] for case in listed(store, status="open")} == {"a", "b"}
    assert escalated_agents(store) == {"b": START + 600 * SECOND}


@pytest.mark.parametrize("at_once", [1, 7, 60])
def test_a_crash_is_one_entry_however_it_arrives(store, at_once):
    crash = [notice(number // 2, number, ("liquidation", "loss")[number % 2]) for number in range(60)]
    for first in range(0, len(crash), at_once):
        tell(store, *crash[first : first + at_once])
    tell(store, notice("later", 200), notice("silent", 30, "silence"))
    queue = {case["agent"]: case["alert_count"] for case in listed(store, status="open")}
    assert queue == {CRASH: 60, "later": 1, "silent": 1}


def test_a_case_with_more_in_it_stays_in_the_queue(store):
    file(store, alert("0", 0))
    tell(store, *map(notice, range(CROWD - 1)))
    assert len(listed(store, status="open")) == CROWD - 1
    act(store, case_of(store, "1")["id"], Take(), FIRST)
    tell(store, notice("last"))
    assert {case["agent"] for case in listed(store, status="open")} == {"0", "1", CRASH}
    assert {case["agent"] for case in listed(store, agent="2")} == {"2", CRASH}
    merged = whole_case(store, case_of(store, "2")["id"])["log"][-1]
    assert (merged["action"], merged["into"]) == ("merged", case_of(store, CRASH)["id"])


def crash(minute=0, agents=range(CROWD), kinds=("liquidation",)):
    return [notice(agent, minute, kind) for agent in agents for kind in kinds]


def queue(store):
    return [(case["agent"], case["alert_count"]) for case in listed(store, status="open")]


@pytest.mark.parametrize("at_once", [1, 100])
def test_a_crash_buries_no_loss_of_an_agent_that_it_did_not_liquidate(store, at_once):
    told = [*crash(0, range(20), ("loss", "liquidation")), notice("unrelated", 5, "loss")]
    for first in range(0, len(told), at_once):
        tell(store, *told[first : first + at_once])
    assert dict(queue(store)) == {CRASH: 40, "unrelated": 1}


def test_a_loss_past_the_set_amount_stands_out_of_a_crowd_of_lesser_ones(store):
    tell(store, *crash(kinds=["loss"]), notice("ruined", 5, "loss", "high"))
    assert queue(store) == [("ruined", 1), (CRASH, CROWD)]


def test_the_next_crash_has_a_case_of_its_own_and_merges_the_same_agents_again(store):
    for each in [*crash(), *crash(3 * DAY)]:
        tell(store, each)
    assert queue(store) == [(CRASH, CROWD)] * 2


def test_a_market_wide_case_can_be_muted(store):
    tell(store, *crash())
    act(store, case_of(store, CRASH)["id"], Mute(date(2100, 1, 1)), FIRST)
    close(store, CRASH)
    tell(store, *crash(3 * DAY))
    assert queue(store) == []


@pytest.mark.parametrize(("apart", "expected"), [(DAY, set(map(str, range(CROWD)))), (1, {SUCCESSION})])
def test_successors_of_one_run_are_one_event_only_if_they_began_together(store, apart, expected):
    found = {"time": notice("a", 30 * DAY)["time"]}
    tell(store, *(notice(agent, agent * apart, "successor") | found for agent in range(CROWD)))
    assert dict(queue(store)).keys() == expected


def test_a_crash_leads_the_medium_cases_and_a_notice_is_in_their_middle(store):
    file(store, *(alert(str(priority), 0, severity="medium", priority=priority) for priority in (1.5, 2.9)))
    tell(store, *crash(), notice("silent", 0, "silence"))
    assert [agent for agent, _ in queue(store)] == [CRASH, "2.9", "silent", "1.5"]


def test_a_restarted_server_shows_each_filed_silence_and_successor_once(store, monkeypatch):
    surveyed = [*crash(kinds=["silence"]), notice("0", 0, "successor")]
    for each in [notice("0"), *surveyed]:
        tell(store, each)
    assert sorted(each["id"] for each in surveyed_notices(store)) == sorted(each["id"] for each in surveyed)
    page, shown = LivePage(None, Config()), []
    monkeypatch.setattr(page, "add", lambda notices: shown.extend(notices.to_dicts()))
    Surveys("orders", None, Config(), page, store)
    assert sorted(shown, key=str) == sorted(surveyed, key=str)
