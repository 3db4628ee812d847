"""Short names for clusters, from their ratings: "fast, small, one-sided"."""

from collections import Counter
from collections.abc import Collection
from math import inf
from typing import NamedTuple

import polars as pl

from monitor.analysis.clusters import HIGH, LOW, NONE

WORDS_IN_A_NAME = 3


class _Words(NamedTuple):
    low: str | None
    high: str | None
    weight: float
    """An agent chooses its pace, size and side; it only meets the spread and the queues."""
    border: float | None = None
    """Ratings are relative, but some words are not: `low` needs a median under this, and `high` one above it."""


# In the order in which they are said.
_WORDS = {
    "frequency": _Words("slow", "fast", 2),
    "trade_size": _Words("small", "large", 2),
    "direction": _Words("two-sided", "one-sided", 2, border=0.5),
    "modification": _Words(None, "repricing", 1.5, border=0.1),
    "fill_rate": _Words("part-filled", None, 1.5, border=0.95),
    "spread": _Words("tight spreads", "wide spreads", 1),
    "queue_size": _Words("thin queues", "deep queues", 1),
    "opposite_queue_size": _Words(None, "impatient", 1),
    "relative_queue_size": _Words("sweeping", None, 1, border=2),
}


def name_clusters(ratings: pl.DataFrame, taken: Collection[str] = ()) -> dict[int, str]:
    """A distinct name for each cluster of a `ratings` table, and none of those `taken`."""
    traits = {int(key[0]): _traits(own) for key, own in ratings.partition_by("cluster", as_dict=True).items()}
    short = Counter(_said(words[:WORDS_IN_A_NAME]) for words in traits.values()) + Counter(taken)
    names: dict[int, str] = {}
    for cluster, words in sorted(traits.items()):
        name = _said(words[:WORDS_IN_A_NAME])
        if short[name] > 1:
            name = _said(words[: WORDS_IN_A_NAME + 1])
        names[cluster] = f"{name} ({cluster})" if name in taken or name in names.values() else name
    return names


def _traits(ratings: pl.DataFrame) -> list[tuple[str, str]]:
    """One cluster's indicators that stand out, each with its word, the most telling first."""
    found = []
    for indicator, median, percentile, rating in ratings.select("indicator", "median", "percentile", "rating").rows():
        words = _WORDS.get(indicator)
        if words and (word := _word(words, rating, median)):
            found.append((-abs(percentile - 0.5) * words.weight, indicator, word))
    return [(indicator, word) for _, indicator, word in sorted(found)]


def _word(words: _Words, rating: str, median: float) -> str | None:
    if rating in (LOW, NONE) and median < (words.border or inf):
        return words.low
    return words.high if rating == HIGH and median > (words.border or -inf) else None


def _said(traits: list[tuple[str, str]]) -> str:
    words = dict(traits)
    return ", ".join(words[indicator] for indicator in _WORDS if indicator in words) or "average"
