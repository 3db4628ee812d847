"""Short names for clusters, from their ratings: "fast, small, one-sided", or "17 a minute, size 3,100, maker"."""

from collections import Counter
from collections.abc import Collection
from math import inf
from typing import NamedTuple

import polars as pl

from monitor.analysis.clusters import HIGH, MIDDLE, NONE

WORDS_IN_A_NAME = 3


class _Words(NamedTuple):
    low: str | None
    middle: str | None
    """A middling cluster's own median, since several may be middling."""
    high: str | None
    weight: float
    """An agent chooses its pace, size and side; it only meets the spread and the queues."""
    border: float | None = None
    """Ratings are relative, but some words are not: `low` needs a median under this, and `high` one above it."""


# In the order in which they are said.
_WORDS = {
    "frequency": _Words("slow", "{} a minute", "fast", 2),
    "trade_size": _Words("small", "size {}", "large", 2),
    "direction": _Words("two-sided", None, "one-sided", 2, border=0.5),
    "passive_fills": _Words("taker", None, "maker", 1.5, border=25),
    "modification": _Words(None, None, "repricing", 1.5, border=0.1),
    "fill_rate": _Words("part-filled", None, None, 1.5, border=0.95),
    "spread": _Words("tight spreads", None, "wide spreads", 1),
    "queue_size": _Words("thin queues", None, "deep queues", 1),
    "opposite_queue_size": _Words(None, None, "impatient", 1),
    "relative_queue_size": _Words("sweeping", None, None, 1, border=2),
}


def name_clusters(ratings: pl.DataFrame, taken: Collection[str] = ()) -> dict[int, str]:
    """A distinct name for each cluster of a `ratings` table, and none of those `taken`."""
    traits = {int(key[0]): _traits(own) for key, own in ratings.partition_by("cluster", as_dict=True).items()}
    names = {cluster: _said(words[:WORDS_IN_A_NAME]) for cluster, words in sorted(traits.items())}
    for cluster in _ambiguous(names, taken):
        names[cluster] = _said(traits[cluster][: WORDS_IN_A_NAME + 1])
    for cluster in _ambiguous(names, taken):  # Their words are the same, but their figures may not be.
        figures = ratings.filter(cluster=cluster).with_columns(rating=pl.lit(MIDDLE))
        said = [trait for trait in traits[cluster][: WORDS_IN_A_NAME + 1] if not _WORDS[trait[0]].middle]
        names[cluster] = _said([*said, *_traits(figures)])
    return names | {cluster: f"{names[cluster]} ({cluster})" for cluster in _ambiguous(names, taken)}


def _ambiguous(names: dict[int, str], taken: Collection[str]) -> list[int]:
    uses = Counter([*names.values(), *taken])
    return [cluster for cluster, name in names.items() if uses[name] > 1]


def _traits(ratings: pl.DataFrame) -> list[tuple[str, str]]:
    """One cluster's indicators that have a word, each with that word, the most telling first."""
    found = []
    for indicator, median, percentile, rating in ratings.select("indicator", "median", "percentile", "rating").rows():
        words = _WORDS.get(indicator)
        shared = rating == NONE and percentile == 0.5  # No window has any, as where the input lacks passive fills.
        if words and not shared and (word := _word(words, rating, median)):
            found.append((rating == MIDDLE, -abs(percentile - 0.5) * words.weight, indicator, word))
    return [(indicator, word) for *_, indicator, word in sorted(found)]


def _word(words: _Words, rating: str, median: float) -> str | None:
    if rating == MIDDLE:
        return words.middle and words.middle.format(_two_digits(median))
    if rating == HIGH:
        return words.high if median > (words.border or -inf) else None
    return words.low if median < (words.border or inf) else None


def _said(traits: list[tuple[str, str]]) -> str:
    words = dict(traits)
    return ", ".join(words[indicator] for indicator in _WORDS if indicator in words)


def _two_digits(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e9 else f"{rounded:g}"
