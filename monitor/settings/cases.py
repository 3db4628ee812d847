from datetime import timedelta
from typing import Literal

from pydantic import Field, SecretStr

from monitor.settings.base import Duration, Section


class CaseSettings(Section):
    """Where cases and their log are kept."""

    database: SecretStr | None = None
    """An SQLAlchemy address, such as postgresql://monitor@db/monitor. Without it, an SQLite file: cases.sqlite in a
    replay's folder, or ./NAME.cases.sqlite for topics. With a password, better set as MONITOR_CASES__DATABASE."""
    queue: str | None = Field(None, min_length=1, max_length=500)
    """Sources that name the same queue in `database` share their cases. Without it, each folder or name has its own."""


class NotifySettings(Section):
    """Messages about cases, from `monitor replay --append` and `monitor serve --topic`."""

    urls: list[SecretStr] = Field(default_factory=list)
    """Apprise addresses, such as slack://TOKEN/#surveillance. Better set as MONITOR_NOTIFY__URLS, in JSON."""
    severity: Literal["low", "medium", "high"] = "medium"
    """A message goes out when a case opens at or above this severity, or grows to it or beyond."""
    link: str | None = Field(None, pattern=r"^https?://[^\s#]+$")
    """The page's address, as readers reach it. Without it, that of `monitor serve` on this machine."""
    digest_above: int = Field(3, ge=1)
    """More cases than this at once are sent as one digest."""
    gather: Duration = Field(timedelta(minutes=1), le=timedelta(hours=1))
    """`serve` sends at once, up to five times in a row. Then cases gather, and it sends once in this long."""
