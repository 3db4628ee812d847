"""Kinds of evidence that an agent has changed. `protocol.py` says what a kind is; `engine.EVIDENCE` lists them."""

from monitor.evidence.activity import Activity
from monitor.evidence.protocol import Change, Context, Evidence, Finding, Scores, Shift

__all__ = ["Activity", "Change", "Context", "Evidence", "Finding", "Scores", "Shift"]
