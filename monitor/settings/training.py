from datetime import timedelta
from typing import Literal

from pydantic import Field, field_validator

from monitor.settings.base import Duration, Section

EncoderKind = Literal["pooled", "lstm"]
InputSet = Literal["basic", "basic+m", "basic+m+qs"]


class TrainingSettings(Section):
    """How the encoder is trained."""

    encoder: EncoderKind = "pooled"
    """`pooled` is the more accurate and the faster; `lstm` is the paper's network."""
    inputs: InputSet = "basic+m+qs"
    """The paper's input sets: `+m` adds the modification flag and `+qs` the queue sizes, where the data has them."""
    horizon: Duration | None = None
    """How close in time the windows of a triplet start. Without it: 2h, or longer if that holds too few windows."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` takes a GPU if there is one. Any model serves on a CPU."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed, data and machine give the same model."""
    steps: int | None = Field(None, ge=1)
    """The most batches to train on. Without it, the number follows the amount of data. 300 makes a quick trial."""
    epochs: int | None = Field(None, ge=1)
    """In place of `steps`: an epoch is one triplet for each training window that overlaps no other."""
    early_stopping: bool = True
    """Stop once the validation days no longer improve, and keep the weights that did best on them."""
    min_daily_orders: int = Field(1, ge=1)
    """An agent is learned from only if it has this many orders on each of `min_days` days. The paper has 200."""
    min_days: int = Field(1, ge=1)
    """See `min_daily_orders`. The paper has 46. Every agent is monitored, whether learned from or not."""
    max_windows: int = Field(80_000, ge=100)
    """The most training windows held, at 5 KB for 50 orders; fewer if longer. Busy agents are thinned first."""

    @field_validator("horizon")
    @classmethod
    def _positive(cls, horizon: timedelta | None) -> timedelta | None:
        if horizon is not None and not horizon:
            raise ValueError("must be longer than zero")
        return horizon
