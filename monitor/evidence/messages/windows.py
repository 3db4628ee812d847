"""A message window is 50 order events of one agent, fills included. This cuts them, and names their measures."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined
from monitor.events import CANCEL, FILL, NEW, ORDER_EVENTS, SECOND, TIME

LENGTH = 50
BASKET = 16  # So many events of one kind in a row are one act: placing a book, an auction, or pulling a book.
_DAY_ORDER = 3600  # seconds. Cancelling an older order counts as pulling a book, however small.
COUNTS = ("fills", "new", "amends", "cancels", "rejects")  # in the order of ORDER_EVENTS
TICK = 1e-3  # seconds. Many feeds tell no shorter times apart.

EVENT = np.dtype([("time", "i8"), ("instrument", "u8"), ("life", "f4"), ("event", "i1")])
WINDOW = np.dtype(
    [
        *((name, "i8") for name in ("slot", "sequence", "start", "time")),
        *((name, "i8") for name in ("first", "end")),  # positions: where the agent's history begins, and after it
        ("counts", "i4", (len(ORDER_EVENTS),)),
        ("duration", "f4"),  # seconds, without its longest pause
        ("life", "f4"),  # the median, of the remembered orders that it cancels
        ("unplaced", "i4"),  # its fills of orders that were not seen placed
        ("plain", "i4", (len(ORDER_EVENTS),)),  # the counts without baskets
        ("timed", "i4"),  # the cancellations of remembered orders among those
        ("log_life", "f4"),  # and the mean log of their lives
        ("score", "f4"),
    ],
    align=True,
)
MESSAGE_WINDOWS = pl.Schema(
    {
        "agent": pl.String(),
        "start_time": TIME,
        "end_time": TIME,
        **dict.fromkeys(COUNTS, pl.Int32()),
        "life": pl.Float32(),  # null without a cancellation of a remembered order
        "score": pl.Float32(),  # 1 is the threshold; null while the agent warms up
    }
)


class Measure(NamedTuple):
    label: str
    unit: str
    value: pl.Expr  # over the columns of MESSAGE_WINDOWS


def _over(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(part / whole)


_MESSAGES = pl.sum_horizontal(COUNTS[1:])
_MINUTES = (pl.col("end_time") - pl.col("start_time")).dt.total_nanoseconds() / (60 * SECOND)
MESSAGE_MEASURES = {
    "message_rate": Measure("message rate", "messages a minute", _over(_MESSAGES, _MINUTES)),
    "amend_share": Measure("amendments", "share of messages", _over(pl.col("amends"), _MESSAGES)),
    "cancel_share": Measure("cancellations", "share of new orders", _over(pl.col("cancels"), pl.col("new")).clip(0, 1)),
    "reject_share": Measure("rejects", "share of messages", _over(pl.col("rejects"), _MESSAGES)),
    "life": Measure("life of a cancelled order", "seconds", pl.col("life").cast(pl.Float64)),
    "messages_per_fill": Measure("messages for each fill", "ratio", _over(_MESSAGES, pl.col("fills"))),
}


def measured(windows: pl.DataFrame) -> pl.DataFrame:
    """With a column for each measure, null where it would divide by zero."""
    return windows.with_columns(**{name: measure.value for name, measure in MESSAGE_MEASURES.items()})


def as_frame(windows: Array, agents: pl.Series) -> pl.DataFrame:
    columns = agents, windows["start"], windows["time"], *windows["counts"].T, windows["life"], windows["score"]
    return pl.DataFrame(dict(zip(MESSAGE_WINDOWS, columns, strict=True)), nan_to_null=True).cast(MESSAGE_WINDOWS)


@compiled
def cut(events: Array, agents: tuple[Array, ...], idle: int, windows: Array) -> int:
    """Fill `windows` with those that new events finish, and count them. Each `sequence` is the last one's row.

    `agents` has their slots; the positions of their first event, their first new one and their end; and the shift from
    a row of the batch to a position. After a pause over `idle` an agent starts afresh, and its first position moves.
    """
    slots, firsts, news, ends, shifts = agents
    count, lives = 0, np.zeros(LENGTH, np.float32)
    for agent, slot in enumerate(slots):
        first = firsts[agent]
        due = LENGTH - (news[agent] - first) % LENGTH
        for at in range(news[agent], ends[agent]):
            # Against two earlier times, so that one far in the past makes no pause.
            if at > first and events[at].time - max(events[at - 1].time, events[max(at - 2, first)].time) > idle:
                first, due = at, LENGTH
            due -= 1
            if not due:
                window, due, count = windows[count], LENGTH, count + 1
                window.slot, window.sequence, window.first, window.end = slot, at - shifts[agent], first, at + 1
                _describe(events[at + 1 - LENGTH : at + 1], window, lives)
                _without_baskets(events[max(at + 1 - LENGTH - BASKET, first) : at + 1], window)
        firsts[agent] = first
    return count


@inlined
def _describe(events: Array, window: np.record, lives: Array) -> None:
    start = end = events[0].time
    pause = timed = 0
    for event in events:
        pause, start, end = max(pause, event.time - end), min(start, event.time), max(end, event.time)
        window.counts[event.event] += 1
        window.unplaced += event.event == FILL and np.isnan(event.life)
        if event.event == CANCEL and not np.isnan(event.life):
            at, timed = timed, timed + 1
            while at and lives[at - 1] > event.life:  # Sorted by insertion, which allocates nothing.
                lives[at], at = lives[at - 1], at - 1
            lives[at] = event.life
    window.start, window.time, window.duration = start, end, (end - start - pause) / SECOND
    window.life = (lives[(timed - 1) // 2] + lives[timed // 2]) / 2 if timed else np.nan


@inlined
def _without_baskets(events: Array, window: np.record) -> None:
    """`events` end with the window's. Those before it tell how long its first run is."""
    first = 0
    for end in range(1, len(events) + 1):
        if end == len(events) or not _goes_on(events[end - 1], events[end]):
            for at in range(max(first, len(events) - LENGTH), end if end - first < BASKET else 0):
                if events[at].event == CANCEL and events[at].life > _DAY_ORDER:
                    continue
                window.plain[events[at].event] += 1
                if events[at].event == CANCEL and not np.isnan(events[at].life):
                    window.timed += 1
                    window.log_life += np.log10(max(events[at].life, 0) + TICK)
            first = end
    window.log_life /= max(window.timed, 1)


@inlined
def _goes_on(last: np.record, event: np.record) -> bool:
    """A basket is of new orders, of cancellations of orders that have rested, or of fills in quick succession."""
    rested, quick = not event.life < 1, event.time - last.time < SECOND
    kind = event.event
    return bool(kind == last.event and (kind == NEW or (kind == CANCEL and rested) or (kind == FILL and quick)))
