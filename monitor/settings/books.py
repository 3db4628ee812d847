from datetime import timedelta
from typing import Literal

from pydantic import Field

from monitor.settings.base import Duration, Section


class BookSettings(Section):
    """The order book map, and the join of quotes and books to orders."""

    max_age: Duration = timedelta(minutes=5)
    """A quote or book that is older than this is not joined to an order."""
    buckets: int = Field(25, ge=2, le=200)
    """Price buckets a side, each holding an equal share of the training volume."""
    columns: int = Field(7, ge=2, le=50)
    """The hexagonal map's width, in neurons."""
    rows: int = Field(8, ge=2, le=50)
    """The hexagonal map's height, in neurons."""
    recipe: Literal["default", "published"] = "default"
    """How a map is trained. `published` is the article's way, whose maps are far less orderly."""
    min_books: int = Field(200, ge=2)
    """An instrument with fewer usable books in training gets no map."""
    max_maps: int = Field(100, ge=1)
    """Only so many instruments get a map: those with the most books."""
