"""What an agent now does differently, in plain words."""

from monitor.evidence.protocol import Shift

# What the agent does, the words for more and for less of it, and the unit.
_RATIOS = {
    "frequency": ("trades {}", "as often", "less often", " a minute"),
    "order_size": ("sends orders {}", "as large", "smaller", ""),
    "trade_size": ("makes trades {}", "as large", "smaller", ""),
    "spread": ("crosses spreads {}", "as wide", "narrower", ""),
    "queue_size": ("hits queues {}", "as long", "shorter", ""),
    "opposite_queue_size": ("trades when the opposite queue is {}", "as long", "shorter", ""),
    "relative_queue_size": ("hits queues {} for its size", "as long", "shorter", " times its trade"),
    "opposite_relative_queue_size": ("faces opposite queues {} for its size", "as long", "shorter", " times its trade"),
}
_FRACTIONS = {2: "half", 3: "a third", 4: "a quarter"}


def description(shifts: list[Shift], instruments: list[str], former: list[str]) -> str:
    """`former` are the main instruments from before that are no longer."""
    moved = f", now mostly in {instruments[0]} (was {former[0]})" if instruments and former else ""
    return " and ".join(map(_clause, shifts)) or f"times and sizes its orders in a different pattern{moved}"


def number(value: float) -> str:
    """Two significant digits, or a whole number."""
    return f"{value:,.0f}" if 10 <= abs(value) < 1e12 else f"{value:.2g}"


def _clause(shift: Shift) -> str:
    name, before, after = shift.name, shift.before, shift.after
    if name in _RATIOS:
        phrase, more, less, unit = _RATIOS[name]
        if min(before, after) <= 0:
            return f"has a {shift.label} of {number(after)}{unit} (was {number(before)})"
        return f"{phrase.format(_times(after / before, more, less))} ({number(after)}{unit}, was {number(before)})"
    if name == "passive_fills":
        return f"gets {number(after)} passive fills a window (was {number(before)})"
    if name == "buy_share":
        side, now, then = ("buys", after, before) if after > before else ("sells", 1 - after, 1 - before)
        phrase = f"almost only {side}" if now >= 0.9 else f"{side} more often"
        return f"{phrase} ({now:.0%} of orders, was {then:.0%})"
    if name == "direction":
        return f"trades {'more' if after > before else 'less'} one-sidedly ({after:.0%} net, was {before:.0%})"
    if name == "fill_rate":
        return f"gets {after:.0%} of its size filled (was {before:.0%})"
    return f"modifies {after:.0%} of its orders (was {before:.0%})"


def _times(ratio: float, more: str, less: str) -> str:
    if ratio >= 1:
        return f"twice {more}" if round(ratio, 1) == 2 else f"{number(ratio)} times {more}"
    parts = round(1 / ratio)
    if parts not in _FRACTIONS and parts > 1:
        return f"{number(1 / ratio)} times {less}"
    return f"{_FRACTIONS[parts]} {more}" if parts > 1 and abs(parts * ratio - 1) < 0.1 else f"{ratio:.0%} {more}"
