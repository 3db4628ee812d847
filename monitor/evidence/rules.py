"""Every constant that decides an alert. A model stores them, so changing one here changes only new models."""

from dataclasses import asdict, dataclass

import numpy as np


@dataclass(frozen=True)
class Rules:
    # The weights of the three plain coordinates that follow the learned ones in a window's point.
    frequency_weight: float = 0.28
    size_weight: float = 0.3
    one_sidedness_weight: float = 0.9

    # Sudden moves. The latest windows are compared with the reference windows before them.
    longest_reference: int = 64
    shortest_reference: int = 4
    short_span: int = 3  # how many latest windows are tested together, in two tests
    long_span: int = 5
    short_span_weight: float = 0.62  # below 1, so that few windows can show only a glaring change
    novelty_cap: float = 1.5  # a score is at most this many times the distance to the nearest earlier windows
    plain_weight: float = 0.5  # of the test on the plain coordinates alone
    least_deviation: float = 0.05  # of a plain coordinate: about 18% in frequency or size
    ordinary_scatter: float = 1.5  # an agent that is noisier than this must move further
    caution: float = 6.0  # a score against n reference windows is divided by 1 + caution / n
    return_score: float = 0.9  # going back to a known regime needs less evidence than a new regime does

    # A busy agent has more chances a day to look odd, so its threshold is (1 + pace / usual_pace) ** pace_power higher.
    usual_pace: float = 20.0  # windows a day
    fastest_pace: float = 5000.0
    pace_power: float = 0.1
    pace_update: float = 0.3  # the latest day's share in an agent's pace

    # Slow moves. Each block of windows is compared with the anchor, the mean of the regime's first windows.
    anchor: int = 16  # windows, or a day's worth if that is more
    block: int = 8  # windows, or a day's worth over `blocks_a_day` if that is more
    blocks_a_day: int = 4
    blocks: int = 12  # how many block scores the Page-Hinkley test sees
    drift_weight: float = 0.8  # a slow move must go a little further than a sudden one
    calm_score: float = 0.5
    baseline_blocks: int = 48  # scores of zero that the test starts from
    drift_excess: float = 2.0  # the test's threshold: the sum over blocks of the score above `calm_score`

    # Regimes. The "way so far" leads from the regime that the agent last left to its present one.
    remembered: int = 6  # earlier regimes of an agent
    longest_onset: int = 12  # windows
    settling: int = 10  # windows of a new regime, within which a further move or a return is the same event
    routine_days: int = 3
    return_nearness: float = 0.35  # squared distance to the earlier regime, as a share of that to the one just left
    return_progress: float = 0.6  # the least share of the way back that makes a return
    under_way: float = 0.2  # a move that had gone this share of its way before the onset is a drift
    onward: float = 0.1  # the least cosine between the way so far and a move that keeps its heading
    # As a share of the way so far, the longest further move that is the same event: in any direction, and onward.
    longest_bend: float = 0.75
    longest_leg: float = 1.5
    # For how many blocks a further move is still the same drift: by whether it is slow, and whether it goes onward.
    slow_onward_blocks: int = 256
    sudden_onward_blocks: int = 12
    slow_bend_blocks: int = 12
    sudden_bend_blocks: int = 0

    # The lowest threshold is the calibration's floor times (usual_budget / budget) ** budget_power.
    usual_budget: float = 5.0
    budget_power: float = 0.1

    # Explanations.
    notable: float = 1.5  # a measure is named if it moved by this many times its usual variation
    extreme: float = 5.0  # and this many times make the alert's severity high
    indirect_weight: float = 0.5  # of measures that say as much about the market as about the agent
    market_move: float = 1.5  # the factor by which spreads or queues must move for `market_changed`
    neuron_share: float = 0.5  # of the windows before, that must share a neuron for leaving it to count
    long_pause: float = 5.0  # a gap of this many windows' durations is taken for the onset
    dormant_days: float = 7.0
    resemblance: float = 0.25  # squared distance to another agent, as a share of that moved, for `resembles`

    def as_record(self) -> np.void:
        """For compiled loops, which read the same attributes."""
        values = asdict(self)
        dtype = np.dtype([(name, kind) for name, kind in Rules.__annotations__.items()])
        record: np.void = np.array([tuple(values.values())], dtype)[0]
        return record
