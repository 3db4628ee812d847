from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from monitor.settings.base import Duration, Section


class ServiceSettings(Section):
    """Metrics, health checks, the live page and logs."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs a token."""
    port: int | None = Field(None, ge=0, le=65535)
    """The port to listen on; 0 is any free one. Without it, the first free one from 9108 up."""
    token: SecretStr | None = None
    """Guards everything but the health checks. Better set as MONITOR_SERVICE__TOKEN, or by `token_file`."""
    token_file: Path | None = None
    """A file that holds the token, read where `token` is not set."""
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
