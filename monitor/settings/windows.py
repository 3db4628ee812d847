from datetime import timedelta

from pydantic import Field

from monitor.settings.base import Duration, Section


class WindowSettings(Section):
    """How an agent's orders are cut into windows. One left at its default follows the model's training."""

    length: int = Field(50, ge=4, le=1000)
    """Orders in a window. A model serves only the length that it was trained on."""
    stride: int | None = Field(None, ge=1)
    """Orders from the start of one window to the next. Without it, windows do not overlap."""
    per_instrument: bool = False
    """Keep an agent's windows apart for each instrument."""
    end_with_day: bool = False
    """Drop an unfinished window when the market's day ends."""
    idle_limit: Duration = timedelta(days=400)
    """An agent that places no order for longer than this starts afresh."""
    duplicate_period: Duration = timedelta(minutes=15)
    """How long an agent's `trade_id`s are remembered, on its own clock, up to 100,000 of them."""
    duplicate_memory: int = Field(256, ge=1, le=100_000)
    """How many of an agent's latest are remembered however old. A fill older than all of them is set aside."""
