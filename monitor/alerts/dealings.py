"""With whom, and in what, an agent dealt in an alert's two periods."""

from typing import Any, NamedTuple

import numpy as np

from monitor.alerts import wording
from monitor.alerts.breakdown import GROUPINGS, Breakdown, gathering, table
from monitor.alerts.recent import FILLS, Recent, roles_of
from monitor.behavior.flow import MAKING, TAKING
from monitor.state import State

_FLOWS = {TAKING: "aggressive flow", MAKING: "passive flow"}
_ALL_IN_ONE = 0.8


class Dealt(NamedTuple):
    fields: dict[str, Any]  # of the alert
    remark: str
    magnitude: float  # of a gathering on a counterparty, as of any share that moved


class Dealings:
    """Figures are of the orders that the evidence is about: those of one role, or of both."""

    def __init__(self, state: State, recent: Recent) -> None:
        self._recent = recent
        self._names = {"counterparty": state.counterparties.names, "instrument": state.instrument_names}

    def store(self, evidence: str, event: np.void, anchor: np.void) -> None:
        for by, found in self._breakdowns(evidence, event, anchor).items():
            found.store(anchor, by)

    def compare(
        self, agent: str, evidence: str, event: np.void, periods: tuple[np.void, np.void], anchored: bool, moved: bool
    ) -> Dealt:
        """`anchored`: the first period is an anchor. `moved`: the alert tells of a move to other instruments."""
        earlier = (
            {by: Breakdown.load(periods[0], by) for by in GROUPINGS}
            if anchored
            else self._breakdowns(evidence, event, periods[0])
        )
        later, tables, gathered, clauses = self._breakdowns(evidence, event, periods[1]), {}, [], []
        for by, names in self._names.items():
            before, after = earlier.get(by), later.get(by)
            tables[f"by_{by}"] = table(names, before, after)
            if not (before and after) or (by == "instrument" and moved and before.main_share > _ALL_IN_ONE):
                continue  # From one instrument to another is only a move.
            if found := gathering(by, names, before, after):
                gathered.append(found._replace(on="self") if (by, found.name) == ("counterparty", agent) else found)
                partly_named = by == "counterparty" and not (before.is_all_named and after.is_all_named)
                counted = GROUPINGS[by] + " that name one" * partly_named
                clauses.append(wording.gathering_clause(gathered[-1], int(after.number), counted))
        rises = [each.after - (each.before or 0) for each in gathered if each.on != "instrument"]
        return Dealt(
            tables | {"gathered": [each._asdict() for each in gathered]},
            f"Its {_FLOWS.get(evidence, 'flow')} has gathered {' and '.join(clauses)}." if clauses else "",
            max(rises, default=0) / 0.7,
        )

    def _breakdowns(self, evidence: str, event: np.void, period: np.void) -> dict[str, Breakdown]:
        """Those for which all of the period's rows are still kept."""
        roles, span = roles_of(evidence), (period["start"], period["end"])
        orders = self._recent.between(roles, event, *span)
        if orders is None:
            return {}
        value = float(orders["notional"].sum(dtype=float))
        rows = {"instrument": orders, "counterparty": self._recent.between([FILLS[r] for r in roles], event, *span)}
        return {by: Breakdown.of(own[by], own["notional"], value) for by, own in rows.items() if own is not None}
