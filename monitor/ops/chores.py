"""Loops on threads of their own, so that one which fails or hangs holds up no other."""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Self

from monitor.errors import MonitorError

log = logging.getLogger(__name__)

Work = Generator[str | None]
"""Opens what it needs, and yields after each turn: a warning, if it has one."""

RETRY_SECONDS = 3
GRACE_SECONDS = 16  # For a turn that is under way at the end, such as a notification.


class Chores:
    """They run inside a `with` block. Each keeps its latest warning or failure in `warnings`, under its title."""

    def __init__(self, warnings: dict[str, str]) -> None:
        self._warnings, self._ended, self._threads = warnings, threading.Event(), list[threading.Thread]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def start(self, title: str, work: Callable[[], Work], pause: float = 0.5) -> None:
        """After a failure, `work` is begun anew. `title` says what its failure means to a reader."""
        self._threads.append(threading.Thread(target=self._run, args=(title, work, pause), daemon=True))
        self._threads[-1].start()

    def _run(self, title: str, work: Callable[[], Work], pause: float) -> None:
        while True:
            try:
                with closing(work()) as turns:
                    for warning in turns:
                        self._report(title, warning or "")
                        if self._ended.wait(pause):
                            break
                return
            except (MonitorError, OSError) as error:
                self._report(title, f"{title}: {error}")
            except Exception:
                log.exception(title)
                self._report(title, f"{title}: see the monitor's log")
            if self._ended.wait(RETRY_SECONDS):
                return

    def _report(self, title: str, warning: str) -> None:
        if warning and _cause(warning) != _cause(self._warnings.get(title, "")):
            log.warning("%s", warning)
        self._warnings[title] = warning


def _cause(warning: str) -> str:
    """Without its figures, which change at every turn."""
    return re.sub(r"[\d,]+", "", warning)
