"""Filing, acting and looking up, in both databases."""

import csv
import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from monitor.cases import filing, times
from monitor.cases.actions import Assign, Close, Mute, Note, OvertakenError, Reopen, Take, act, watch_agent
from monitor.cases.decisions import as_csv, decisions, noise_by_kind
from monitor.cases.filing import SEVERITIES, note_position
from monitor.cases.reading import Filter, queue_figures, whole_case
from monitor.cases.words import Actor
from monitor.errors import MonitorError
from tests.cases.support import DAY, FIRST, SECOND, case_of, close, file, listed
from tests.web.results import alert, alerts


def words(store, case):
    return [entry["action"] for entry in whole_case(store, case)["log"]]


def test_an_agents_alerts_gather_while_its_case_is_open_and_every_action_is_logged(store):
    raised = [alert("a", 0, severity="low"), alert("a", 60, severity="high", priority=4.0), alert("a", 120)]
    file(store, *raised, alert("b"))
    began, case = datetime.now(UTC), case_of(store, "a")["id"]
    act(store, case, Take(), FIRST)
    act(store, case, Assign("analyst-2", note="Yours."), FIRST)
    act(store, case, Note(note="Asked the desk."), SECOND)
    close(store, "a", "explained", SECOND, "A new client.")
    file(store, alert("a", 180))

    whole = whole_case(store, case)
    assert (whole["status"], whole["verdict"], whole["owner"], whole["severity"]) == (
        "closed",
        "explained",
        "analyst-2",
        "high",
    )
    assert [{name: value for name, value in held.items() if name != "run"} for held in whole["alerts"]] == alerts(
        *raised
    ).to_dicts()
    assert words(store, case) == ["opened", "raised", "joined", "assigned", "assigned", "noted", "closed"]
    assert [(note["who"], note["text"]) for note in whole["notes"]] == [
        ("analyst-1", "Yours."),
        ("analyst-2", "Asked the desk."),
        ("analyst-2", "A new client."),
    ]
    assert all(began <= datetime.fromisoformat(entry["time"]) <= datetime.now(UTC) for entry in whole["log"][3:])
    assert case_of(store, "a", status="open")["alert_count"] == 1

    act(store, case, Reopen(), FIRST)
    assert whole_case(store, case)["verdict"] is None
    assert whole_case(store, case)["log"][:-1] == whole["log"]


@pytest.mark.parametrize("seed", range(3))
def test_cases_equal_a_plain_loop_whatever_the_batches_and_retries(store, seed, monkeypatch):
    monkeypatch.setattr(filing, "BATCH", 7)
    rng, expected, current, given = random.Random(seed), [], {}, []
    for _ in range(12):
        new = [
            alert(f"a{rng.randrange(6)}", 30 * (len(given) + n), severity=rng.choice(SEVERITIES), priority=rng.random())
            for n in range(rng.randrange(12))
        ]
        file(store, *given[rng.randrange(len(given) + 1) :], *new, *new[-1:])
        given += new
        for row in new:
            if row["agent"] not in current:
                expected.append(current.setdefault(row["agent"], []))
            current[row["agent"]].append(row)
        if current and current.pop(agent := rng.choice(sorted(current))):
            close(store, agent)

    def urgency(row):
        return SEVERITIES.index(row["severity"]), row["priority"]

    expected.sort(key=lambda rows: max(map(urgency, rows)), reverse=True)
    found = listed(store)
    assert [case["lead"]["id"] for case in found] == [max(rows, key=urgency)["id"] for rows in expected]
    for case, rows in zip(found, expected, strict=True):
        assert [held["id"] for held in whole_case(store, case["id"])["alerts"]] == [row["id"] for row in rows]
        assert case["status"] == ("open" if current.get(case["agent"]) is rows else "closed")


@pytest.mark.parametrize(
    ("read_until", "minutes", "model", "told_again"),
    [
        (0, 50, "old", True),  # a corrected file moves the alert
        (0, 70, "new", True),  # another model sees the same change later
        (0, 70, "old", False),  # the same model has gone on, and found something else
        (0, 90, "new", False),  # a change that began after the last alert
        (10 * DAY, 300, "new", True),  # the same day, in a history that had been read when it was decided
        (10 * DAY, 5 * DAY, "new", False),  # in that history, but nobody has decided on it
        (100, 90, "old", False),  # it began before the history's end, and was raised after
    ],
)
def test_what_was_decided_is_not_reopened_and_what_was_not_is_not_hidden(store, read_until, minutes, model, told_again):
    file(store, alert("a", 60, model_id="old"))
    note_position(store, "test", 0, "UTC", read_until and times.parsed(alert("a", read_until)["onset"]))
    case = close(store, "a")
    file(store, alert("a", minutes, model_id=model, severity="high"))
    assert len(listed(store, status="open")) == (not told_again)
    assert words(store, case) == ["opened", "closed", *["repeated"] * told_again]
    assert whole_case(store, case)["severity"] == "medium"


