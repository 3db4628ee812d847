"""The live page and `monitor serve`."""

import shutil
import urllib.error
import urllib.request

import polars as pl
import pytest

from monitor.events import REJECTED
from monitor.settings.config import Config
from monitor.settings.service import ServiceSettings
from monitor.web.live import LivePage
from monitor.web.service import Service
from tests.kafka.rig import replay_alerts
from tests.web.browser import Reader
from tests.web.results import alert, alerts, random_windows


def test_an_alert_arrives_and_the_readers_choices_stay(reader):
    live, page, windows = LivePage(None, Config()), reader.page, random_windows(600)
    with Service(ServiceSettings(port=0), live.routes) as service:
        assert "Waiting for the first window" in reader.open(service.url)
        live.add(windows=windows[:300], alerts=alerts(alert("a1"), alert("a2", severity="low")))
        page.click("text=Medium 1")
        live.add(windows=windows[300:], alerts=alerts(alert("a4", 900)))
        page.wait_for_selector("a.alert >> text=agent a4 trades 6 times as often")
        assert page.locator("a.alert").count() == 2
        page.click("a.alert")
        assert "Look-alikes" in reader.drawn()

        live.add(rejected=pl.DataFrame([("orders[0] at 7", "not_json", "it ends early", "{")], REJECTED, orient="row"))
        reader.go("#input")
        page.wait_for_selector("text=it ends early")
        assert "No model here" in reader.go("#model")
        assert "It needs the model" in reader.go("#clusters")
        page.goto("about:blank")


def test_a_folder_is_followed_behind_its_token(browser, serve, replayed, tmp_path):
    folder = shutil.copytree(replayed, tmp_path / "replay")
    server = serve("--from", folder, MONITOR_SERVICE__TOKEN="open sesame")
    assert server.url.startswith("http://127.0.0.1:")
    for path in ("/", "/data?part=core"):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url + path)

    reader = Reader(browser, http_credentials={"username": "analyst", "password": "open sesame"})
    first = replay_alerts(folder).row(0, named=True)
    reader.open(server.url + "/#overview")
    assert first["summary"] in reader.page.text_content(".alerts")  # It may be folded into a market-wide event.
    alerts(first | {"summary": "The next replay found this."}).write_ndjson(folder / "alerts.jsonl")
    (folder / "summary.json").touch()
    reader.page.wait_for_selector("text=The next replay found this.")
    assert reader.page.inner_text("#source").startswith("Finished replay, data to")
    (folder / "summary.json").write_text("{damaged")
    reader.page.wait_for_selector("#warnings >> text=/This is an earlier replay.*damaged/")
    assert reader.errors == []
    server.stop()
    reader.page.wait_for_selector("text=Disconnected")
    reader.page.close()


def test_what_serve_refuses(serve, replayed, tmp_path):
    assert "either --from" in serve().error()
    assert "no finished replay" in serve("--from", tmp_path).error()
    assert "MONITOR_SERVICE__TOKEN" in serve("--from", replayed, "--host", "0.0.0.0").error()
