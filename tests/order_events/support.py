"""A disorderly stream of order events, and the plain loop that the compiled ones must agree with."""

import math
from collections import Counter

import numpy as np

from monitor.events import ORDER_EVENTS, SECOND
from tests.streams import START, fills_of


def events_of(*rows):
    """From (second, order_event, order_id, quantity) and any other columns."""
    names = "order_event", "order_id", "quantity"
    return fills_of(
        *(
            {"time": START + int(row[0] * SECOND)} | dict(zip(names, row[1:4], strict=True)) | dict(*row[4:])
            for row in rows
        )
    )


def disorderly_events(seed, count=3000, step=SECOND):
    """Orders that are never placed, closed twice, filled early, renamed, or left open. Agent 0 has only fills."""
    rng, rows, time = np.random.default_rng(seed), [], START
    for row in range(count):
        time += int(rng.choice([0, 1, step]))
        agent, number = int(rng.integers(4)), row // 20 + int(rng.integers(3))
        event = str(rng.choice(ORDER_EVENTS)) if agent else "fill"
        renames = event in ("amend", "cancel") and rng.random() < 0.2
        rows.append(
            {
                "time": time,
                "agent": str(agent),
                "instrument": str(rng.choice(["X", "X", "Y"])),
                "order_event": event,
                "order_id": None if rng.random() < 0.05 else str(number),
                "original_order_id": str(number - 1) if renames else None,
                "quantity": None if event != "fill" and rng.random() < 0.3 else float(rng.integers(1, 9)),
                "aggressor": bool(rng.random() < 0.7) if event == "fill" else None,
            }
        )
    return fills_of(*rows)


def plainly_followed(events):
    """Each row with its `life`, `volume`, `intended` size and whether it was `amended`; and the disorder."""
    orders, senders, rows, disorder = {}, set(), [], Counter()
    for row in events.iter_rows(named=True):
        event, quantity = row["order_event"], row["quantity"] or math.nan
        if event != "fill":
            senders.add(row["agent"])
        row |= dict.fromkeys(("life", "intended", "amended"), math.nan)
        rows.append(row)
        row |= {"sends": row["agent"] in senders, "volume": quantity * (2 if event == "amend" else 1)}
        own, old = ((row["agent"], row["instrument"], row[name]) for name in ("order_id", "original_order_id"))
        if event == "reject" or not row["sends"] or not (own[2] or old[2]):
            continue
        own = own if own[2] else old
        key = old if old in orders and orders[old]["open"] else own
        was = orders.get(key, {"placed": None, "size": math.nan, "filled": 0, "last": None, "open": False})
        left = math.nan if math.isnan(was["size"]) else max(was["size"] - was["filled"], 0)
        disorder["unknown_order"] += event != "new" and not was["last"]
        if was["placed"] and event in ("fill", "cancel"):
            row["life"] = (row["time"] - was["placed"]) / SECOND
        if event == "fill":
            orders[key] = now = was | {"filled": was["filled"] + quantity}
            if row["aggressor"] and was["last"]:
                row["intended"], row["amended"] = max(was["size"], now["filled"]), was["last"] == "amend"
        elif event == "cancel":
            orders[key] = now = was | {"open": False}
            row["volume"] = row["quantity"] or left
        elif event == "new":
            early = 0 if was["last"] else was["filled"]
            disorder["fill_before_order"] += early > 0
            orders[key] = now = {"placed": row["time"], "size": quantity, "filled": early, "last": event, "open": True}
        else:
            disorder["changed_id"] += key != own
            orders[key] = was | {"open": False}
            orders[own] = now = was | {"size": row["quantity"] or left, "filled": 0, "last": event, "open": True}
            row["volume"] = now["size"] + (now["size"] if math.isnan(left) else left)
        now["open"] &= not now["filled"] >= now["size"]
    return rows, +disorder
