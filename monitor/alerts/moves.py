"""Which figures moved between two periods, how far, and how much that matters."""

from typing import Literal, NamedTuple

import numpy as np

from monitor.alerts.periods import FIGURES, PASSIVE
from monitor.arrays import Array
from monitor.behavior.flow import MAKING, TAKING
from monitor.evidence import Shift

_NAMES = list(FIGURES)
_PLAIN = [name.removeprefix(PASSIVE) for name in _NAMES]
_IS_RATIO = np.isin(_PLAIN, ("frequency", "notional"))
_ROLE = np.array([name.startswith(PASSIVE) for name in _NAMES], int)
# A magnitude of 1 is a tenfold value, or a share that moved by 70 points. Pace and side vary more by themselves.
_WEIGHTS = np.where(_IS_RATIO, 1, 1.4) * np.where(np.isin(_PLAIN, ("frequency", "direction", "buy_share")), 0.6, 1)
_ALIKE = {"direction": "buy_share", "bursts": "frequency"}  # These tell one story, so only one of each is told.
_FEWEST_ORDERS = 5  # for a figure to be worth telling
_NOTABLE = 0.2
_LARGEST = 3.0
_HIGH, _MEDIUM = 3.0, 1.0


class Move(NamedTuple):
    shift: Shift
    magnitude: float
    notable: bool
    ended: bool  # by its last slice it was nearly back


def moves(before: np.void, after: np.void, evidence: str) -> list[Move]:
    """The figures that both periods have, those that moved most against their variation before the change first."""
    (was, earlier), (now, later) = ((_levels(p["figures"]), _levels(p["slices"])) for p in (before, after))
    usual, lately = _median(earlier), _median(later)
    # A pause or a burst can move a period's figure without most of its orders. Such a move counts for little.
    whole, typical = now - was, lately - usual
    magnitudes = np.minimum(
        np.abs(whole), np.maximum(np.sign(whole) * typical, np.minimum(np.abs(whole) / 4, 0.9 * _NOTABLE))
    )
    orders = np.minimum(before["orders"], after["orders"])[_ROLE]
    orders[-1] = min(before["orders"].sum(), after["orders"].sum())
    magnitudes = np.where(orders >= _FEWEST_ORDERS, np.minimum(magnitudes, _LARGEST), 0)
    clearness = magnitudes / (0.1 + _median(np.abs(earlier - usual[:, None])) + 0.5 / np.sqrt(np.maximum(orders, 1)))
    own = {TAKING: _ROLE == 0, MAKING: _ROLE == 1}.get(evidence, np.zeros(len(_NAMES), bool))
    own[-1] = True
    found: dict[str, Move] = {}
    for i in np.argsort(-clearness * np.where(own, 1, 0.5), kind="stable"):
        if not np.isnan(whole[i]):
            shift = Shift(_NAMES[i], *FIGURES[_NAMES[i]], *(float(f"{p['figures'][i]:.4g}") for p in (before, after)))
            parts = (later[i][~np.isnan(later[i])] - usual[i]) * np.sign(whole[i])
            ended = len(parts) >= 3 and parts[-1] < parts.max() / 5 and parts[-1] < _NOTABLE
            move = Move(shift, float(magnitudes[i]), bool(magnitudes[i] >= _NOTABLE and clearness[i] >= 0.8), ended)
            found.setdefault(f"{_ROLE[i]}{_ALIKE.get(_PLAIN[i], _PLAIN[i])}", move)
    return list(found.values())


def new_instruments(before: np.void, after: np.void) -> bool:
    """Whether most of its orders are surely in other instruments than most were."""
    _, old, new = np.intersect1d(before["instruments"], after["instruments"], return_indices=True)
    shared = np.minimum(before["shares"][old], after["shares"][new]).sum()
    unlisted = 2 - before["shares"].sum() - after["shares"].sum()
    return bool(shared + unlisted < 0.25)


def priority(magnitude: float, value: float, typical_order: float) -> float:
    """How much changed, times the digits of the value traded since, counted in the market's typical orders."""
    return float(magnitude * np.log10(1 + value / typical_order)) if typical_order > 0 else magnitude


def severity(priority: float) -> Literal["low", "medium", "high"]:
    return "high" if priority >= _HIGH else "medium" if priority >= _MEDIUM else "low"


def _levels(figures: Array) -> Array:
    """On scales where equal steps matter equally."""
    columns = figures.T.astype(float)
    levels: Array = (np.where(_IS_RATIO, np.log10(np.maximum(columns, 1e-30)), columns) * _WEIGHTS).T
    return levels


def _median(rows: Array) -> Array:
    """Of each row's numbers. It is many times faster than `np.nanmedian`, and silent on a row with none."""
    ordered, known, each = np.sort(rows, axis=1), (~np.isnan(rows)).sum(axis=1), np.arange(len(rows))
    middle: Array = (ordered[each, (known - 1) // 2] + ordered[each, known // 2]) / 2
    return middle
