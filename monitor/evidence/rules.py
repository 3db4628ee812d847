"""The constants that turn evidence into alerts. A model stores `Rules`, so a change affects only new models.

The shape of a comparison, such as its spans, belongs to the model's format instead.
"""

from typing import NamedTuple


class Rules(NamedTuple):
    """Lengths are in blocks of ten orders. A distance is a squared one; two typical agents are about 1 apart."""

    memory: int
    """An agent's past fades to 1/e over so many blocks."""
    least_threshold: float
    """In nats, at a budget of 5. Training raises it among steady agents, where it would only alert on noise."""
    fade: float
    """What is left of one kind's score after each later score of another kind."""
    calm: float
    """A score under this share of the threshold is calm."""
    hold: int
    """After an alert, a kind counts again once it has given so many calm scores."""
    settle: int
    """A change that lasts so long after it was found begins a new regime. A shorter one was a burst."""
    heading: float
    """A change is a return if the cosine between it and the way to a remembered behaviour is over this."""
    anchor: int
    """Drift compares the kept blocks with so many from the start of the regime."""
    drift_distance: float
    """At this distance, drift has the least threshold's worth of evidence. Training raises it if agents drift a lot."""
    rest: int
    """After a move, for this many times as long as it took, a drift is taken for the same move."""
    wary: float
    """Meanwhile, and for at least twice `anchor`, the evidence for any new behaviour is multiplied by this."""
    plain_weight: float
    """Of the logs of pace and value in a distance, beside 1 for the embedding."""


# Agents drift and change roles a little all the time. Raised to this power, that counts only near the threshold.
SHARPNESS = 8

RULES = Rules(
    memory=1000,
    least_threshold=3.2,
    fade=0.9,
    calm=0.5,
    hold=12,
    settle=15,
    heading=0.65,
    anchor=100,
    drift_distance=0.45,
    rest=4,
    wary=0.85,
    plain_weight=0.25,
)
