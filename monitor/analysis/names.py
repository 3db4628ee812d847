"""Short names for clusters, from their ratings: "fast, small, one-sided"."""

from collections import Counter
from collections.abc import Collection
from math import inf
from typing import NamedTuple

import polars as pl

from monitor.analysis.clusters import HIGH, MIDDLE

WORDS_IN_A_NAME = 3


class _Words(NamedTuple):
    low: str | None
    middle: str | None
    high: str | None
    weight: float
    """An agent chooses its pace, size and side; it only meets the spread and the queues."""
    border: float | None = None
    """Ratings are relative, but some words are not: `low` needs a median under this, and `high` one above it."""


# In the order in which they are said.
_WORDS = {
    "frequency": _Words("slow", "mid-paced", "fast", 2),
    "trade_size": _Words("small", "mid-sized", "large", 2),
    "direction": _Words("two-sided", None, "one-sided", 2, border=0.5),
    "modification": _Words(None, None, "repricing", 1.5, border=0.1),
    "fill_rate": _Words("part-filled", None, None, 1.5, border=0.95),
    "spread": _Words("tight spreads", None, "wide spreads", 1),
    "queue_size": _Words("thin queues", None, "deep queues", 1),
    "opposite_queue_size": _Words(None, None, "impatient", 1),
    "relative_queue_size": _Words("sweeping", None, None, 1, border=2),
}
# For clusters with the same ratings.
_COMPARATIVES = {
    "frequency": ("slower", "faster"),
    "trade_size": ("smaller", "larger"),
    "direction": ("more two-sided", "more one-sided"),
}


def name_clusters(ratings: pl.DataFrame, taken: Collection[str] = ()) -> dict[int, str]:
    """A distinct name for each cluster of a `ratings` table, and none of those `taken`."""
    traits = {int(key[0]): _traits(own) for key, own in ratings.partition_by("cluster", as_dict=True).items()}
    names = {cluster: _said(words[:WORDS_IN_A_NAME]) for cluster, words in sorted(traits.items())}
    for cluster in _ambiguous(names, taken):
        names[cluster] = _said(traits[cluster][: WORDS_IN_A_NAME + 1])
    for name in {names[cluster] for cluster in _ambiguous(names, ())}:
        alike = ratings.filter(pl.col("cluster").is_in([cluster for cluster in names if names[cluster] == name]))
        names |= {cluster: f"{name} ({word})" for cluster, word in _extremes(alike).items()}
    return names | {cluster: f"{names[cluster]} ({cluster})" for cluster in _ambiguous(names, taken)}


def _ambiguous(names: dict[int, str], taken: Collection[str]) -> list[int]:
    uses = Counter([*names.values(), *taken])
    return [cluster for cluster, name in names.items() if uses[name] > 1]


def _traits(ratings: pl.DataFrame) -> list[tuple[str, str]]:
    """One cluster's indicators that have a word, each with that word, the most telling first."""
    found = []
    for indicator, median, percentile, rating in ratings.select("indicator", "median", "percentile", "rating").rows():
        words = _WORDS.get(indicator)
        if words and (word := _word(words, rating, median)):
            found.append((rating == MIDDLE, -abs(percentile - 0.5) * words.weight, indicator, word))
    return [(indicator, word) for *_, indicator, word in sorted(found)]


def _word(words: _Words, rating: str, median: float) -> str | None:
    if rating == MIDDLE:
        return words.middle
    if rating == HIGH:
        return words.high if median > (words.border or -inf) else None
    return words.low if median < (words.border or inf) else None


def _said(traits: list[tuple[str, str]]) -> str:
    words = dict(traits)
    return ", ".join(words[indicator] for indicator in _WORDS if indicator in words)


def _extremes(ratings: pl.DataFrame) -> dict[int, str]:
    """Words for the lowest and the highest of some clusters, in whatever they differ most."""
    ordered = ratings.filter(pl.col("indicator").is_in(list(_COMPARATIVES))).sort("percentile", "cluster")
    gap = (pl.col("percentile").last() - pl.col("percentile").first()).alias("gap")
    gaps = ordered.group_by("indicator").agg("cluster", gap)
    indicator, clusters, widest = gaps.sort("gap", "indicator").row(-1)
    return dict(zip((clusters[0], clusters[-1]), _COMPARATIVES[indicator], strict=True)) if widest else {}
