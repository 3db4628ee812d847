"""Look-alikes: the accounts whose profiles are nearest to each agent's, and how rarely a stranger comes that near."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis.neighbours import nearest
from monitor.arrays import Array
from monitor.behavior.pooled import unit
from monitor.behavior.profiles import EMBEDDED, FACETS, Profiles

LOOK_ALIKES = pl.Schema(
    {
        "agent": pl.String(),
        "look_alike": pl.String(),
        "rank": pl.Int32(),  # from 1
        "strength": pl.Float64(),  # the share of strangers whose best match is weaker
        "likely": pl.Boolean(),
        "reasons": pl.List(pl.String()),  # what the two have most in common, first
    }
)
RANKS, LIKELY = 5, 0.95
FEWEST_AGENTS = 8  # With fewer, nothing says what an ordinary likeness is, and no link has any strength.
_CANDIDATES = 16
_WEAKER, _LEAST_SCALE = (0.25, 0.5), 0.1  # A few agents' margins may by chance be nearly equal.
_REASONS = {
    "windows": "the style of its aggressive orders",
    "taking": "the rhythm of its aggressive orders",
    "making": "the rhythm of its passive orders",
    "instruments": "its instruments",
    "sizes": "its exact sizes",
    "values": "the value of its orders",
    "amounts": "its favourite amounts",
    "hours": "its hours",
    "seconds": "its timing within the minute",
    "sides": "its mix of sides and roles",
}
_MOST_REASONS, _ALIKE = 3, 0.3  # A facet is a reason only from this cosine on.


@dataclass(frozen=True)
class Linking:
    """What training learns. The defaults serve a model that has not learned it."""

    weights: list[float] = field(default_factory=lambda: [1 / len(FACETS)] * len(FACETS))
    """Of FACETS. They add up to 1."""


class Links(NamedTuple):
    """(agents, ranks), the best first."""

    others: Array
    margins: Array

    def strengths(self, margins: Array | None = None) -> Array:
        """Of these links, or of other margins: the share of strangers whose best match is weaker.

        A best match follows a Gumbel distribution. It is fitted to the weaker half, as the rest may share owners.
        """
        margins = self.margins if margins is None else margins
        if len(self.margins) < FEWEST_AGENTS:
            return np.zeros(margins.shape)
        (low, median), (at_low, at_median) = np.quantile(self.margins[:, 0], _WEAKER), -np.log(-np.log(_WEAKER))
        scale = max((median - low) / (at_median - at_low), _LEAST_SCALE)
        strengths: Array = np.exp(-np.exp(np.minimum((median - margins.astype(float)) / scale - at_median, 50)))
        return strengths


def standardised(profiles: Profiles) -> list[Array]:
    """For each facet, how each agent differs from the rest, at unit length. Zero for an agent that has none of it."""
    facets = []
    for name, sums in zip(FACETS, profiles.facets(), strict=True):
        present = sums.any(axis=1)[:, None]
        if not present.any():
            facets.append(sums)
            continue
        if name in EMBEDDED:
            rows = unit(sums)
            rows -= present * rows.mean(axis=0, where=present)
        else:
            rows = _residuals(sums)
        # What few agents do says more about those who do it.
        spread = rows.std(axis=0, where=present)
        facets.append(unit(rows / np.sqrt(spread + 0.1 * spread.mean() + 1e-9)))
    return facets


def _residuals(counts: Array) -> Array:
    """Freeman and Tukey's, from the mean agent's shares. Plain roots would make all short histories look alike."""
    totals = counts.sum(axis=1, keepdims=True).clip(min=1)
    expected = totals * (counts / totals).mean(axis=0)
    residuals: Array = (np.sqrt(counts) + np.sqrt(counts + 1) - np.sqrt(4 * expected + 1)) / np.sqrt(totals)
    return residuals


def link(facets: list[Array], weights: list[float]) -> Links:
    """A pair's margin is how much nearer the two are than each is to its next best matches, as the log of a ratio.

    So an account in a crowd of similar ones needs a closer match than one that trades like nobody else.
    """
    points = np.hstack([facet * np.float32(weight**0.5) for facet, weight in zip(facets, weights, strict=True)])
    others, cosines = nearest(unit(points), min(_CANDIDATES, len(points) - 1))
    likeness = -np.log(1.001 - cosines)
    ordinary = likeness[:, min(2, likeness.shape[1] - 1) : 10].mean(axis=1)
    margins = likeness - (ordinary[:, None] + ordinary[others]) / 2
    best = np.argsort(-margins, axis=1, kind="stable")[:, :RANKS]
    return Links(np.take_along_axis(others, best, 1), np.take_along_axis(margins, best, 1))


def look_alikes(agents: pl.Series, profiles: Profiles, linking: Linking) -> pl.DataFrame:
    """A table of LOOK_ALIKES."""
    if len(agents) < 2:
        return LOOK_ALIKES.to_frame()
    facets = standardised(profiles)
    links = link(facets, linking.weights)
    others, strength = links.others, links.strengths().ravel().round(4)
    cosines = np.array([[np.vecdot(facet, facet[column]) for column in others.T] for facet in facets])
    cosines = cosines.T.reshape(others.size, len(FACETS))
    shares = np.where(cosines >= _ALIKE, cosines * linking.weights, 0)
    main = np.argsort(-shares, axis=1, kind="stable")[:, :_MOST_REASONS]
    phrases = pl.Series([*(_REASONS[name] for name in FACETS), None])
    reasons = phrases.gather(np.where(np.take_along_axis(shares, main, 1) > 0, main, len(FACETS)).ravel())
    columns = {
        "agent": agents.gather(np.arange(len(agents)).repeat(others.shape[1])),
        "look_alike": agents.gather(others.ravel()),
        "rank": 1 + np.indices(others.shape)[1].ravel(),
        "strength": strength,
        "likely": strength >= LIKELY,
        "reasons": reasons.reshape((-1, _MOST_REASONS)).arr.to_list().list.drop_nulls(),
    }
    return pl.DataFrame(columns, LOOK_ALIKES)
