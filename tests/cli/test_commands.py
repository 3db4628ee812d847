import json
import re
import subprocess
import sys
import urllib.request

import pytest

from tests.support import COMMAND


def test_the_demo_serves_while_it_streams_and_finds_planted_changes(tmp_path):
    command = [*COMMAND, "demo", "--seconds", "8", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        url = next(match[1] for line in demo.stdout if (match := re.search(r"Open (http\S+)", line)))
        first_alert = next(demo.stdout)
        metrics, page = (urllib.request.urlopen(url + path).read().decode() for path in ("/metrics", "/"))
        rest = demo.stdout.read()
    assert demo.returncode == 0
    assert re.search(r"^monitor_orders_total [1-9]", metrics, re.MULTILINE)
    assert "<html" in page
    alerts = (tmp_path / "monitor-demo" / "replay" / "alerts.jsonl").read_text().splitlines()
    assert all(json.loads(alert)["summary"] in first_alert + rest for alert in alerts)
    found, planted = map(int, re.search(r"Found (\d+) of (\d+) planted changes", rest).groups())
    assert found >= planted - 1 > 3
    assert str(tmp_path / "monitor-demo" / "replay" / "report.html") in rest


@pytest.mark.parametrize("arguments", [["--help"], ["check", "orders.parquet"]])
def test_light_commands_import_no_heavy_library(market, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], cwd=market, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "sklearn", "river"}
