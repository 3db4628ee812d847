"""The errors that are the user's to fix, or to wait out."""


class MonitorError(Exception):
    """Shown as one line, without a traceback: the message names the place, the cause and the fix."""


class OutageError(MonitorError):
    """A service failed for a cause that may pass. A worker tries again."""
