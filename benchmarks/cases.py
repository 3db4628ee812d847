"""Cases at scale, in both databases. The alerts of the simulated market are repeated under wallet addresses."""

import json
import time
from datetime import date
from functools import partial
from itertools import cycle

from msgspec.structs import replace

from benchmarks import measure
from benchmarks.inputs import replayed, scratch
from monitor.cases import times
from monitor.cases.actions import Close, act
from monitor.cases.decisions import decisions, noise_by_kind
from monitor.cases.filing import file_alerts
from monitor.cases.notices import file_notices
from monitor.cases.notify import Notifier
from monitor.cases.reading import Filter, list_cases, queue_figures, whole_case
from monitor.cases.store import Store
from monitor.cases.words import local_actor
from monitor.settings.cases import CaseSettings, NotifySettings
from tests.cases.servers import PostgreSQL, Receiver

SIZES, CLOSED = (10_000, 100_000), 200
timed = partial(measure.timed, clock=time.perf_counter)


def repeated(name, count, agents, **fields):
    """A minute apart."""
    sample = map(json.loads, (replayed() / f"{name}.jsonl").read_text().splitlines())
    start = times.parsed("2025-01-01T00:00Z")
    moments = (times.iso(start + 60 * times.SECOND * number) for number in range(count))
    return [
        row | fields | {"id": f"{name[0]}{n:015x}", "agent": f"0x{n % agents:040x}", "onset": moment, "time": moment}
        for n, (moment, row) in enumerate(zip(moments, cycle(sample)))
    ]


def screen(store, wanted):
    """What the page asks for."""
    return list_cases(store, wanted), queue_figures(store, wanted)


def steps(database, cases):
    alerts, notices = repeated("alerts", cases * 3 // 2, cases), repeated("notices", cases // 10, cases, kind="loss")
    with Store.of_name("bench", CaseSettings(database=database)) as store, Receiver() as receiver:
        notifier, close = Notifier(NotifySettings(urls=[receiver.url])), Close("noise", note="A reason.")
        usual = Filter(status="open", limit=40)
        wanted = replace(
            usual, since=date(2025, 1, 1), until=date(2025, 12, 31), instrument=alerts[0]["instruments"][0]
        )
        yield "Filing 1.5 alerts a case", timed(file_alerts, store, alerts, {}, "UTC")
        yield "Filing a notice for a tenth of them", timed(file_notices, store, notices, {}, "UTC")
        yield "One digest of them", timed(notifier.send, store, "http://127.0.0.1")
        yield "The queue's first screen", timed(screen, store, usual)
        yield "The same, newest first", timed(screen, store, replace(usual, newest=True))
        yield "The same, by day and instrument", timed(screen, store, wanted)
        command = partial(measure.monitor, "cases", "list", "--topic", "bench", cases__database=database)
        yield "`monitor cases list`, with its start", command().wall
        yield "The same with `--json`, which gives all", command("--json").wall
        some = [case["id"] for case in list_cases(store, Filter(limit=CLOSED))]
        yield "One case", timed(whole_case, store, some[-1])
        yield f"Closing {CLOSED:,}", timed(lambda: [act(store, case, close, local_actor()) for case in some])
        yield "Their share of noise", timed(lambda: noise_by_kind(decisions(store, None, None)))


def main():
    with scratch() as folder, PostgreSQL() as server:
        databases = {
            "SQLite": lambda cases: f"sqlite:///{folder}/{cases}",
            "PostgreSQL": lambda _: server.new_database(),
        }
        found = {f"{name}, {n:,}": dict(steps(new(n), n)) for name, new in databases.items() for n in SIZES}
    columns = list(found.values())
    rows = ((step, *(f"{column[step]:.2f}" for column in columns)) for step in columns[0])
    measure.table("So many cases: seconds by the clock", ["", *found], rows)
