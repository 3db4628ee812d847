"""Fitting the detector to a market: the space that it measures in, and its threshold for any alert budget."""

import numpy as np
import scipy.linalg

from monitor.arrays import Array, ranges, runs
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.evidence.calibration import LEARNED, Calibration, as_points
from monitor.evidence.levels import levels, measures_of
from monitor.evidence.rules import Rules
from monitor.settings.config import Config
from offline.history import History
from offline.training.alert_rates import THRESHOLDS, alert_rates, margin
from offline.training.selection import Days
from offline.watching import judged_windows, timeline

FULL_WEIGHT = 50  # windows; an agent with more counts no more
SHRINKAGE = 10.0
MARKET_SHOCKS = ((2, 2), (0.5, 0.5), (3, 1), (1, 3), (2, 0.5))  # factors of the spread and of the queues
SHOCK_WEIGHT = 30.0
# The unit of distance is an agent's scatter, or this share of the distance between two agents if that is more.
LEAST_UNIT = 0.2
MOST_LOOK_ALIKES, LOOK_ALIKE_WINDOWS = 2000, 10


def calibrate(history: History, days: Days, encoder: Encoder, clusters: Clusters, config: Config) -> Calibration:
    length, orders, rules = config.windows.length, history.orders, Rules()
    starts = judged_windows(history, config.windows)
    owners, windows = history.agent_of(starts), history.windows(starts, encoder)
    embeddings = windows["embedding"]
    held_orders = days.held_out(orders)
    held = held_orders[starts] & held_orders[starts + length - 1]
    fitted = ~held if (~held).sum() > held.sum() else np.ones_like(held)

    shocks = market_shocks(orders, starts[fitted], length, encoder)
    centre, projection = discriminants(embeddings[fitted].astype(np.float64), owners[fitted], shocks)
    measured = levels(measures_of(windows))
    points = as_points(windows, centre, projection, rules)
    line = timeline(owners, orders["time"][starts + length - 1], config.time_zone)
    rates, held_out_rates = alert_rates(line, points, held, rules)

    agents, sizes = runs(owners)
    known = np.argsort(-sizes, kind="stable")[: min(MOST_LOOK_ALIKES, (sizes >= LOOK_ALIKE_WINDOWS).sum())]
    return Calibration(
        centre=centre,
        projection=projection,
        thresholds=THRESHOLDS.tolist(),
        rates=np.interp(THRESHOLDS / margin(line), THRESHOLDS, rates).tolist(),
        held_out_rates=held_out_rates.tolist(),
        held_out_windows=int(held.sum()),
        floor=margin(line),
        rules=rules,
        radii=_radii(*clusters.assign(embeddings), len(clusters.names)),
        level_range=np.stack([_range(column) for column in measured.T], axis=1),
        level_scatter=np.array([_scatter(column, owners) for column in measured.T]),
        agents=[history.agents[agent] for agent in agents[known]],
        agent_points=_means(points, sizes)[known].astype(np.float32),
    )


def discriminants(embeddings: Array, owners: Array, shocks: Array) -> tuple[Array, Array]:
    """Fisher's discriminants of the agents, in which a market shock counts as variation within an agent."""
    sizes = runs(owners)[1]
    means, weights = _means(embeddings, sizes), np.minimum(sizes, FULL_WEIGHT) - 0.99
    centre = np.average(means, axis=0, weights=weights)
    between = _second_moment(means - centre, weights)
    residuals = embeddings - np.repeat(means, sizes, axis=0)
    within = _second_moment(residuals, np.repeat(weights / sizes, sizes))
    # Directions in which the training agents happen to be still must not be magnified without limit.
    ridge = (SHRINKAGE * np.linalg.eigvalsh(within)[-6:].mean() + 1e-9) * np.eye(len(within))
    noise = within + ridge + SHOCK_WEIGHT * _second_moment(shocks, np.ones(len(shocks)))
    best = scipy.linalg.eigh(between + 0.01 * within, noise)[1][:, ::-1][:, :LEARNED]
    scatter, apart = (np.sqrt(np.trace(best.T @ moment @ best)) for moment in (within + 1e-4 * ridge, 2 * between))
    best /= max(scatter, LEAST_UNIT * apart)
    return centre, np.pad(best, ((0, 0), (0, LEARNED - best.shape[1])))


def market_shocks(orders: Array, starts: Array, length: int, encoder: Encoder) -> Array:
    """How some windows' embeddings move when spreads and queues are scaled, and the orders stay as they were."""
    chosen = starts[:: len(starts) // 500 + 1]
    sample = orders[ranges(chosen - 1, np.full(len(chosen), length + 1))]
    firsts = np.arange(len(chosen)) * (length + 1) + 1
    usual = encoder.embed(sample, firsts, length)
    return np.concatenate([encoder.embed(_shocked(sample, *shock), firsts, length) - usual for shock in MARKET_SHOCKS])


def _shocked(orders: Array, spread: float, queue: float) -> Array:
    shocked, wider = orders.copy(), (orders["ask"] - orders["bid"]) * (spread - 1) / 2
    shocked["bid"] -= wider
    shocked["ask"] += wider
    shocked["price"] += np.nan_to_num(wider) * orders["side"]
    shocked["bid_size"] *= queue
    shocked["ask_size"] *= queue
    return shocked


def _means(values: Array, sizes: Array) -> Array:
    means: Array = np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes[:, None]
    return means


def _second_moment(rows: Array, weights: Array) -> Array:
    moment: Array = rows.T * weights @ rows / weights.sum()
    return moment


def _radii(cluster: Array, distance: Array, count: int) -> Array:
    """What holds nearly all of a cluster's windows, and no less than for windows at large."""
    members = [np.append(distance[cluster == number], 0) for number in range(count)]
    radii: Array = np.maximum([np.quantile(own, 0.995) for own in members], np.quantile(distance, 0.9))
    return radii


def _range(level: Array) -> Array:
    """What training saw, with a margin of a factor of three."""
    known = level[~np.isnan(level)]
    return np.array([known.min() - np.log(3), known.max() + np.log(3)] if len(known) else [-np.inf, np.inf])


def _scatter(level: Array, owners: Array) -> float:
    """A robust standard deviation within an agent, from windows ten apart, so that slow moods count too."""
    steps = np.abs(level[10:] - level[:-10])[owners[10:] == owners[:-10]]
    return max(float(np.quantile(np.append(steps[~np.isnan(steps)], 0), 0.68)) / 2**0.5, 0.04)
