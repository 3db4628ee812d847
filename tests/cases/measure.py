"""Times cases at scale: `python -m tests.cases.measure ALERTS.jsonl COUNT [DATABASE]`. It repeats the given alerts."""

import json
import sys
import tempfile
import time
from datetime import date
from itertools import cycle, islice
from pathlib import Path

from monitor.cases import times
from monitor.cases.actions import Close, act
from monitor.cases.decisions import decisions, noise_by_kind
from monitor.cases.filing import file_alerts
from monitor.cases.notify import Notifier
from monitor.cases.reading import Filter, list_cases, queue_figures, whole_case
from monitor.cases.store import Store
from monitor.settings.cases import CaseSettings, NotifySettings
from tests.cases.fixtures import Receiver
from tests.cases.support import FIRST

ALERTS_A_CASE = 5


def timed(label, work):
    began = time.perf_counter()
    result = work()
    print(f"{time.perf_counter() - began:8.3f} s  {label}")
    return result


def main(sample, count, database=None):
    rows = islice(cycle(map(json.loads, Path(sample).read_text().splitlines())), int(count))
    start, agents = times.parsed("2025-01-01T00:00Z"), int(count) // ALERTS_A_CASE
    moments = (times.iso(start + 60 * times.SECOND * number) for number in range(int(count)))
    alerts = [
        row | {"id": f"{number:016x}", "agent": f"0x{number % agents:040x}", "onset": moment, "time": moment}
        for number, (row, moment) in enumerate(zip(rows, moments, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store.of_name(folder, CaseSettings(database=database or f"sqlite:///{folder}/cases"))
        notifier, some = Notifier(NotifySettings(urls=[Receiver().url])), {"status": "open", "limit": 40}
        timed("filing them", lambda: file_alerts(store, alerts, {}, "UTC"))
        timed("one digest of them", lambda: notifier.send(store, "http://127.0.0.1"))
        filtered = Filter(**some, since=date(2025, 1, 1), instrument=alerts[0]["instruments"][0], owner="-")
        for label, wanted in (("the queue", Filter(**some)), ("the queue, filtered", filtered)):
            timed(label, lambda wanted=wanted: (list_cases(store, wanted), queue_figures(store, wanted)))
        found = timed("all cases", lambda: list_cases(store, Filter()))[:1000]
        timed("one case", lambda: whole_case(store, found[0]["id"]))
        close = Close("noise", note="A reason.")
        timed(f"closing {len(found):,} cases", lambda: [act(store, case["id"], close, FIRST) for case in found])
        timed("their share of noise", lambda: noise_by_kind(decisions(store, None, None)))


if __name__ == "__main__":
    main(*sys.argv[1:])
