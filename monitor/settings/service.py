from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field, IPvAnyNetwork, SecretStr

from monitor.settings.base import Duration, Section

PAGE_PORTS = range(9208, 9272)  # For `monitor serve`: not those that workers take.


class ServiceSettings(Section):
    """Metrics, health checks, the live page and logs."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs `token`, `users_file` or `user_header`."""
    port: int | None = Field(None, ge=0, le=65535)
    """The port to listen on; 0 is any free one. Without it, the first free one from 9108 up."""
    token: SecretStr | None = None
    """A shared token, which may read but not act on cases. Better set as MONITOR_SERVICE__TOKEN, or by `token_file`."""
    token_file: Path | None = None
    """A file that holds the token, read where `token` is not set."""
    users_file: Path | None = None
    """A `name:token` line for each person who may act on cases. It is read at each request."""
    user_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """The header in which a proxy names the person whom it has logged in, such as X-Forwarded-User."""
    trusted_proxies: list[IPvAnyNetwork] = Field(["127.0.0.1/32", "::1/128"], validate_default=True)
    """The addresses or networks from which `user_header` is believed."""
    stall_limit: Duration = Field(timedelta(minutes=2), gt=timedelta(0))
    """/healthz fails when a worker has made no progress for this long, whatever the cause."""
    max_agents: int = Field(500, ge=0)
    """Agents with metric series of their own, per worker: those lately alerted, then those that drift most."""
    max_instruments: int = Field(200, ge=0)
    """Instruments with metric series of their own, per worker: those with the most books."""
    series_lifetime: Duration = Field(timedelta(days=1), gt=timedelta(0))
    """An agent's or instrument's series vanish this long after its last window or book."""
    log_format: Literal["plain", "json"] = "plain"
    """Log lines on standard error: `plain` text, or one `json` object a line."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe of the monitor's log lines to show. Libraries show only warnings and errors."""
