"""What a work loop says of itself, for /healthz and /readyz."""

import time
from datetime import timedelta


class Health:
    """Anyone may read it, so a reason names no agent."""

    def __init__(self) -> None:
        self._last_beat: float | None = None
        self._unready = "starting"
        self._obstacle, self._blocked_at = "", 0.0
        self.failure = ""
        self.holds: dict[str, str] = {}
        """Why other threads are not ready, each under a name of its own; empty where one is."""

    def beat(self) -> None:
        """Work was completed, or none is waiting. From the first beat on, a long pause counts as a stall."""
        self._last_beat = time.monotonic()
        self._obstacle = self.failure = ""

    def blocked(self, why: str) -> None:
        """The loop turns, but some of its work does not advance."""
        self._obstacle, self._blocked_at = why, time.monotonic()

    def failed(self, why: str) -> None:
        """The loop will try again. `failure` keeps the cause until the next beat."""
        self.failure = why
        self.set_ready(False, "trying again")

    def set_ready(self, ready: bool, why: str = "") -> None:
        self._unready = "" if ready else why or "not ready"

    def why_stalled(self, limit: timedelta) -> str:
        """Empty while the loop makes progress."""
        pause = 0.0 if self._last_beat is None else time.monotonic() - self._last_beat
        if pause <= limit.total_seconds():
            return ""
        turning = time.monotonic() - self._blocked_at < limit.total_seconds()
        state = self._unready or (turning and self._obstacle) or "the work loop is stuck in a batch or in a request"
        return self._with_failure(f"stalled: no progress for {pause:.0f} s: {state}")

    def why_unready(self, stall_limit: timedelta) -> str:
        """Empty while input is processed as it comes."""
        own = self.why_stalled(stall_limit) or (self._unready and self._with_failure(self._unready))
        return own or "; ".join(filter(None, list(self.holds.values())))

    def _with_failure(self, state: str) -> str:
        return f"{state}; the last failure: {self.failure}" if self.failure else state
