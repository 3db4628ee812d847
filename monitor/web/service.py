"""HTTP on a thread: health checks for anyone, and the caller's pages for those who may see agents' names."""

import errno
import logging
import socket
import threading
from collections.abc import Sequence
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from monitor.errors import MonitorError, OutageError
from monitor.ops.health import Health
from monitor.settings.service import ServiceSettings
from monitor.web.access import Access

log = logging.getLogger("monitor.service")

DEFAULT_PORTS = range(9108, 9172)
# No cache keeps an agent's name, no other site frames or embeds a page, and text is never taken for HTML.
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Service:
    """Serves `routes` inside a `with` block. Without a `health` to follow, it is ready once it listens."""

    def __init__(
        self,
        settings: ServiceSettings,
        routes: Sequence[Route],
        health: Health | None = None,
        ports: range = DEFAULT_PORTS,
    ) -> None:
        """The first free one of `ports` is taken where the settings name no port."""
        self._settings, self._access = settings, Access(settings)
        self._ports = ports if settings.port is None else range(settings.port, settings.port + 1)
        if health is None:
            health = Health()
            health.set_ready(True)
        self._checks = {"/healthz": health.why_stalled, "/readyz": health.why_unready}
        self._paths = [*dict.fromkeys(route.path for route in routes), *self._checks]
        middleware = [Middleware(BaseHTTPMiddleware, self._guarded)]
        app = Starlette(routes=routes, middleware=middleware, exception_handlers={404: self._not_found})
        app.router.redirect_slashes = False
        # Requests are not logged, as an address may name an agent.
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def __enter__(self) -> Self:
        listener = self._listen()
        self.port: int = listener.getsockname()[1]
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()
        log.info("listening on %s", self.url)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()

    @property
    def url(self) -> str:
        host = self._settings.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def _listen(self) -> socket.socket:
        host = self._settings.host
        for port in self._ports:
            try:
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                # It sets SO_REUSEADDR only on POSIX. On Windows that would let two workers share the port.
                return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise MonitorError(
                        f"cannot listen on {host}, port {port}: {error.strerror}; check service.host and service.port"
                    ) from None
        first, last = self._ports[0], self._ports[-1]
        taken = f"port {first} is" if first == last else f"ports {first} to {last} are"
        raise MonitorError(f"{taken} in use on {host}: choose another with --port, or any free one with --port 0")

    async def _guarded(self, request: Request, page: RequestResponseEndpoint) -> Response:
        path = request.scope["path"]
        try:
            if path in self._checks:  # Answered here, so that busy pages cannot delay it.
                why = self._checks[path](self._settings.stall_limit)
                response: Response = PlainTextResponse(f"{why or 'ok'}\n", 503 if why else 200)
            else:
                response = self._access.refusal(request) or await page(request)
        except MonitorError as error:
            response = PlainTextResponse(f"{error}\n", 503 if isinstance(error, OutageError) else 400)
        except Exception:
            log.exception("%s failed", path)
            response = PlainTextResponse("this page failed: see the monitor's log\n", 500)
        response.headers.update(HEADERS)
        return response

    def _not_found(self, *_: object) -> Response:
        return PlainTextResponse(f"not found: try {', '.join(self._paths)}\n", 404)
