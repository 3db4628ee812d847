"""HTTP on a thread: health checks for anyone, and the caller's pages for those who may see agents' names."""

import base64
import errno
import hmac
import ipaddress
import logging
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from monitor.errors import MonitorError
from monitor.settings.service import ServiceSettings

log = logging.getLogger(__name__)

DEFAULT_PORTS = range(9108, 9172)
# No cache keeps an agent's name, no other site frames or embeds a page, and text is never taken for HTML.
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Request:
    path: str
    query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Response:
    body: str | bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Routes = Mapping[str, Callable[[Request], Response]]


class Health:
    """What a work loop says of itself. Anyone may read it, so a reason names no agent."""

    def __init__(self) -> None:
        self._last_beat: float | None = None
        self._unready = "starting"

    def beat(self) -> None:
        """The loop has turned. From the first beat on, a long pause counts as a stall."""
        self._last_beat = time.monotonic()

    def set_ready(self, ready: bool, why: str = "") -> None:
        self._unready = "" if ready else why or "not ready"

    def why_stalled(self, limit: timedelta) -> str:
        """Empty while the loop turns."""
        pause = 0.0 if self._last_beat is None else time.monotonic() - self._last_beat
        return f"stalled: the work loop has not turned for {pause:.0f} s" if pause > limit.total_seconds() else ""

    def why_unready(self, stall_limit: timedelta) -> str:
        """Empty while input is processed as it comes."""
        return self.why_stalled(stall_limit) or self._unready


class Service:
    """Serves `routes` inside a `with` block. Without a `health` to follow, it is ready once it listens."""

    def __init__(
        self, settings: ServiceSettings, routes: Routes, health: Health | None = None, ports: range = DEFAULT_PORTS
    ) -> None:
        """The first free one of `ports` is taken where the settings name no port."""
        self._settings = settings
        self._routes = routes
        self._ports = ports if settings.port is None else range(settings.port, settings.port + 1)
        self._token = _read_token(settings)
        self.health = health or Health()
        if health is None:
            self.health.set_ready(True)

    def __enter__(self) -> Self:
        self._server = self._listen()
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        log.info("listening on %s", self.url)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def port(self) -> int:
        return int(self._server.server_address[1])

    @property
    def url(self) -> str:
        host = self._settings.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def _listen(self) -> "_Server":
        host = self._settings.host
        if not self._token and not _is_loopback(host):
            raise MonitorError(
                f"service.host {host} can be reached from other machines, and agents' names are confidential: "
                "set MONITOR_SERVICE__TOKEN or service.token_file, or listen on 127.0.0.1"
            )
        for port in self._ports:
            try:
                return _Server(host, port, self._respond)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise MonitorError(
                        f"cannot listen on {host}, port {port}: {error.strerror}; check service.host and service.port"
                    ) from None
        first, last = self._ports[0], self._ports[-1]
        taken = f"port {first} is" if first == last else f"ports {first} to {last} are"
        raise MonitorError(f"{taken} in use on {host}: choose another with --port, or any free one with --port 0")

    def _respond(self, request: Request, host: str, authorization: str) -> Response:
        if check := {"/healthz": self.health.why_stalled, "/readyz": self.health.why_unready}.get(request.path):
            why = check(self._settings.stall_limit)
            return Response(f"{why}\n", status=503) if why else Response("ok\n")
        if self._token and not hmac.compare_digest(_offered_token(authorization), self._token):
            why = "this needs the token: as a bearer token, or as the password with any user name\n"
            return Response(why, status=401, headers={"WWW-Authenticate": 'Basic realm="monitor", charset="UTF-8"'})
        # A web site can point its own name at 127.0.0.1, and so read this through a visitor's browser.
        if not self._token and not _is_loopback(_host_name(host)):
            return Response("without a token, only localhost and loopback addresses are served\n", status=403)
        if request.path not in self._routes:
            return Response(f"not found: try {', '.join([*self._routes, '/healthz', '/readyz'])}\n", status=404)
        try:
            return self._routes[request.path](request)
        except MonitorError as error:
            return Response(f"{error}\n", status=400)
        except Exception:
            log.exception("%s failed", request.path)
            return Response("this page failed: see the monitor's log\n", status=500)


def _read_token(settings: ServiceSettings) -> bytes:
    """Empty where there is none."""
    if settings.token:
        return settings.token.get_secret_value().encode().strip()
    if not settings.token_file:
        return b""
    try:
        token = settings.token_file.read_bytes().strip()
    except OSError as error:
        raise MonitorError(f"service.token_file {settings.token_file}: {error.strerror}") from None
    if not token:
        raise MonitorError(f"service.token_file {settings.token_file} is empty: write a long random token into it")
    return token


def _offered_token(authorization: str) -> bytes:
    """A bearer token, as Prometheus sends it, or a password, as a browser asks for it."""
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, respond: Callable[[Request, str, str], Response]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.respond = respond
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("lost the connection to %s: %s", client_address[0], sys.exception())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # Seconds for which a silent client may hold a thread.

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        request = Request(unquote(path), dict(parse_qsl(query, keep_blank_values=True)))
        response = self.server.respond(request, self.headers.get("Host", ""), self.headers.get("Authorization", ""))
        body = response.body.encode() if isinstance(response.body, str) else response.body
        content = {"Content-Type": response.content_type, "Content-Length": str(len(body))}
        self.send_response(response.status)
        for name, value in {**HEADERS, **content, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: an address may name an agent."""
