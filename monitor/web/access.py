"""Who may see agents' names: anyone on this machine, or anyone with the token."""

import base64
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from monitor.errors import MonitorError
from monitor.settings.service import ServiceSettings


class Access:
    def __init__(self, settings: ServiceSettings) -> None:
        self._token = _read_token(settings)
        if not self._token and not _is_loopback(settings.host):
            raise MonitorError(
                f"service.host {settings.host} can be reached from other machines, and agents' names are confidential: "
                "set MONITOR_SERVICE__TOKEN or service.token_file, or listen on 127.0.0.1"
            )

    def refusal(self, request: Request) -> Response | None:
        if self._token and not hmac.compare_digest(
            _offered_token(request.headers.get("Authorization", "")), self._token
        ):
            why = "this needs the token: as a bearer token, or as the password with any user name\n"
            return PlainTextResponse(why, 401, {"WWW-Authenticate": 'Basic realm="monitor", charset="UTF-8"'})
        # A web site can point its own name at 127.0.0.1, and so read this through a visitor's browser.
        if not self._token and not _is_loopback(_host_name(request.headers.get("Host", ""))):
            return PlainTextResponse("without a token, only localhost and loopback addresses are served\n", 403)
        return None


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
