"""Learning, without labels, what links two accounts: the parts of one agent must find each other."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from monitor.analysis.linking import FEWEST_AGENTS, Linking, standardised
from monitor.arrays import Array
from monitor.behavior.profiles import FACETS
from offline.parts import Cutter

_PARTS = 1500  # in all, over as many cuts as that takes
_MOST_CUTS, _MOST_QUERIES = 20, 400
# An owner's accounts differ in ways that one account's parts do not, so no facet may be trusted alone.
_TOWARDS_EVEN = 0.03


def train_linking(cutter: Cutter, rng: np.random.Generator) -> Linking:
    if len(cutter.agents) < FEWEST_AGENTS:
        return Linking()
    count = int(np.clip(_PARTS // (2 * len(cutter.agents)), 2, _MOST_CUTS))
    cosines = [_cosines(standardised(cutter.cut(rng).profiles)) for _ in range(count)]
    return Linking(_weights(np.concatenate(cosines)))


def _cosines(facets: list[Array]) -> Array:
    """(parts, other parts, facets), with each part's twin as the first of the others."""
    parts = np.arange(len(facets[0]))
    twins = parts[:_MOST_QUERIES, None] ^ 1
    strangers = ((twins | 1) + 1 + parts[:-2]) % len(parts)
    others = np.hstack([twins, strangers])
    return np.stack([np.take_along_axis(facet[:_MOST_QUERIES] @ facet.T, others, 1) for facet in facets], axis=2)


def _weights(cosines: Array) -> list[float]:
    def loss(logs: Array) -> tuple[float, Array]:
        weights, uneven = np.exp(logs), logs - logs.mean()
        log_chances = log_softmax(cosines @ weights.astype(np.float32), axis=1)
        expected = np.einsum("po,pof->f", np.exp(log_chances), cosines) / len(cosines)
        slope = weights * (expected - cosines[:, 0].mean(axis=0)) + 2 * _TOWARDS_EVEN * uneven
        return float(_TOWARDS_EVEN * uneven @ uneven - log_chances[:, 0].mean(dtype=float)), slope

    weights = np.exp(minimize(loss, np.zeros(len(FACETS)), jac=True, bounds=[(-5, 4)] * len(FACETS)).x)
    return [round(float(weight), 4) for weight in weights / weights.sum()]
