"""Ctrl-C and SIGTERM as a request that a loop honours between its transactions."""

import faulthandler
import os
import signal
from typing import Self

GRACE_SECONDS = 25


class Stop:
    requested = False

    def on_signals(self) -> Self:
        """A second signal, or a stop that hangs on a dead broker, ends the process: that is as safe as any crash."""

        def request(*_: object) -> None:
            self.requested = True
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            # Its watchdog works on every system, and while a library holds the interpreter's lock.
            faulthandler.dump_traceback_later(GRACE_SECONDS, file=os.open(os.devnull, os.O_WRONLY), exit=True)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, request)
        return self
