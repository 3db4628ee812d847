"""Fitting the detector to a market: its encoders and judges, and its threshold for any alert budget."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.arrays import Array, runs
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.behavior.fills import market_days
from monitor.behavior.flow import ROLES, TAKING
from monitor.errors import MonitorError
from monitor.evidence.calibration import Calibration
from monitor.evidence.judge import Judge
from monitor.evidence.levels import levels, measures_of
from monitor.evidence.rules import RULES
from monitor.settings.config import Config
from offline.history import History
from offline.tape import Tape
from offline.training import examples, samples
from offline.training.alert_rates import Fold, with_budget, with_message_threshold
from offline.training.block_encoder import train_block_encoder
from offline.training.encoder import seeded
from offline.training.examples import Examples
from offline.training.judges import train_judge, typical_evidence
from offline.watching import activity_of

MOST_WINDOWS = 50_000
MOST_LOOK_ALIKES, LOOK_ALIKE_WINDOWS = 2000, 10
ENCODER_STEPS, CASES = 600, 5000
DOUBT = 0.3  # A judge counts by its share of the blocks, to this power.
PLAIN = 0.7  # The threshold is at least this share of the evidence of a typical planted change.
FULL_STEPS = 2000  # `training.steps` below this ask for a quick trial, and cut the detector's training in proportion.


def calibrate(history: History, encoder: Encoder, clusters: Clusters, config: Config) -> Calibration:
    rng, tape = np.random.default_rng(config.training.seed), history.tape
    effort = min(max((config.training.steps or FULL_STEPS) / FULL_STEPS, 0.1), 1)
    untrained = Calibration(
        encoders={},
        judges={},
        learned=True,
        rules=RULES,
        thresholds=[],
        rates=[],
        held_out_rates=[],
        held_out_windows=0,
        longest_pause=0,
        typical_notional=float(np.median(history.orders["notional"])),
        **_familiar(history, encoder, clusters, rng),
    )
    first = _first_half(tape, config.time_zone)
    halves = replace(tape, is_open=first), replace(tape, is_open=lambda times: ~first(times))
    with seeded(config.training.seed, threads=1):
        encoders = {
            role: trained
            for role, orders in activity_of(tape, {}).completed.items()
            if (trained := train_block_encoder(history, orders, round(ENCODER_STEPS * effort), rng))
        }
        recorded, cases = activity_of(tape, encoders), min(CASES, 500 + len(tape.fills) // 10) * effort
        parts = [examples.gather(half, recorded, encoders, RULES, round(cases / 2), rng) for half in halves]
        whole = examples.joined(parts)
        judges, *of_halves = (_judges(each, effort) for each in (whole, *parts))
    if TAKING not in judges:
        raise MonitorError("too little to learn what a change looks like: give more orders of at least two agents")
    plain = {kind: PLAIN * typical_evidence(judge, whole[kind].changed) for kind, judge in judges.items()}
    learned = replace(
        untrained,
        encoders={role: trained for role, trained in encoders.items() if role in judges},
        judges=judges,
        longest_pause=float(np.quantile(recorded.blocks[TAKING]["pause"], 0.999)),
    )
    rated = with_budget(learned, plain, recorded, list(map(Fold, halves, of_halves, strict=True)), config)
    return with_message_threshold(rated, history.messages, config) if len(history.messages) else rated


def _first_half(tape: Tape, time_zone: str) -> Callable[[Array], Array]:
    """Whether some times are on every other day, or with under four days, in the first half of the fills."""
    days = np.unique(tape.fills["day"])
    if len(days) >= 4:
        return lambda times: np.isin(market_days(times, time_zone), days[::2])
    middle = np.median(tape.fills["time"])
    return lambda times: times < middle


def _judges(learned: dict[str, Examples], effort: float) -> dict[str, Judge]:
    """The judge of the rarer role has seen less and is the more easily surprised, so its evidence counts for less."""
    most = max((each.blocks for kind, each in learned.items() if kind in ROLES), default=1)
    return {
        kind: train_judge(each, effort).scaled(min(each.blocks / most, 1) ** DOUBT)
        for kind, each in learned.items()
        if len(each.changed) and len(each.unchanged)
    }


def _familiar(history: History, encoder: Encoder, clusters: Clusters, rng: np.random.Generator) -> dict[str, Any]:
    """The fields of a calibration that say what windows and agents training saw."""
    starts = history.window_starts(history.settings.length, None, history.settings.end_with_day)
    starts = samples.thinned(starts, history.agent_of(starts), MOST_WINDOWS, 1, rng)
    windows, (agents, sizes) = history.windows(starts, encoder), runs(history.agent_of(starts))
    known = np.argsort(-sizes, kind="stable")[: min(MOST_LOOK_ALIKES, (sizes >= LOOK_ALIKE_WINDOWS).sum())]
    own = np.split(windows["embedding"], np.cumsum(sizes)[:-1])
    means = np.array([own[agent].mean(axis=0) for agent in known], np.float32).reshape(-1, encoder.dimensions)
    radii = [np.median(np.linalg.norm(own[agent] - mean, axis=1)) for agent, mean in zip(known, means, strict=True)]
    return {
        "radii": _radii(*clusters.assign(windows["embedding"]), len(clusters.names)),
        "level_range": np.stack([_range(column) for column in levels(measures_of(windows)).T], axis=1),
        "agents": [history.agents[agent] for agent in agents[known]],
        "agent_embeddings": means,
        "agent_radii": np.array(radii, np.float32),
    }


def _radii(cluster: Array, distance: Array, count: int) -> Array:
    """What holds nearly all of a cluster's windows, and no less than for windows at large."""
    members = [np.append(distance[cluster == number], 0) for number in range(count)]
    radii: Array = np.maximum([np.quantile(own, 0.995) for own in members], np.quantile(distance, 0.9))
    return radii


def _range(level: Array) -> Array:
    """What training saw, with a margin of a factor of three."""
    known = level[~np.isnan(level)]
    return np.array([known.min() - np.log(3), known.max() + np.log(3)] if len(known) else [-np.inf, np.inf])