def test_a_muted_agents_alerts_are_kept_but_open_nothing_until_the_day_is_over(store):
    file(store, alert("a"), alert("b", muted=True))
    act(store, close(store, "a"), Mute(date(2025, 3, 4)), FIRST)
    file(store, alert("a", DAY + 300, severity="high"), zone="Asia/Tokyo")  # 23:20 on the 4th there
    assert listed(store, status="open") == []
    assert {case["agent"] for case in listed(store, status="muted")} == {"a", "b"}
    file(store, alert("a", DAY + 360, severity="low"), zone="Asia/Tokyo")
    case = case_of(store, "a", status="open")
    assert (case["alert_count"], case["severity"], words(store, case["id"])) == (2, "low", ["recorded", "opened"])
    act(store, case["id"], Mute(None), FIRST)
    assert case_of(store, "a", status="open")["muted_until"] is None


def test_filters(store):
    watch_agent(store, "c", True, FIRST)
    file(store, alert("a", 0, severity="low"), alert("a", 2 * DAY, instruments=["Y"], severity="low"))
    file(store, alert("b", DAY, severity="high"), alert("c", DAY + 420))
    note_position(store, "test", 0, "Asia/Tokyo")
    act(store, case_of(store, "b")["id"], Take(), SECOND)
    for wanted, agents in [
        ({}, "bca"),
        ({"newest": True}, "acb"),
        ({"severity": "medium"}, "bc"),
        ({"since": date(2025, 3, 4), "until": date(2025, 3, 4)}, "b"),
        ({"since": date(2025, 3, 5), "until": date.max}, "ca"),
        ({"until": date(2025, 3, 3)}, "a"),
        ({"instrument": "Y"}, "a"),
        ({"owner": "analyst-2"}, "b"),
        ({"owner": "-"}, "ca"),
        ({"watched": True}, "c"),
        ({"alert": "a-0"}, "a"),
        ({"owner": "-", "severity": "high"}, ""),
    ]:
        assert "".join(case["agent"] for case in listed(store, **wanted)) == agents, wanted
        assert queue_figures(store, Filter(**wanted))["matching"].get("open", 0) == len(agents)
    assert queue_figures(store, Filter())["owners"] == ["analyst-2"]
    file(store, alert("a", DAY, severity="low"))
    assert len(listed(store, since=date(2025, 3, 4), until=date(2025, 3, 4))) == 2
    assert [case["agent"] for case in listed(store, limit=2)] == ["b", "c"]
    assert words(store, case_of(store, "c")["id"]) == ["watched", "opened"]


def test_people_and_filers_at_once_lose_nothing(open_store):
    with ThreadPoolExecutor(6) as threads:
        stores = list(threads.map(lambda _: open_store(), range(6)))  # They all find the database empty.
        rows = [alert(agent, minutes) for agent in "ab" for minutes in range(10)]
        list(threads.map(lambda store: [file(store, row) for row in rows], stores))
        assert [case["alert_count"] for case in listed(stores[0])] == [10, 10]
        case = case_of(stores[0], "a")["id"]

        def work(number):
            actor = Actor(f"analyst-{number}", "token")
            for note in range(5):
                act(stores[number], case, Note(note=f"note {number} {note}"), actor)
            try:
                act(stores[number], case, Close("noise" if number % 2 else "escalated", note=f"why {number}"), actor)
            except OvertakenError as error:
                return str(error)

        refusals = list(threads.map(work, range(6)))
    (winner,), whole = [number for number, refusal in enumerate(refusals) if not refusal], whole_case(stores[0], case)
    assert whole["verdict"] == ("noise" if winner % 2 else "escalated")
    assert all(f"analyst-{winner} has closed it" in refusal for refusal in filter(None, refusals))
    assert len({note["text"] for note in whole["notes"]}) == 36


def test_a_decision_needs_a_reason_and_covers_only_the_alerts_that_were_shown(store):
    file(store, alert("a"), alert("a", 90))
    for refused, cause in [
        ({"note": " "}, "needs its reason"),
        ({"note": "x" * 20_001}, "up to 20,000"),
        ({"seen": 1}, "another alert"),
    ]:
        with pytest.raises(MonitorError, match=cause):
            close(store, "a", **refused)
    with pytest.raises(MonitorError, match="no case nope"):
        act(store, "nope", Take(), FIRST)
    assert [note["text"] for note in case_of(store, "a", status="open")["notes"]] == ["A reason."]


def test_decisions_and_the_share_of_noise(store):
    names = ["=cmd()", "nul\0", "c", "d"]
    file(store, *map(alert, names), alert("c", 90, kind="drift"), alert("undecided"))
    for name, verdict in zip(names, ["noise", "escalated", "noise", "noise"], strict=True):
        last = close(store, name, verdict, note='+1, "quoted"\nand é\0')
    act(store, last, Reopen(), SECOND)
    made, today = decisions(store, None, None), datetime.now(UTC).date()
    shares = {row["kind"]: (row["closed"], row["noise_share"]) for row in noise_by_kind(made)}
    assert shares == {"change": (3, 2 / 3), "drift": (1, 1), "all": (3, 2 / 3)}
    rows = list(csv.DictReader(io.StringIO(as_csv(made).decode("utf-8-sig"), newline="")))
    assert [(row["agent"], bool(row["reopened"])) for row in rows] == [
        ("'=cmd()", False),
        ("nul␀", False),
        ("c", False),
        ("d", True),
    ]
    assert (rows[2]["reason"], rows[2]["alerts"], rows[2]["who"]) == (
        '\'+1, "quoted"\nand é␀',
        "c-60 c-90",
        "analyst-1",
    )
    assert decisions(store, today - timedelta(1), today) == made
    assert decisions(store, today + timedelta(1), None) == decisions(store, None, today - timedelta(2)) == []
