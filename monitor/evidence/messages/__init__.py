"""Evidence from an agent's order events. It needs no fill, so it sees a broken algorithm before that trades."""

from monitor.evidence.messages.kind import Messages

__all__ = ["Messages"]
