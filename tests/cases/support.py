from monitor.cases import actions
from monitor.cases.filing import file_alerts
from monitor.cases.reading import Filter, list_cases
from monitor.cases.words import MARKET_WIDE, Actor
from tests.web.results import alerts

FIRST, SECOND = Actor("analyst-1", "token"), Actor("analyst-2", "token")
DAY = 24 * 60  # In the minutes of `alert`.


def file(store, *rows, zone="UTC"):
    file_alerts(store, alerts(*rows).to_dicts(), {"name": "orders"}, zone)


def listed(store, **wanted):
    return list_cases(store, Filter(**wanted))


def case_of(store, agent, **wanted):
    (case,) = (case for case in listed(store, agent=agent, **wanted) if case["agent"] not in {*MARKET_WIDE} - {agent})
    return case


def close(store, agent, verdict="noise", actor=FIRST, note="A reason.", **more):
    case = case_of(store, agent, status="open")["id"]
    actions.act(store, case, actions.Close(verdict, note=note, **more), actor)
    return case
