"""Notices in the queue, in both databases."""

import pytest

from monitor.cases.actions import Take, act
from monitor.cases.notices import CRASH, CROWD, file_notices
from monitor.cases.reading import escalated_agents, whole_case
from monitor.cases.times import SECOND, parsed
from monitor.notices.writer import NoticeWriter
from monitor.settings.config import Config
from tests.cases.support import FIRST, case_of, close, file, listed
from tests.web.results import alert

START = parsed(alert("a", 0)["time"])


def notice(agent, minute=0, kind="liquidation"):
    time = START + 60 * minute * SECOND
    return NoticeWriter(Config()).notice(kind, str(agent), time, time, "medium", f"{agent} at {minute}")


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
    merged = whole_case(store, case_of(store, "2")["id"])["log"][-1]
    assert (merged["action"], merged["into"]) == ("merged", case_of(store, CRASH)["id"])
