"""The kind itself: it keeps each agent's latest order events, and has their windows cut and scored."""

import numpy as np

from monitor.arrays import Array, runs
from monitor.evidence.activity import Activity
from monitor.evidence.calibration import USUAL_BUDGET
from monitor.evidence.messages.novelty import LAG, SPAN, TRACK, score
from monitor.evidence.messages.windows import EVENT, LENGTH, WINDOW, cut
from monitor.evidence.protocol import Change, Context, Scores
from monitor.evidence.rules import SHARPNESS
from monitor.settings.base import nanoseconds

KEPT = 10 * LENGTH  # events of an agent, which an alert's two periods are taken from
_NO_WINDOWS, _NO_TIMES = np.zeros(0, WINDOW), np.zeros(0, np.int64)


class Messages:
    name = "messages"

    def __init__(self, context: Context) -> None:
        self._context, self._idle = context, nanoseconds(context.config.windows.idle_limit)
        # Logs, so that an agent with fills alone takes no room.
        self._events, self._tracks = context.log("events", EVENT), context.log("track", TRACK)
        stricter = (USUAL_BUDGET / context.config.alerts.budget) ** (1 / SHARPNESS)
        self._threshold = context.calibration.message_threshold * stricter

    def observe(self, activity: Activity) -> Scores:
        return self.scores(activity.messages)

    def scores(self, messages: Array) -> Scores:
        """Of the windows that these rows of `Activity.messages` finish."""
        windows, began, values = self._cut(messages) if len(messages) else _NO_WINDOWS, _NO_TIMES, _NO_WINDOWS["score"]
        if len(windows):
            slots, sizes = runs(windows["slot"])
            places, afresh = self._tracks.only_row(slots).repeat(sizes), windows["end"] - windows["first"] == LENGTH
            began = score(windows, places, afresh, self._tracks.rows, self._threshold)
            values = np.where(windows["score"] < 1, windows["score"].clip(max=1) ** SHARPNESS, windows["score"])

        def explain(index: int) -> Change:
            first, end = windows[["first", "end"]][index].item()
            assert self._context.explainer
            events = self._events.rows[max(first, end - KEPT) : end]
            return self._context.explainer.message_change(events, (SPAN + LAG) * LENGTH)

        return Scores(windows, values, explain, began, urgent=True)

    def _cut(self, messages: Array) -> Array:
        log, (slots, sizes) = self._events, runs(messages["slot"])
        events = np.empty(len(messages), EVENT)
        for name in EVENT.names or ():
            events[name] = messages[name]
        shifts = log.append(slots, sizes, events)
        firsts, ends = log.start[slots], log.end[slots]
        windows = np.zeros((((ends - sizes - firsts) % LENGTH + sizes) // LENGTH).sum(), WINDOW)
        windows = windows[: cut(log.rows, (slots, firsts, ends - sizes, ends, shifts), self._idle, windows)]
        windows["sequence"] = messages["sequence"][windows["sequence"]]
        # Whole windows are dropped, so that the number of events still says where the next one ends.
        log.keep_last(slots, np.minimum(ends - firsts, KEPT + (ends - firsts) % LENGTH))
        return windows
