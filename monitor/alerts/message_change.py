"""The account of a change in an agent's messages: when it began, which measures moved, and the sentence."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from monitor.alerts import moves, onsets, wording
from monitor.arrays import Array
from monitor.events import CANCEL, ORDER_EVENTS, SECOND, UNNAMED_INSTRUMENT
from monitor.evidence import Change, Shift
from monitor.evidence.messages.windows import COUNTS, LENGTH, MESSAGE_MEASURES, MESSAGE_WINDOWS, TICK, measured

_PARTS = 6  # of each period, for the trend
_NOTABLE, _LARGEST = 0.3, 3.0  # magnitudes
_UNITS = ((1e-3, "ms", 1), (1, "s", 120), (60, "min", 7200), (3600, "h", np.inf))  # seconds, name, used below

Figures = dict[str, Any]


def message_change(events: Array, within: int, instrument_names: Callable[[Array], pl.Series]) -> Change:
    """`events` are the agent's latest, and the change began `within` so many of their end."""
    oldest = events["time"][0]  # Others of that instant may have been dropped.
    events = events[np.argsort(events["time"], kind="stable")]
    at = _onset(events, within)
    onset = int(events["time"][onsets.after_pause(events["time"], at) or at])
    earlier, later = events[(oldest < events["time"]) & (events["time"] < onset)], events[events["time"] >= onset]
    if not len(earlier):
        return Change(onset, "sends messages in a new pattern, but their times do not tell before from after")
    earlier = earlier[max(onsets.pauses(earlier["time"][: -LENGTH // 2]), default=0) :]
    (before, *old), (after, *new) = _figures(earlier), _figures(later)
    magnitudes = {name: _magnitude(name, before, after) for name in MESSAGE_MEASURES}
    if len(onsets.pauses(later["time"])):  # The rate would tell of the night, and not of the agent.
        magnitudes["message_rate"] = 0.0
    ranked = sorted(magnitudes, key=lambda name: -magnitudes[name])
    told = [name for name in ranked if magnitudes[name] >= _NOTABLE][:3] or ranked[:1]
    shifts = [
        Shift(name, *MESSAGE_MEASURES[name][:2], _rounded(before[name]), _rounded(after[name]))
        for name in dict.fromkeys([*told, *["cancel_share"] * ("life" in told), *ranked[:3]])
        if None not in (before[name], after[name])
    ]
    trends = (_trend(shift.name, old, new) for shift in shifts)
    priority = magnitudes[ranked[0]] * float(np.log10(len(later)))
    instruments, counts = np.unique(later["instrument"], return_counts=True)
    names = instrument_names(instruments[np.argsort(-counts, kind="stable")[:3]])
    return Change(
        onset=onset,
        description=wording.listed(_clauses(told, before, after)),
        severity=moves.severity(priority),
        indicators=shifts,
        instruments=[name for name in names if name != UNNAMED_INSTRUMENT],
        details={"magnitude": round(magnitudes[ranked[0]], 2), "trend": next(trends, None)},
        before=(int(earlier["time"][0]), int(earlier["time"][-1])),
        priority=round(priority, 2),
    )


def _onset(events: Array, within: int) -> int:
    """The split that leaves the least variance in the kinds of event, the gaps and the lives on its two sides."""
    count, timed = len(events), (events["event"] == CANCEL) & ~np.isnan(events["life"])
    lives = np.log10(events["life"].clip(0) + TICK)
    columns = np.column_stack(
        [
            np.eye(len(ORDER_EVENTS))[events["event"]],
            np.log10(np.diff(events["time"], append=events["time"][-1]) / SECOND + TICK) / 2,
            np.where(timed, lives - lives[timed].sum() / max(timed.sum(), 1), 0) / 2,
        ]
    )
    splits = np.arange(max(count - within, LENGTH), count - LENGTH // 2)
    sums = (columns - columns.mean(axis=0)).cumsum(axis=0)[splits - 1]
    return int(splits[((sums**2).sum(axis=1) / (splits * (count - splits))).argmax()])


def _figures(events: Array) -> list[Figures]:
    """The counts and the measures of all the events, and then of each of some equal parts of them."""
    rows = []
    for part in (events, *filter(len, np.array_split(events, _PARTS))):
        lives = part["life"][(part["event"] == CANCEL) & ~np.isnan(part["life"])]
        counts = np.bincount(part["event"], minlength=len(COUNTS)).tolist()
        life = float(np.median(lives)) if len(lives) else None
        rows.append((None, *part["time"][[0, -1]].tolist(), *counts, life, None))
    return measured(pl.DataFrame(rows, MESSAGE_WINDOWS, orient="row")).to_dicts()


def _messages(period: Figures) -> int:
    return int(sum(period[name] for name in COUNTS[1:]))


def _magnitude(name: str, before: Figures, after: Figures) -> float:
    """As for orders, 1 is a share that moved by 70 points. Rates and lives vary more: there it is 50-fold."""
    was, now = before[name], after[name]
    if name == "messages_per_fill":  # Without a fill it is at least the number of messages.
        was, now = (_messages(period) / max(period["fills"], 1) for period in (before, after))
        if not (after if now < was else before)["fills"]:
            return 0.0
    if was is None or now is None:
        return 0.0
    if MESSAGE_MEASURES[name].unit.startswith("share"):
        return float(1.4 * abs(now - was))
    return float(min(0.6 * abs(np.log10((now + TICK) / (was + TICK))), _LARGEST))


def _clauses(told: list[str], before: Figures, after: Figures) -> list[str]:
    """What it does comes before how often. Cancellations and their speed are one clause."""
    if not _messages(after):
        return [f"sends no message, but has {after['fills']:,} fills"]
    known = [name for name in MESSAGE_MEASURES if None not in (before[name], after[name])]

    def share(name: str, of: str) -> str:
        return f"{after[name]:.0%} of its {of} (was {before[name]:.0%})"

    clauses = []
    if "reject_share" in told and "reject_share" in known:
        clauses.append(f"has {share('reject_share', 'messages rejected')}")
    if cancelled := [name for name in ("cancel_share", "life") if name in known and {name, "life"} & {*told}]:
        clause = f"cancels {share('cancel_share', 'orders')}" if "cancel_share" in cancelled else "cancels orders"
        if "life" in cancelled and "life" in told:
            clause += (
                f", typically {'within ' * (after['life'] > 0)}{_time(after['life'])} (was {_time(before['life'])})"
            )
        clauses.append(clause)
    if "amend_share" in told and "amend_share" in known:
        clauses.append(f"amends an order in {share('amend_share', 'messages')}")
    if "message_rate" in told and "message_rate" in known:
        now, was = (wording.number(period["message_rate"]) for period in (after, before))
        clauses.append(f"sends {now} messages a minute (was {was})")
    if "messages_per_fill" in told and (before["fills"] or after["fills"]):
        clauses.append(f"has {_fills(after)} (was {_fills(before)})")
    return clauses or ["sends messages in a new pattern, although no plain figure moved much"]


def _fills(period: Figures) -> str:
    if period["fills"]:
        return f"{wording.number(period['messages_per_fill'])} messages for each fill"
    return f"no fill in {_messages(period):,} messages"


def _time(seconds: float) -> str:
    size, name = next((size, name) for size, name, below in _UNITS if seconds < below)
    return f"{wording.number(seconds / size)} {name}" if seconds else "at once"


def _trend(name: str, before: list[Figures], after: list[Figures]) -> dict[str, list[float]]:
    periods = {"before": before, "after": after}
    return {when: [_rounded(part[name]) for part in parts if part[name] is not None] for when, parts in periods.items()}


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
