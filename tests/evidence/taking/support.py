"""Made-up windows for a detector whose space is the embedding itself."""

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector
from monitor.behavior.clusters import Clusters
from monitor.events import SECOND
from monitor.evidence.taking.calibration import Calibration
from monitor.evidence.taking.facts import MEASURES
from monitor.evidence.taking.scores import LEARNED, POINT_SIZE
from monitor.settings.config import Config
from monitor.state import State

MINUTE = 60 * SECOND
MONDAY = 1_736_150_400 * SECOND  # 2025-01-06, 08:00 UTC
HERE, THERE, ELSEWHERE = 4 * np.eye(LEARNED)[:3]
USUAL = {"frequency": 7.0, "trade_size": 100.0, "buy_share": 0.5, "direction": 0.1, "passive_fills": 0.0}


def windows(places, agent="386", seed=0, a_day=48, noise=1.0, **columns):
    """A window around each of `places`, in sessions of eight hours."""
    rng, count = np.random.default_rng(seed), len(places)
    day, turn = np.divmod(np.arange(count), a_day)
    start = MONDAY + day * 24 * 60 * MINUTE + turn * (480 * MINUTE // a_day)
    embedding = np.array(places) + noise * rng.normal(size=(count, LEARNED)) / LEARNED**0.5
    given = dict.fromkeys(MEASURES, np.nan) | USUAL | {"instrument": "PETR4", "distance": 1.0, "neuron": -1}
    given |= {"start_time": start, "end_time": start + 470 * MINUTE // a_day, "agent": agent} | columns
    frame = pl.DataFrame({name: np.broadcast_to(values, count).copy() for name, values in given.items()})
    return frame.fill_nan(None).with_columns(
        pl.col("start_time", "end_time").cast(pl.Datetime("ns", "UTC")),
        pl.col("neuron").replace(-1, None),
        embedding=embedding.astype(np.float32),
        cluster=embedding[:, :3].argmax(axis=1),
    )


class Rig:
    def __init__(self, **settings):
        known = np.zeros((2, POINT_SIZE), np.float32)
        known[:, :LEARNED], known[:, LEARNED:] = [HERE, THERE], [0.28 * np.log(7), 0.3 * np.log(100), 0]
        calibration = Calibration(
            centre=np.zeros(LEARNED),
            projection=np.eye(LEARNED),
            thresholds=[1.0, 1.2, 10.0],
            rates=[50.0, 5.0, 0.01],
            held_out_rates=[0.0] * 3,
            held_out_windows=0,
            radii=np.full(3, 2.0),
            level_range=np.array([[-10.0], [10.0]]).repeat(len(MEASURES), axis=1),
            level_scatter=np.full(len(MEASURES), 0.1),
            agents=["386", "72"],
            agent_points=known,
        )
        clusters = Clusters(np.array([HERE, THERE, ELSEWHERE]), ["here", "there", "elsewhere"])
        self.state = State("model")
        self.detector = Detector(calibration, clusters, "model", Config.model_validate(settings), self.state)

    def observe(self, frame, fresh=None, judged=None):
        self.state.instruments.add(frame["instrument"])
        slots, none = self.state.slots(frame["agent"]), np.zeros(len(frame), bool)
        return self.detector.observe(
            frame, slots, none if fresh is None else fresh, ~none if judged is None else judged
        )


def alerts_of(frame, **settings):
    return Rig(**settings).observe(frame)[1]


def kinds_of(frame):
    return alerts_of(frame)["kind"].to_list()
