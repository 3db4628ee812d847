from datetime import timedelta

from pydantic import Field

from monitor.settings.base import Duration, Section


class NoticeKind(Section):
    enabled: bool = True
    """False gives no notices of this kind."""


class SilenceSettings(NoticeKind):
    """A regular agent has stopped while the market trades."""

    factor: float = Field(3.0, ge=1, le=1000)
    """How many times its longest pause the silence must last."""
    hours: int = Field(6, ge=1, le=100_000)
    """And at least so many of the market's trading hours."""


class SuccessorSettings(NoticeKind):
    """A new account resembles one that has stopped, or one whose case was escalated."""

    false_share: float = Field(0.2, gt=0, le=1)
    """The share of these notices that may be down to chance. A lower one asks for stronger links."""


class LiquidationSettings(NoticeKind):
    """An agent was liquidated, by the fills' column `liquidation`."""

    gap: Duration = Field(timedelta(hours=1), le=timedelta(days=365))
    """An agent's forced fills that are no further apart than this are one event."""


class LossSettings(NoticeKind):
    """A day's realised loss is large, by the fills' column `realized_pnl`."""

    factor: float = Field(10.0, gt=1)
    """How many times the agent's usual losing day it must be."""
    amount: float | None = Field(None, gt=0)
    """A loss that gives a notice whatever is usual, in the currency of `realized_pnl`."""


class RatioSettings(NoticeKind):
    """An agent's order-to-trade ratio in one instrument and day has passed a limit. It needs order events."""

    limit: float | None = Field(None, gt=0)
    """By number: orders over fills, minus 1."""
    volume_limit: float | None = Field(None, gt=0)
    """The same by volume."""
    fewest_orders: int = Field(1000, ge=1)
    """No ratio is judged before so many orders, as a day begins with orders and no fills."""


class NoticeSettings(Section):
    """Facts about an agent that need no history of orders, and do not count in `alerts.budget`."""

    silence: SilenceSettings = Field(default_factory=SilenceSettings)
    successor: SuccessorSettings = Field(default_factory=SuccessorSettings)
    liquidation: LiquidationSettings = Field(default_factory=LiquidationSettings)
    loss: LossSettings = Field(default_factory=LossSettings)
    order_to_trade: RatioSettings = Field(default_factory=RatioSettings)
