import base64
import getpass
import socket
import time

import pytest
from playwright.sync_api import sync_playwright
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.routing import Route

from monitor.errors import MonitorError
from monitor.ops.health import Health
from monitor.settings.service import ServiceSettings
from monitor.web.service import Service
from tests.kafka.broker import free_port
from tests.ops.support import get
from tests.support import require

TOKEN = "s3cret:é"
ROUTES = [Route("/agents", lambda request: PlainTextResponse(f"agent {request.query_params.get('name', '386')}"))]


def service(routes=ROUTES, health=None, **settings):
    return Service(ServiceSettings(**{"port": 0} | settings), routes, health)


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def test_by_default_it_serves_loopback_only_and_frees_its_port():
    with service() as running:
        assert running.url == f"http://127.0.0.1:{running.port}"
        response = get(running.port, "/agents?name=%3Cb%3E+%C3%A9")
        assert (response.status, response.text) == (200, "agent <b> é")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert get(running.port, "/agents", "HEAD").text == ""
        assert get(running.port, "/readyz").status == 200
        assert get(running.port, "/other").status == 404
    with service(port=running.port) as again:
        assert get(again.port, "/agents").status == 200


def test_without_a_token_only_local_names_are_served():
    with service() as running:
        for host in ("localhost", "LOCALHOST:80", f"127.0.0.1:{running.port}", "[::1]:9108"):
            assert get(running.port, "/agents", Host=host).status == 200
        for host in ("site.example", "localhost.example", "127.0.0.1.example:9108", "[", ""):
            response = get(running.port, "/agents", Host=host)
            assert response.status == 403
            assert "386" not in response.text


