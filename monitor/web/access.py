"""Who may see agents' names, and in whose name a request acts."""

import base64
import hmac
import ipaddress
import logging
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from monitor.cases.words import Actor, local_actor
from monitor.errors import MonitorError
from monitor.settings.service import ServiceSettings

log = logging.getLogger("monitor.service")

SHORTEST_TOKEN = 16  # A person's.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="monitor", charset="UTF-8"'}


class Access:
    """With nothing set up, anyone on this machine acts as the account that runs the server."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._token = settings, _read_token(settings)
        self._guarded = bool(self._token or settings.users_file or settings.user_header)
        if settings.users_file:
            _read_users(settings.users_file)
        if not self._guarded and not _is_loopback(settings.host):
            raise MonitorError(
                f"service.host {settings.host} can be reached from other machines, and agents' names are confidential: "
                "set service.users_file, service.user_header or MONITOR_SERVICE__TOKEN, or listen on 127.0.0.1"
            )

    def refusal(self, request: Request) -> Response | None:
        """None if the request may pass. `request.state.actor` is then its person, or None under the shared token."""
        acts = request.method not in ("GET", "HEAD")
        if acts and _is_cross_site(request):
            return PlainTextResponse("another site's page may not act here\n", 403)
        if not self._guarded:
            # A web site can point its own name at 127.0.0.1, and a proxy would let anyone act as this account.
            hosts = [request.headers.get("Host", ""), *map(_without_scheme, request.headers.getlist("Origin"))]
            if not all(_is_loopback(_host_name(host)) for host in hosts):
                return PlainTextResponse("without a token, only localhost and loopback addresses are served\n", 403)
            request.state.actor = local_actor()
            return None
        offered = _offered_token(request.headers.get("Authorization", ""))
        request.state.actor = self._named_by_proxy(request) or self._holder_of(offered)
        if request.state.actor or (self._token and hmac.compare_digest(offered, self._token)):
            return None
        if not (self._token or self._settings.users_file):
            return PlainTextResponse("this is served only through the proxy that names you\n", 403)
        why = "this needs your token: as a bearer token, or as the password with any user name\n"
        return PlainTextResponse(why, 401, _CHALLENGE)

    def _named_by_proxy(self, request: Request) -> Actor | None:
        if not (self._settings.user_header and request.client):
            return None
        peer = ipaddress.ip_address(request.client.host)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        names = request.headers.getlist(self._settings.user_header)  # Of two, one may be the client's own.
        if len(names) == 1 and names[0].strip() and any(peer in net for net in self._settings.trusted_proxies):
            return Actor(names[0].strip().encode("latin-1").decode(errors="replace"), "proxy")
        return None

    def _holder_of(self, offered: bytes) -> Actor | None:
        try:
            users = _read_users(self._settings.users_file) if self._settings.users_file and offered else {}
        except MonitorError as error:
            log.warning("%s", error)
            return None
        return next(
            (Actor(name, "token") for token, name in users.items() if hmac.compare_digest(offered, token)), None
        )


def _read_token(settings: ServiceSettings) -> bytes:
    """Empty where there is none."""
    if settings.token is not None:
        name, token = "service.token (MONITOR_SERVICE__TOKEN)", settings.token.get_secret_value().encode()
    elif settings.token_file:
        name, token = f"service.token_file {settings.token_file}", _read("service.token_file", settings.token_file)
    else:
        return b""
    if not token.strip():
        raise MonitorError(f"{name} is empty: give it a long random token, or leave the setting out")
    return token.strip()


def _read_users(path: Path) -> dict[bytes, str]:
    """Each token's person."""
    users = {}
    for number, line in enumerate(_read("service.users_file", path).decode("utf-8-sig", "replace").splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            name, _, token = (piece.strip() for piece in line.partition(":"))
            if not name or len(token) < SHORTEST_TOKEN or token.encode() in users:
                raise MonitorError(
                    f"service.users_file {path}, line {number}: write name:token, "
                    f"with a token of {SHORTEST_TOKEN} characters or more that no other line has"
                )
            users[token.encode()] = name
    return users


def _read(setting: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise MonitorError(f"{setting} {path}: {error.strerror}") from None


def _is_cross_site(request: Request) -> bool:
    """Browsers say where a request comes from: over TLS and on loopback in Sec-Fetch-Site, and elsewhere in Origin."""
    headers = request.headers
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] != "same-origin"
    own = headers.get("Host"), headers.get("X-Forwarded-Host")
    return "Origin" in headers and _without_scheme(headers["Origin"]) not in own


def _without_scheme(origin: str) -> str:
    return origin.partition("://")[2] or origin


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
