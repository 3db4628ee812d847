from typing import Annotated

from pydantic import Field, NonNegativeInt

from monitor.settings.base import Section

MOST_CLUSTERS = 64
MOST_TSNE_WINDOWS = 50_000


class ClusterSettings(Section):
    """How behaviour clusters are found, named and drawn."""

    count: int | None = Field(None, ge=2, le=MOST_CLUSTERS)
    """How many clusters k-means finds. Without it, the elbow of the curve decides."""
    elbow_limit: int = Field(16, ge=3, le=MOST_CLUSTERS)
    """The largest count on the elbow's curve."""
    windows_per_agent: int = Field(3000, ge=1)
    """The most windows that one agent gives to k-means, so that the busiest agents do not decide alone."""
    equal_sample: bool = False
    """Take exactly `windows_per_agent` overlapping windows from each selected agent, as the paper does."""
    names: dict[NonNegativeInt, Annotated[str, Field(min_length=1, max_length=80)]] = Field(default_factory=dict)
    """Your own names by cluster number, such as {0: market makers}. They need no new training."""
    tsne_windows: int = Field(2000, ge=0, le=MOST_TSNE_WINDOWS)
    """The most windows that t-SNE places; 0 skips it. Its time grows a little faster than this number."""
