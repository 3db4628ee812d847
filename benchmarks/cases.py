"""Cases at scale, in both databases. The alerts of the simulated market are repeated under wallet addresses."""

import json
import time
from datetime import date
from itertools import cycle

from msgspec.structs import replace

from benchmarks.inputs import fills, model, scratch
from benchmarks.measure import monitor, table
from monitor.cases import times
from monitor.cases.actions import Close, act
from monitor.cases.decisions import decisions, noise_by_kind
from monitor.cases.filing import file_alerts
from monitor.cases.notify import Notifier
from monitor.cases.reading import Filter, list_cases, queue_figures, whole_case
from monitor.cases.store import Store
from monitor.cases.words import local_actor
from monitor.settings.cases import CaseSettings, NotifySettings
from tests.cases.servers import PostgreSQL, Receiver

ALERTS, CASES, CLOSED = 150_000, 100_000, 1000


def repeated(sample):
    start = times.parsed("2025-01-01T00:00Z")
    moments = (times.iso(start + 60 * times.SECOND * number) for number in range(ALERTS))
    return [
        row | {"id": f"{number:016x}", "agent": f"0x{number % CASES:040x}", "onset": moment, "time": moment}
        for number, (moment, row) in enumerate(zip(moments, cycle(sample)))
    ]


def timed(work):
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.3f}"


def screen(store, wanted):
    """What the page asks for."""
    return list_cases(store, wanted), queue_figures(store, wanted)


def steps(database, alerts):
    with Store.of_name("bench", CaseSettings(database=database)) as store, Receiver() as receiver:
        notifier, close = Notifier(NotifySettings(urls=[receiver.url])), Close("noise", note="A reason.")
        usual = Filter(status="open", limit=40)
        wanted = replace(usual, since=date(2025, 1, 1), instrument=alerts[0]["instruments"][0])
        yield "Filing them all", timed(lambda: file_alerts(store, alerts, {}, "UTC"))
        yield "One digest of them", timed(lambda: notifier.send(store, "http://127.0.0.1"))
        yield "The queue's first screen", timed(lambda: screen(store, usual))
        yield "The same, newest first", timed(lambda: screen(store, replace(usual, newest=True)))
        yield "The same, filtered", timed(lambda: screen(store, wanted))
        yield "Listing all cases", timed(lambda: list_cases(store, Filter()))
        some = [case["id"] for case in list_cases(store, Filter(limit=CLOSED))]
        yield "One case", timed(lambda: whole_case(store, some[0]))
        yield f"Closing {CLOSED:,}", timed(lambda: [act(store, case, close, local_actor()) for case in some])
        yield "Their share of noise", timed(lambda: noise_by_kind(decisions(store, None, None)))


def main():
    with scratch() as folder, PostgreSQL() as server:
        monitor("replay", fills("usual"), "--model", model(), "--out", folder / "replay", "--no-report")
        alerts = repeated(map(json.loads, (folder / "replay" / "alerts.jsonl").read_text().splitlines()))
        sqlite, postgresql = (dict(steps(url, alerts)) for url in (f"sqlite:///{folder}/cases", server.new_database()))
    title = f"{ALERTS:,} alerts in {CASES:,} cases: seconds by the clock"
    table(title, ["", "SQLite", "PostgreSQL"], ((step, sqlite[step], postgresql[step]) for step in sqlite))
