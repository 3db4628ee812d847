"""Working on cases in Chromium."""

import csv
import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import trustme
from starlette.responses import HTMLResponse
from starlette.routing import Route

from monitor.cases.actions import Take, act
from monitor.cases.reading import whole_case
from monitor.settings.config import Config
from monitor.settings.service import ServiceSettings
from monitor.web.case_file import Exporter
from monitor.web.case_routes import CaseRoutes
from monitor.web.live import LivePage
from monitor.web.service import Service
from tests.cases.support import DAY, SECOND, case_of, close, file
from tests.cases.test_commands import Desk
from tests.kafka.broker import free_port
from tests.kafka.rig import until
from tests.ops.support import get
from tests.support import require
from tests.web.browser import Reader
from tests.web.results import alert

SCRIPT = "</script><img src=x onerror=alert(1)>"
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
    location /monitor/ {{
      auth_basic monitor; auth_basic_user_file people;
      proxy_set_header X-Forwarded-User $remote_user;
      proxy_pass {server}/;
    }}
  }}
}}
"""


def serving(store, **settings):
    live = LivePage(None, Config())
    live.cases = 0
    routes = CaseRoutes(store, Exporter(Config(), lambda agent: (None, []))).routes
    return live, Service(ServiceSettings(port=0, **settings), [*live.routes, *routes])


@contextmanager
def tls_proxy(folder, server):
    port = free_port()
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    (folder / "people").write_text("analyst-2:{PLAIN}open sesame\n")
    (folder / "nginx.conf").write_text(NGINX.format(port=port, server=server))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [
        require("nginx", "install Debian's nginx-light package"),
        "-p",
        folder,
        "-c",
        "nginx.conf",
        "-e",
        "stderr",
    ]
    with subprocess.Popen(command) as nginx:
        try:
            until(lambda: listens() or nginx.poll() is not None, "nginx")
            yield f"https://127.0.0.1:{port}/monitor/"
        finally:
            nginx.terminate()


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)  # The other tests here use SQLite.
def test_a_nights_job_ends_in_a_message_a_click_a_decision_and_an_export(
    browser, database, receiver, market, model_folder, serve, tmp_path
):
    port, fills = free_port(), market / "orders.parquet"
    desk = Desk(tmp_path, cases__database=database, notify__urls=json.dumps([receiver.url]))
    server_url = f"http://127.0.0.1:{port}"
    with tls_proxy(tmp_path, server_url) as url:
        night = fills, "--model", model_folder, "--out", desk.history, "--append", "--no-report"
        desk.run("replay", *night, MONITOR_NOTIFY__LINK=url)
        settings = desk.environment | {"MONITOR_SERVICE__USER_HEADER": "X-Forwarded-User"}
        assert serve("--from", desk.history, "--port", port, **settings).get("/")[0] == 403
        link = next(word for word in receiver.take()[0]["message"].split() if "#case/" in word)
        case, *others = desk.listed()

        login = {"username": "analyst-2", "password": "open sesame"}
        reader = Reader(browser, http_credentials=login, ignore_https_errors=True)
        assert case["summary"] in reader.open(link)
        reader.page.click("button:text-is('Take')")
        reader.sees("analyst-2 took it")
        reader.page.fill("textarea", f"Sent on. {SCRIPT}")
        reader.page.click("button:text-is('Escalated')")
        reader.sees("analyst-2 closed it as escalated")
        exported = shutil.copy(reader.saves("Export case"), tmp_path / "case.html")
        assert f"{len(others)} open case" in reader.go("#cases")
        with reader.saves("Export decisions").open(encoding="utf-8-sig") as decided:
            assert [(r["case"], r["who"], r["via"]) for r in csv.DictReader(decided)] == [
                (case["id"], "analyst-2", "proxy")
            ]
        assert reader.errors == []
        reader.page.close()

    reader = Reader(browser)
    text = reader.open(exported.as_uri())
    assert all(part in text for part in (case["summary"], SCRIPT, case["lead"]["model_id"], "fills around its onset"))
    assert reader.traces("drift")[1]["y"] and reader.page.locator("textarea, main img").count() == 0
    assert reader.page.evaluate("core.agents.map(({ agent }) => agent)") == [case["agent"]]
    with reader.saves("Export CSV").open(encoding="utf-8-sig") as orders:
        assert {(row["agent"], row["period"]) for row in csv.DictReader(orders)} == {
            (case["agent"], "before"),
            (case["agent"], "after"),
        }
    assert reader.errors == [] and all(url.startswith(("file:", "blob:")) for url in reader.requests)
    reader.page.close()


def test_an_export_says_which_evidence_has_gone_and_takes_it_from_elsewhere(reader, market, replayed, tmp_path):
    desk = Desk(tmp_path)
    runs = shutil.copytree(replayed, desk.history) / "runs.jsonl"
    runs.write_text(runs.read_text().replace(str(market), str(tmp_path / "gone")))
    case = desk.listed()[0]
    assert "changed or went" in desk.cases("export", case["id"], "--out", "bare.html")
    text = reader.open((tmp_path / "bare.html").as_uri())
    assert "changed or went" in text and case["summary"] in text
    assert desk.cases("export", case["id"], market / "orders.parquet").startswith("Wrote case")


@only_sqlite
def test_the_queue_and_its_filters(reader, store):
    file(
        store,
        alert("a", severity="low"),
        alert(SCRIPT, DAY, severity="high", instruments=["Y"]),
        alert("c"),
        alert("d"),
    )
    act(store, case_of(store, "c")["id"], Take(), SECOND)
    close(store, "d")
    (_, service), page = serving(store), reader.page

    def shows(*agents):
        script = "names => String([...document.querySelectorAll('.cases bdi.agent')].map((a) => a.title)) == names"
        page.wait_for_function(script, arg=list(agents))

    with service:
        assert "3 open cases" in reader.open(service.url)
        shows(SCRIPT, "c", "a")
        assert "100%" in page.inner_text("[data-scroll=noise]") and page.locator("main img").count() == 0
        page.select_option("[aria-label=Severity]", "Medium or high")
        shows(SCRIPT, "c")
        page.select_option("[aria-label=Owner]", "analyst-2")
        shows("c")
        page.fill("[aria-label=Instrument]", "Y")
        page.press("[aria-label=Instrument]", "Enter")
        reader.sees("It hides 3 open cases")
        page.click("text=Clear it")
        page.fill("[aria-label='Alerts until']", "2025-03-03")
        shows("c", "a")

        page.click(".cases a >> nth=1")
        page.click("text=Put on the watch list")
        reader.sees("put the agent on the watch list")
        page.fill("[aria-label='Mute until']", "2025-04-01")
        page.click("button:text-is('Mute until')")
        reader.sees("muted the agent until 2025-04-01")
        page.fill("[aria-label='Assign to']", "analyst-2")
        page.click("button:text-is('Assign')")
        reader.sees("gave it to analyst-2")
        page.go_back()
        page.select_option("[aria-label='Watch list']", "Watch list")
        shows("a")

        assert "No such case here" in reader.go("#case/nope")
        assert "Its case keeps it as it was shown" in reader.go("#agent/d/d-60")
        page.goto("about:blank")


@only_sqlite
def test_a_colleague_or_an_alert_that_comes_first_costs_no_word(cut_off, store):
    file(store, alert("a"))
    (live, service), page, case = serving(store), cut_off.page, case_of(store, "a")["id"]
    with service:
        cut_off.open(f"{service.url}/#case/{case}")
        page.click("button:text-is('Noise')")
        cut_off.sees("a decision needs its reason")
        page.click("textarea")
        page.keyboard.type("Half a/")
        act(store, case, Take(), SECOND)
        live.cases += 1
        cut_off.sees("analyst-2 took it")
        page.keyboard.type("thought.")
        file(store, alert("a", 90, summary="Unseen so far."))
        page.click("button:text-is('Noise')")
        cut_off.sees("another alert has joined it")
        cut_off.sees("Unseen so far.")
        whole = whole_case(store, case)
        assert (whole["status"], [note["text"] for note in whole["notes"]]) == ("open", ["Half a/thought."])


@only_sqlite
def test_neither_another_sites_page_nor_the_shared_token_can_act(cut_off, store):
    file(store, alert("a"))
    case, (_, service), (_, shared) = case_of(store, "a")["id"], serving(store), serving(store, token="abc")
    other = Service(ServiceSettings(port=0), [Route("/", lambda _: HTMLResponse("<form method=post></form>"))])
    path, body, as_json = f"/cases/{case}", '{"action": "take"}', {"Content-Type": "application/json"}
    with service, shared, other:
        cut_off.page.goto(other.url)
        attempts = """([url, body]) => Promise.allSettled([
            fetch(url, { method: "POST", body, mode: "no-cors" }),
            fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json" } }),
        ])"""
        cut_off.page.evaluate(attempts, [service.url + path, body])
        cut_off.page.eval_on_selector("form", "(form, url) => { form.action = url; form.submit() }", service.url + path)
        cut_off.sees("another site's page may not act", "body")
        cut_off.errors.clear()
        assert get(shared.port, path, "POST", body=body, Authorization="Bearer abc", **as_json).status == 403
        assert get(service.port, path, "POST", body=body).status == 415
        for bad, status in (("{", 400), ('{"action": "delete"}', 400), (" " * 200_001, 413)):
            assert get(service.port, path, "POST", body=bad, **as_json).status == status
        assert get(service.port, "/cases?since=soon").status == 400
        assert case_of(store, "a")["owner"] is None
        assert get(service.port, path, "POST", body=body, **as_json).status == 204
