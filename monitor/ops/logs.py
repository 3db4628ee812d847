"""Log lines on standard error, plain or JSON, with secrets blanked out. Modules use `logging.getLogger(__name__)`."""

import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import BaseModel, SecretStr

from monitor.ops.terminal import printable
from monitor.settings.service import ServiceSettings


def setup(settings: ServiceSettings, *sections: BaseModel) -> None:
    """No secret in `settings` or the other `sections` reaches the log, even where a library quotes one."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json", set(_secrets([settings, *sections]))))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr) and value:
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from _secrets(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: set[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = sorted(secrets, key=len, reverse=True)  # One secret may contain another.

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), self._blanked(record.getMessage())
        trace = self._blanked(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        return "\n    ".join(map(printable, [f"{time} {level} {message}", *trace.splitlines()]))

    def _blanked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text