@pytest.mark.parametrize("token", [None, "", " "])
@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_any_other_address_is_refused_without_a_token(host, token):
    with pytest.raises(MonitorError, match="MONITOR_SERVICE__TOKEN"), service(host=host, token=token):
        pass


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_a_token_guards_everything_but_the_health_checks(host):
    with service(host=host, token=TOKEN) as running:
        for wrong in ("", "Bearer", "Bearer s3cret", "Basic !", "Basic é", "Basic abc", basic(""), basic("s3cret")):
            for path in ("/agents", "/other", "/healthz/../agents"):
                assert get(running.port, path, Authorization=wrong).status == 401
        for right in (f"Bearer {TOKEN}".encode(), basic(TOKEN)):
            assert get(running.port, "/agents", Authorization=right, Host="monitor.example").text == "agent 386"
        assert [get(running.port, path).status for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize("token", ["", " \n"])
def test_an_empty_token_is_refused_on_loopback_too(token):
    with pytest.raises(MonitorError, match="is empty"):
        service(token=token)


WHO = [Route("/who", lambda request: PlainTextResponse(" ".join(request.state.actor or ["nobody"])), methods=["POST"])]


def test_each_person_has_a_token_which_can_be_withdrawn(tmp_path):
    users, tokens = tmp_path / "users", ["a" * 16, "b:" * 8]
    for text in ("analyst-1:short", "a" * 16, f"analyst-1:{tokens[0]}\nanalyst-2:{tokens[0]}"):
        users.write_text(text)
        with pytest.raises(MonitorError, match=r"line \d: write name:token") as refusal:
            service(users_file=users)
        assert tokens[0] not in str(refusal.value)
    users.write_text(f"# The desk\nanalyst-1: {tokens[0]}\r\n\nanalyst-2:{tokens[1]}\n")
    with service(WHO, users_file=users, token="shared") as running:
        answers = [
            get(running.port, "/who", "POST", Authorization=basic(token)) for token in (*tokens, "shared", "", "x")
        ]
        assert [a.text if a.status == 200 else a.status for a in answers] == [
            "analyst-1 token",
            "analyst-2 token",
            "nobody",
            401,
            401,
        ]
        users.write_text(f"analyst-2:{tokens[1]}")
        assert get(running.port, "/who", "POST", Authorization=basic(tokens[0])).status == 401


def test_only_a_trusted_proxy_names_people():
    named, header = {"X-User": "analyst-é".encode()}, {"user_header": "X-User"}
    with (
        service(WHO, **header) as trusting,
        service(WHO, **header, trusted_proxies=["127.0.0.2"]) as wary,
        service(WHO) as plain,
    ):
        assert get(trusting.port, "/who", "POST", **named).text == "analyst-é proxy"
        assert get(trusting.port, "/who", "POST").status == get(wary.port, "/who", "POST", **named).status == 403
        assert get(plain.port, "/who", "POST", **named).text == f"{getpass.getuser()} login"


def test_a_request_from_another_site_does_not_act():
    with service(WHO, token="abc") as guarded, service(WHO) as local:

        def status(running, **headers):
            return get(running.port, "/who", "POST", Authorization="Bearer abc", Host="localhost:1", **headers).status

        for running in (guarded, local):
            assert status(running) == status(running, Origin="http://localhost:1") == 200
            assert {status(running, Origin=other) for other in ("http://localhost:2", "null")} == {403}
            assert {status(running, **{"Sec-Fetch-Site": site}) for site in ("cross-site", "same-site")} == {403}
        behind_a_proxy = {"Origin": "https://monitor.example", "Sec-Fetch-Site": "same-origin"}
        assert (status(guarded, **behind_a_proxy), status(local, **behind_a_proxy)) == (200, 403)


def test_a_post_reaches_its_route_through_the_same_checks():
    async def note(request):
        return PlainTextResponse(f"noted {(await request.body()).decode()}")

    routes = [*ROUTES, Route("/note", note, methods=["POST"])]
    with service(routes, token="abc") as guarded, service(routes) as local:
        assert get(guarded.port, "/note", "POST", body="x").status == 401
        assert get(guarded.port, "/note", "POST", body="x", Authorization="Bearer abc").text == "noted x"
        assert get(local.port, "/note", "POST", body="x", Host="site.example").status == 403
        assert get(local.port, "/agents", "POST").status == 405


def test_a_browser_gives_the_token_for_a_page_and_for_what_the_page_fetches():
    chromium = require("chromium", "install Debian's chromium package")
    html = "<script>fetch('/agents').then(r => r.text()).then(text => document.title = text)</script>"
    routes = [*ROUTES, Route("/", lambda _: HTMLResponse(html))]
    with service(routes, token=TOKEN) as running, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(http_credentials={"username": "analyst", "password": TOKEN})
        page.goto(running.url)
        page.wait_for_function("document.title")
        assert page.title() == "agent 386"


def test_the_token_may_come_from_a_file(tmp_path):
    path = tmp_path / "token"
    with pytest.raises(MonitorError, match=r"token_file .*No such file"):
        service(token_file=path)
    path.write_text("\n")
    with pytest.raises(MonitorError, match="is empty"):
        service(token_file=path)
    path.write_text("abc\n")
    with service(token_file=path) as running:
        assert get(running.port, "/agents").status == 401
        assert get(running.port, "/agents", Authorization="Bearer abc").status == 200


def test_a_second_copy_takes_the_next_port_unless_one_was_named():
    first = free_port()
    ports = range(first, first + 20)
    with Service(ServiceSettings(), ROUTES, ports=ports) as one, Service(ServiceSettings(), [], ports=ports) as two:
        assert one.port < two.port
        assert two.port in ports
        with pytest.raises(MonitorError, match=rf"^port {one.port} is in use.*--port 0$"), service(port=one.port):
            pass


def test_the_health_checks_follow_the_work_loop():
    health = Health()

    def checks(running):
        return [get(running.port, path).status for path in ("/healthz", "/readyz")]

    with service(health=health, stall_limit="1h") as patient, service(health=health, stall_limit="1ms") as strict:
        assert checks(patient) == checks(strict) == [200, 503]
        health.beat()
        health.set_ready(False, "restoring partition 3")
        assert get(patient.port, "/readyz").text == "restoring partition 3\n"
        health.set_ready(True)
        time.sleep(0.01)
        assert checks(patient) == [200, 200]
        assert checks(strict) == [503, 503]


def test_a_failing_page_or_a_silent_client_holds_up_nobody(caplog):
    def refuse(_):
        raise MonitorError("no such part")

    routes = [*ROUTES, Route("/bug", lambda _: {}["agent 386"]), Route("/refuse", refuse)]
    with service(routes) as running, socket.create_connection(("127.0.0.1", running.port)):
        bug, refusal = get(running.port, "/bug"), get(running.port, "/refuse")
        assert (bug.status, refusal.status, refusal.text) == (500, 400, "no such part\n")
        assert "386" not in bug.text
        assert "KeyError" in caplog.text
        assert get(running.port, "/agents").status == 200
