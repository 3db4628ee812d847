"""What a work loop says of itself, for /healthz and /readyz."""

import time
from datetime import timedelta


class Health:
    """Anyone may read it, so a reason names no agent."""

    def __init__(self) -> None:
        self._last_beat: float | None = None
        self._unready = "starting"

    def beat(self) -> None:
        """The loop has turned. From the first beat on, a long pause counts as a stall."""
        self._last_beat = time.monotonic()

    def set_ready(self, ready: bool, why: str = "") -> None:
        self._unready = "" if ready else why or "not ready"

    def why_stalled(self, limit: timedelta) -> str:
        """Empty while the loop turns."""
        pause = 0.0 if self._last_beat is None else time.monotonic() - self._last_beat
        return f"stalled: the work loop has not turned for {pause:.0f} s" if pause > limit.total_seconds() else ""

    def why_unready(self, stall_limit: timedelta) -> str:
        """Empty while input is processed as it comes."""
        return self.why_stalled(stall_limit) or self._unready
