"""Fitting the detector to a market: the space that it measures in, and its threshold for any alert budget."""

import numpy as np
import scipy.linalg

from monitor.alerts.calibration import Calibration, as_points
from monitor.alerts.detector import runs
from monitor.alerts.evidence import LEARNED
from monitor.alerts.facts import window_levels
from monitor.arrays import Array, ranges
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.config import Config
from monitor.history import History
from offline.alert_rates import THRESHOLDS, alert_rates
from offline.selection import Days
from offline.watching import judged_windows, timeline

FULL_WEIGHT = 50  # windows; an agent with more counts no more
SHRINKAGE = 3.0
MARKET_SHOCKS = ((2, 2), (0.5, 0.5), (3, 1), (1, 3), (2, 0.5))  # factors of the spread and of the queues
NUISANCE_WEIGHT = 100.0
MIRROR = 2.0
MOST_LOOK_ALIKES, LOOK_ALIKE_WINDOWS = 2000, 10


def calibrate(history: History, days: Days, encoder: Encoder, clusters: Clusters, config: Config) -> Calibration:
    length, orders = config.windows.length, history.orders
    starts = judged_windows(history, config.windows)
    owners, embeddings = history.agent_of(starts), encoder.embed(orders, starts, length)
    held_orders = days.held_out(orders)
    held = held_orders[starts] & held_orders[starts + length - 1]
    fitted = ~held if (~held).sum() > held.sum() else np.ones_like(held)

    ignored = nuisances(orders, starts[fitted], length, encoder)
    centre, projection = discriminants(embeddings[fitted].astype(np.float64), owners[fitted], ignored)
    measured = window_levels(orders, starts, length)
    points = as_points(embeddings, measured, centre, projection)
    line = timeline(owners, orders["time"][starts + length - 1], config.time_zone)
    rates, held_out_rates = alert_rates(line, points, held)

    agents, sizes = runs(owners)
    known = np.argsort(-sizes, kind="stable")[: min(MOST_LOOK_ALIKES, (sizes >= LOOK_ALIKE_WINDOWS).sum())]
    return Calibration(
        centre=centre,
        projection=projection,
        thresholds=THRESHOLDS.tolist(),
        rates=rates.tolist(),
        held_out_rates=held_out_rates.tolist(),
        held_out_windows=int(held.sum()),
        radii=_radii(*clusters.assign(embeddings), len(clusters.names)),
        level_range=np.stack([_range(column) for column in measured.T], axis=1),
        level_scatter=np.array([_scatter(column, owners) for column in measured.T]),
        agents=[history.agents[agent] for agent in agents[known]],
        agent_points=_means(points, sizes)[known].astype(np.float32),
    )


def discriminants(embeddings: Array, owners: Array, ignored: Array) -> tuple[Array, Array]:
    """Fisher's discriminants of the agents, in which the `ignored` moves count heavily as variation within an agent."""
    sizes = runs(owners)[1]
    means, weights = _means(embeddings, sizes), np.minimum(sizes, FULL_WEIGHT) - 0.99
    centre = np.average(means, axis=0, weights=weights)
    between = _second_moment(means - centre, weights)
    residuals = embeddings - np.repeat(means, sizes, axis=0)
    within = _second_moment(residuals, np.repeat(weights / sizes, sizes))
    # Directions in which the training agents happen to be still must not be magnified without limit.
    ridge = (SHRINKAGE * np.linalg.eigvalsh(within)[-6:].mean() + 1e-9) * np.eye(len(within))
    noise = within + ridge + NUISANCE_WEIGHT * _second_moment(ignored, np.ones(len(ignored)))
    best = scipy.linalg.eigh(between + 0.01 * within, noise)[1][:, ::-1][:, :LEARNED]
    best /= np.sqrt(np.trace(best.T @ (within + 1e-4 * ridge) @ best))
    return centre, np.pad(best, ((0, 0), (0, LEARNED - best.shape[1])))


def nuisances(orders: Array, starts: Array, length: int, encoder: Encoder) -> Array:
    """How some windows' embeddings move under changes that are not the agent's behaviour."""
    chosen = starts[:: len(starts) // 500 + 1]
    sample = orders[ranges(chosen - 1, np.full(len(chosen), length + 1))]
    firsts = np.arange(len(chosen)) * (length + 1) + 1
    usual = encoder.embed(sample, firsts, length)
    variants = [_mirrored(sample), *(_shocked(sample, *factors) for factors in MARKET_SHOCKS)]
    moves = np.stack([encoder.embed(variant, firsts, length) - usual for variant in variants])
    moves[0] *= MIRROR
    return moves.reshape(-1, moves.shape[-1])


def _shocked(orders: Array, spread: float, queue: float) -> Array:
    shocked, wider = orders.copy(), (orders["ask"] - orders["bid"]) * (spread - 1) / 2
    shocked["bid"] -= wider
    shocked["ask"] += wider
    shocked["price"] += np.nan_to_num(wider) * orders["side"]
    shocked["bid_size"] *= queue
    shocked["ask_size"] *= queue
    return shocked


def _mirrored(orders: Array) -> Array:
    """Selling where it bought, and buying where it sold."""
    mirrored, across = orders.copy(), orders["bid"] + orders["ask"] - orders["price"]
    mirrored["side"], mirrored["passive_side"] = -orders["side"], -orders["passive_side"]
    mirrored["bid_size"], mirrored["ask_size"] = orders["ask_size"], orders["bid_size"]
    mirrored["price"] = np.where(np.isnan(across), orders["price"], across)
    return mirrored


def _means(values: Array, sizes: Array) -> Array:
    means: Array = np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes[:, None]
    return means


def _second_moment(rows: Array, weights: Array) -> Array:
    moment: Array = rows.T * weights @ rows / weights.sum()
    return moment


def _radii(cluster: Array, distance: Array, count: int) -> Array:
    """A quarter more than nearly all of a cluster's windows needed, and no less than for windows at large."""
    members = [np.append(distance[cluster == number], 0) for number in range(count)]
    return 1.25 * np.maximum([np.quantile(own, 0.995) for own in members], np.quantile(distance, 0.9))


def _range(level: Array) -> Array:
    """What training saw, with a margin of a factor of three."""
    known = level[~np.isnan(level)]
    return np.array([known.min() - np.log(3), known.max() + np.log(3)] if len(known) else [-np.inf, np.inf])


def _scatter(level: Array, owners: Array) -> float:
    """A robust standard deviation within an agent, from windows ten apart, so that slow moods count too."""
    steps = np.abs(level[10:] - level[:-10])[owners[10:] == owners[:-10]]
    return max(float(np.quantile(np.append(steps[~np.isnan(steps)], 0), 0.68)) / 2**0.5, 0.04)
