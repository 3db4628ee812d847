"""What an agent now does differently, in plain words."""

from collections.abc import Sequence

from monitor.alerts.breakdown import ANCHORED, Gathering
from monitor.alerts.periods import PASSIVE
from monitor.evidence import Shift

_SHARES = {
    "bursts": "within a second of the one before",
    "regularity": "at a steady interval",
    "same_size": "of the same size as the one before",
    "same_instrument": "in the same instrument as the one before",
}
UNCOMPARED = "trades in a new pattern, but its orders before and after cannot be told apart by their times"
_FRACTIONS = {2: "half", 3: "a third", 4: "a quarter"}


def description(shifts: Sequence[Shift], instruments: str | None, passive: bool) -> str:
    """`instruments` is the clause for a move to other ones. `passive` names the orders, if no figure moved."""
    clauses = [*filter(None, [instruments]), *map(_clause, shifts)]
    if not clauses:
        return f"times and sizes its {'passive ' * passive}orders in a new pattern, although no plain figure moved much"
    return listed(clauses)


def listed(clauses: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def instrument_clause(now: str, share: float, before: str, share_before: float, passive: bool) -> str:
    now, before = (name or "unnamed ones" for name in (now, before))
    orders = "passive " * passive + "orders"
    return f"has moved to other instruments ({share:.0%} of {orders} in {now}, was {share_before:.0%} in {before})"


def gathering_clause(gathering: Gathering, among: int, counted: str) -> str:
    on, name, before, after = gathering
    was = f"not among the {ANCHORED} largest" if before is None else f"{before:.0%}"
    whom = "itself" if on == "self" else f"{on} {name}"
    return f"on {whom} ({round(after * among):,} of {among:,} {counted}, was {was})"


def number(value: float) -> str:
    """Two significant digits, or a whole number."""
    return f"{value:,.0f}" if 10 <= abs(value) < 1e12 else f"{value:.2g}"


def _clause(shift: Shift) -> str:
    name, before, after = shift.name.removeprefix(PASSIVE), shift.before, shift.after
    passive = shift.name.startswith(PASSIVE)
    orders, trades, sends = ("passive orders", "trades passively", "has") if passive else ("orders", "trades", "sends")
    if name == "share":
        return f"{_role(before, after)} ({after:.0%} of its orders are passive, was {before:.0%})"
    if name == "frequency":
        ratio = _times(after, before, "as often", "less often")
        return f"{trades} {ratio} ({number(after)} a minute, was {number(before)})"
    if name == "notional":
        ratio = _times(after, before, "as large", "smaller")
        return f"{sends} {orders} {ratio} in value (typically {number(after)}, was {number(before)})"
    if name == "buy_share":
        side, now, then = ("buys", after, before) if after > before else ("sells", 1 - after, 1 - before)
        phrase = f"almost only {side}" if now >= 0.9 else f"{side} more often"
        return f"{phrase} ({now:.0%} of {orders}, was {then:.0%})"
    if name == "direction":
        how = "more" if after > before else "less"
        return f"{trades} {how} one-sidedly ({after:.0%} of the value is net, was {before:.0%})"
    return f"{sends} {after:.0%} of its {orders} {_SHARES[name]} (was {before:.0%})"


def _role(before: float, after: float) -> str:
    if min(before, after) < 0.4 and max(before, after) > 0.6:
        return "has turned from taker to maker" if after > before else "has turned from maker to taker"
    return "is more often the maker" if after > before else "is more often the taker"


def _times(after: float, before: float, more: str, less: str) -> str:
    if min(before, after) <= 0:
        return f"far {less}" if after < before else f"many times {more}"
    ratio = after / before
    if ratio >= 1:
        return f"twice {more}" if round(ratio, 1) == 2 else f"{number(ratio)} times {more}"
    parts = round(1 / ratio)
    if parts not in _FRACTIONS and parts > 1:
        return f"{number(1 / ratio)} times {less}"
    return f"{_FRACTIONS[parts]} {more}" if parts > 1 and abs(parts * ratio - 1) < 0.1 else f"{ratio:.0%} {more}"
