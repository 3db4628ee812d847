"""Log lines on standard error, plain or JSON, with secrets blanked out. Modules use `logging.getLogger(__name__)`."""

import json
import logging
from datetime import UTC, datetime

from pydantic import BaseModel

from monitor.ops.terminal import printable
from monitor.settings.secrets import blanked, secrets_in
from monitor.settings.service import ServiceSettings


def setup(settings: ServiceSettings, *sections: BaseModel) -> None:
    """No secret in `settings` or the other `sections` reaches the log, even where a library quotes one."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json", set(secrets_in([settings, *sections]))))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: set[str]) -> None:
        super().__init__()
        self._as_json, self._secrets = as_json, secrets

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), blanked(record.getMessage(), self._secrets)
        trace = blanked(self.formatException(record.exc_info), self._secrets) if record.exc_info else ""
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        return "\n    ".join(map(printable, [f"{time} {level} {message}", *trace.splitlines()]))
