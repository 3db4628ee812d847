"""Made-up windows for a detector whose space is the embedding itself."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector
from monitor.alerts.writer import AlertWriter
from monitor.behavior import EMBEDDING_SIZE
from monitor.behavior.clusters import Clusters
from monitor.behavior.indicators import MEASURES
from monitor.behavior.window_table import WINDOW
from monitor.events import SECOND
from monitor.evidence import Context
from monitor.evidence.calibration import LEARNED, POINT_SIZE, Calibration
from monitor.evidence.rules import Rules
from monitor.evidence.taking import Taking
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
    return frame.with_columns(embedding=embedding.astype(np.float32), cluster=embedding[:, :3].argmax(axis=1))


class Rig:
    def __init__(self, **settings):
        known = np.zeros((2, POINT_SIZE), np.float32)
        known[:, :LEARNED], known[:, LEARNED:] = [HERE, THERE], [0.28 * np.log(7), 0.3 * np.log(100), 0]
        calibration = Calibration(
            centre=np.zeros(EMBEDDING_SIZE),
            projection=np.eye(EMBEDDING_SIZE, LEARNED),
            thresholds=[1.0, 1.2, 10.0],
            rates=[50.0, 5.0, 0.01],
            held_out_rates=[0.0] * 3,
            held_out_windows=0,
            radii=np.full(3, 2.0),
            level_range=np.array([[-10.0], [10.0]]).repeat(len(MEASURES), axis=1),
            level_scatter=np.full(len(MEASURES), 0.1),
            agents=["386", "72"],
            agent_points=known,
            floor=1.0,
            rules=Rules(),
        )
        clusters = Clusters(np.array([HERE, THERE, ELSEWHERE]), ["here", "there", "elsewhere"])
        self.state, self.calibration, config = State("model"), calibration, Config.model_validate(settings)
        names = self.state.agents.__getitem__
        self.taking = Taking(Context("taking", self.state, config, clusters, calibration, names))
        self.detector = Detector(["taking"], self.state, 0.5, AlertWriter("model", config), names)

    def observe(self, frame, fresh=False, judged=True):
        rows = np.zeros(len(frame), WINDOW)
        for name in (*MEASURES, "start_time", "cluster", "distance", "neuron"):
            rows[name] = frame[name]
        rows["embedding"][:, :LEARNED], rows["time"] = frame["embedding"].to_numpy(), frame["end_time"]
        rows["slot"], rows["instrument"] = (
            self.state.slots(frame["agent"]),
            self.state.instruments.add(frame["instrument"])[1],
        )
        rows["fresh"], rows["judged"], rows["sequence"] = fresh, judged, np.arange(len(rows))
        drift, watched, alerts = self.detector.judge(
            rows, {"taking": self.taking.observe(SimpleNamespace(windows=rows))}
        )
        columns = {"drift": drift, "watched": watched, "unfamiliar": self.calibration.unfamiliar(rows)}
        return pl.DataFrame(columns), alerts


def alerts_of(frame, **settings):
    return Rig(**settings).observe(frame)[1]


def kinds_of(frame):
    return alerts_of(frame)["kind"].to_list()
