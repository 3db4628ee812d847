"""Running the engine's own evidence and detector over a tape, as training and evaluation both do."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.alerts.detector import Detector
from monitor.arrays import Array
from monitor.behavior.duplicates import NEW
from monitor.behavior.encoders import Encoder
from monitor.behavior.flow import MAKING, TAKING, Flow
from monitor.behavior.intake import Taken
from monitor.behavior.window_table import WINDOW
from monitor.engine import EVIDENCE
from monitor.evidence import Activity, Context, Evidence, Scores
from monitor.evidence.calibration import Calibration
from monitor.evidence.messages import Messages
from monitor.evidence.rules import Rules
from monitor.settings.config import Config
from monitor.state import State
from offline.tape import Tape

PASSIVE_WINDOW = 150  # In a feed that is nearly all passive, so many passive orders count as a window.
_NO_WINDOWS = np.zeros(0, WINDOW)


class Alarms(NamedTuple):
    agents: Array
    times: Array


def activity_of(tape: Tape, encoders: Mapping[str, Encoder]) -> Activity:
    """The whole tape as one batch, without windows. Each agent's last instant stays open."""
    flow = Flow(_state(tape.agents), encoders)
    step = flow.add(
        Taken(tape.as_batch(), np.full(len(tape.fills), NEW, np.int8), np.flatnonzero(np.diff(tape.bounds)))
    )
    return Activity(flow.completed(step), flow.blocks(step), _NO_WINDOWS)


def kinds_of_evidence(agents: int, calibration: Calibration, config: Config, threshold: float) -> list[Evidence]:
    """With no history."""
    state = _state(agents)
    return [
        kind(Context(kind.name, state, config, calibration, threshold, state.agents.__getitem__)) for kind in EVIDENCE
    ]


def weigh(
    activity: Activity, agents: int, calibration: Calibration, config: Config, threshold: float
) -> dict[str, Scores]:
    return {kind.name: kind.observe(activity) for kind in kinds_of_evidence(agents, calibration, config, threshold)}


def budget_windows(activity: Activity, length: int, counted: Callable[[Array], Array]) -> int:
    """The windows that the budget is a share of, among those that end at `counted` times."""
    taking, making = (activity.completed[role] for role in (TAKING, MAKING))
    numbers = 1 + np.arange(len(taking.slots)) - np.searchsorted(taking.slots, taking.slots)
    windows = counted(taking.rows["time"][numbers % length == 0]).sum()
    return int(max(windows, counted(making.rows["time"]).sum() // PASSIVE_WINDOW))


def alarms(scores: Mapping[str, Scores], agents: int, rules: Rules, scale: float = 1.0) -> Alarms:
    """The alerts that the scores raise, if each is multiplied by `scale`."""
    scaled = {name: each._replace(values=each.values * scale) for name, each in scores.items()}
    raised = Detector(list(scores), _state(agents), rules).judge(_NO_WINDOWS, scaled).raised
    events = [scores[each.evidence].events[each.row] for each in raised]
    return Alarms(*(np.array([event[name] for event in events], np.int64) for name in ("slot", "time")))


def message_alarms(messages: Array, calibration: Calibration, config: Config) -> Alarms:
    """The alerts that the evidence from some `Activity.messages` raises by itself."""
    agents = int(messages["slot"].max(initial=0)) + 1
    state = _state(agents)
    kind = Messages(Context(Messages.name, state, config, calibration, 1, state.agents.__getitem__))
    return alarms({kind.name: kind.scores(messages)}, agents, calibration.rules)


def _state(agents: int) -> State:
    state = State()
    state.slots(pl.int_range(agents, eager=True).cast(pl.String))
    return state
