"""`monitor demo`, watched to its end."""

import json
import os
import pty
import re
import signal
import subprocess
import urllib.request

from tests.support import COMMAND


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job inherits that it is ignored.


def test_the_demo_serves_while_it_streams_finds_planted_changes_and_stays_until_ctrl_c(cut_off, tmp_path):
    command, (screen, terminal) = [*COMMAND, "demo", "--seconds", "8", "--port", "0", "--no-browser"], pty.openpty()
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=terminal, preexec_fn=heed_ctrl_c) as demo,
        os.fdopen(screen) as lines,
    ):
        os.close(terminal)
        try:
            url = next(match[1] for line in lines if (match := re.search(r"Open (http\S+)", line)))
            said = next(lines)
            metrics = urllib.request.urlopen(url + "/metrics").read().decode()
            cut_off.open(url)
            while "until Ctrl-C" not in said:
                said += next(lines)
            cut_off.sees(re.compile("^Ended"), "header")
            assert demo.poll() is None
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    results = tmp_path / "monitor-demo" / "replay"
    assert re.search(r"^monitor_orders_total [1-9]", metrics, re.MULTILINE)
    alerts = list(map(json.loads, (results / "alerts.jsonl").read_text().splitlines()))
    assert all(alert["summary"] in said for alert in alerts)
    found, planted = map(int, re.search(r"Found (\d+) of (\d+) planted changes", said).groups())
    assert found >= planted - 1 > 3
    assert "Found 9 of 9 planted incidents" in said
    assert str(results / "report.html") in said

    # The server has gone, and the page has all that it needs.
    summary = json.loads((results / "summary.json").read_text())
    assert all(f"{summary[name]:,}\n{name}" in cut_off.go("#overview") for name in ("alerts", "windows", "orders"))
    assert alerts[0]["summary"] in cut_off.go(f"#agent/{alerts[0]['agent']}/{alerts[0]['id']}")
    assert f"{summary['notices']:,}\nnotices" in cut_off.go("#overview")
    shown = {"second_account": "likely\t", "successor": "resembles agent", "silence": "did not trade"}
    shown |= {"liquidation": "was liquidated", "loss": "realised a loss", "self": "gathered on itself"}
    shown |= {kind: f"gathered on {kind}" for kind in ("counterparty", "instrument")}
    for incident in json.loads((results.parent / "market" / "truth.json").read_text())["incidents"]:
        agent = incident["agent"] or incident["liquidated"][0]
        assert shown.get(incident["kind"], "was liquidated") in cut_off.go(f"#agent/{agent}")
    assert f"{summary['rows']:,} rows" in cut_off.go("#input")
    assert cut_off.page.inner_text("#source").startswith("Ended")
