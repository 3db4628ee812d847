"""The fixed words of cases, and who acts on them. Naming these loads no database library."""

import getpass
import os
from typing import Literal, NamedTuple

Severity = Literal["low", "medium", "high"]
Verdict = Literal["escalated", "explained", "noise"]
Status = Literal["open", "closed", "muted"]
"""A case is `muted` while it holds only muted alerts."""
# The case of a market-wide event stands under one of these names, in place of an agent's.
CRASH, SILENCE, SUCCESSION = "(market: liquidations and losses)", "(market: silences)", "(market: successors)"
RATIOS = "(market: order-to-trade ratios)"
MARKET_WIDE = {
    CRASH: "Market-wide liquidations and losses",
    SILENCE: "Market-wide silences",
    SUCCESSION: "Market-wide successors",
    RATIOS: "Market-wide order-to-trade ratios",
}


class Actor(NamedTuple):
    who: str
    via: str  # what vouches for the name: `login`, `token` or `proxy`; or `monitor` itself


def local_actor() -> Actor:
    """The account that runs this process. In a container it may have only a number."""
    try:
        return Actor(getpass.getuser(), "login")
    except KeyError, OSError:
        return Actor(f"uid {os.getuid()}", "login")
