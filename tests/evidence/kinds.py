"""Small kinds of evidence, one on each of an activity's arrays, which try the protocol as a newcomer's kind would."""

import numpy as np

from monitor.evidence import Change, Scores, Shift


class Streak:
    """Scores each fill by how many fills in a row, of either role, had its side."""

    name = "streak"

    def __init__(self, context):
        self.streaks = context.registers("streaks", [("side", "i1"), ("length", "i4"), ("since", "i8")])

    def observe(self, activity):
        fills = activity.fills
        streaks, scores, since = self.streaks.edit(fills["slot"]), np.zeros(len(fills)), []
        for i, (slot, side, time) in enumerate(fills[["slot", "side", "time"]].tolist()):
            last_side, length, began = streaks[slot].item()
            streaks[slot] = (side, length + 1, began) if side == last_side else (side, 1, time)
            scores[i] = streaks["length"][slot] / 12
            since.append(streaks["since"][slot])
        return Scores(fills, scores, lambda i: Change(since[i], "trades on one side only", severity="low"))


class LargeOrder:
    """Scores each order against the largest of the 20 before it."""

    name = "large_order"

    def __init__(self, context):
        self.sizes = context.log("sizes", [("quantity", "f8")])

    def observe(self, activity):
        orders = activity.orders
        largest = np.full(len(orders), np.nan)
        for slot in np.unique(orders["slot"]):
            own, slots = np.flatnonzero(orders["slot"] == slot), np.array([slot])
            self.sizes.append(slots, np.array([len(own)]), orders["quantity"][own].view(self.sizes.rows.dtype))
            sizes = self.sizes.of(slot)["quantity"]
            for i, at in zip(own, range(len(sizes) - len(own), len(sizes)), strict=True):
                largest[i] = sizes[at - 20 : at].max() if at >= 20 else np.nan
            self.sizes.keep_last(slots, 20)

        def explain(i):
            shift = Shift("largest", "largest order", "units", largest[i], orders["quantity"][i])
            return Change(orders["time"][i], "sends far larger orders", indicators=[shift])

        return Scores(orders, orders["quantity"] / largest / 3, explain)
