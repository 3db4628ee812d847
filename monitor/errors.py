"""The one kind of error that is the user's to fix."""


class MonitorError(Exception):
    """Shown as one line, without a traceback: the message names the place, the cause and the fix."""
