"""How often one part of an agent finds the other, and how often a stranger is taken for a match."""

from collections.abc import Collection

import numpy as np

from monitor.analysis.linking import FEWEST_AGENTS, LIKELY, Linking, link, standardised
from monitor.arrays import Array
from monitor.behavior.pooled import unit
from monitor.model import Model
from offline.days import on_days
from offline.history import History
from offline.parts import Cutter
from offline.records import Record
from offline.watching import activity_of

CUTS, SHORT = 10, 200


def evaluate_linking(model: Model, history: History, days: Collection[int]) -> Record | None:
    assert model.behavior
    activity = activity_of(on_days(history, days).tape, model.behavior.calibration.encoders)
    trained_on = np.flatnonzero(np.isin(history.agents, model.record["encoder"]["agents"]))
    return measure(Cutter(activity, model.behavior.encoder, model.windows.length), model.behavior.linking, trained_on)


def measure(cutter: Cutter, linking: Linking, trained_on: Array) -> Record | None:
    """Shares of parts: of all, of those under SHORT orders, and of agents that are not `trained_on`."""
    if len(cutter.agents) < FEWEST_AGENTS:
        return None
    rng, outcomes, groups = np.random.default_rng(0), [], []
    for _ in range(CUTS):
        agents, profiles, orders = cutter.cut(rng)
        parts = np.arange(len(orders))
        others, margins = link(standardised(profiles), linking.weights)
        # Among first parts alone, or second ones, everyone is a stranger, as most accounts of a real market are.
        alone = [link(standardised(profiles.of(parts[half::2])), linking.weights) for half in (0, 1)]
        twin, likely = others == (parts ^ 1)[:, None], alone[0].strengths(margins) >= LIKELY
        stranger = np.stack([links.strengths()[:, 0] for links in alone], axis=1).ravel() >= LIKELY
        means = unit(profiles.sums[:, 0])
        by_mean = (means @ means.T - 2 * np.eye(len(parts))).argmax(axis=1) == parts ^ 1
        outcomes.append(np.stack([twin[:, 0], twin.any(axis=1), (twin & likely).any(axis=1), stranger, by_mean], 1))
        groups.append(np.stack([orders > 0, orders < SHORT, ~np.isin(agents.repeat(2), trained_on)], 1))
    found, names = np.concatenate(outcomes), ("first", "among_five", "likely", "strangers_likely", "by_mean_embedding")
    rows = [
        {"parts": name, "count": int(chosen.sum()), **dict(zip(names, found[chosen].mean(axis=0), strict=True))}
        for name, chosen in zip(("all", "short", "unseen_agents"), np.concatenate(groups).T, strict=True)
        if chosen.any()
    ]
    return {"agents": len(agents), "cuts": CUTS, "rows": rows}
