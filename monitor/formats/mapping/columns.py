"""Finding a mapping's columns among a table's, and saying what to write when some are missing."""

import difflib
import itertools
import re
from collections.abc import Collection, Sequence

from monitor.errors import MonitorError
from monitor.events import Kind
from monitor.formats.mapping.levels import level_columns
from monitor.formats.mapping.values import folded
from monitor.formats.parsing.json_values import LEVEL
from monitor.settings.input import COLUMNS, Column

_MOST_LISTED = 1000
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAMES = ("agent", "instrument", "order_id", "trade_id", "counterparty")
_SIZES = "size sz qty quantity amount volume vol shares"
_OTHER_NAMES = {
    "time": "timestamp ts datetime tradetime transacttime exectime executiontime eventtime time date",
    "agent": "account accountid trader traderid user userid member broker participant client firm wallet address taker",
    "instrument": "symbol sym ticker coin pair product productid security isin contract market",
    "side": "direction buysell bs action takerside",
    "quantity": f"{_SIZES} lastqty filledqty",
    "price": "px lastpx tradeprice fillprice rate",
    "aggressor": "crossed istaker taker liquidity",
    "order_id": "oid clordid",
    "trade_id": "tid execid fillid",
    "counterparty": "contrabroker contrafirm contraparty",
    "realized_pnl": "realisedpnl closedpnl realizedprofit fifopnlrealized",
    "bid": "bidprice bidpx bestbid",
    "ask": "askprice askpx bestask offer",
    **{f"{side}_size": " ".join(side + word for word in _SIZES.split()) for side in ("bid", "ask")},
}


class MissingColumnsError(MonitorError):
    def __init__(self, place: str, kind: Kind, missing: Sequence[str], names: Sequence[str], why: str = "") -> None:
        self.kind, self.missing, self.names, self.is_refusal = kind, missing, names, bool(why)
        self.guesses = {} if why else likely(missing, names)
        # A path through the first item of a list would read that item alone.
        self.rows, is_listed, _ = self.guesses.get("time", "").partition("[0].")
        self.rows = self.rows if is_listed else ""
        if self.rows:
            self.names = [name.removeprefix(f"{self.rows}[0].") for name in names]
            self.guesses = likely(missing, self.names)
        guesses = ", ".join(f"{ours}: {theirs!r}" for ours, theirs in self.guesses.items())
        fix = f"set input.{kind}.columns" + (f", perhaps to {{{guesses}}}" if guesses else "")
        if self.rows:
            fix = f"set input.{kind}.rows to {self.rows!r}, the list that holds the rows"
        unguessed = [name for name in missing if name in COLUMNS[kind] and name not in self.guesses]
        if kind != "books" and (derivable := [name for name in unguessed if name != "agent"]):
            fix += f"; input.{kind}.derive can work out {', '.join(derivable)} from other columns"
        if "agent" in unguessed:
            fix = f"orders must name the agent who placed them; {fix}; for one account's export, set input.fills.agent"
        if 2 * sum(bool(re.fullmatch(r"[-+\d.:/ ]+", name)) for name in names) > len(names):
            fix = (
                f"for a file with no header, set input.{kind}.header to false and give input.{kind}.columns by position"
            )
        has = ", ".join(name[:40] for name in names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
        super().__init__(f"{place}: " + (why or f"no column for {', '.join(missing)} (it has {has or 'none'}): {fix}"))


def positions(
    place: str, wanted: Sequence[Column], names: Sequence[str], lenient: Collection[Column] = ()
) -> dict[Column, list[int]]:
    """Where each wanted column is; one that has `{level}` in its name is in several places."""
    loosely: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        loosely.setdefault(folded(name), []).append(position)
    found: dict[Column, list[int]] = {}
    for column in wanted:
        if isinstance(column, int):
            found[column] = [column] if 0 <= column < len(names) else []
        elif LEVEL in column:
            found[column] = [loosely[folded(name)][0] for name in level_columns(column, names)]
        else:
            alike = loosely.get(folded(column), [])
            found[column] = [position for position in alike if names[position] == column] or alike
            if len(found[column]) > 1 and column not in lenient:
                raise MonitorError(f"{place}: columns {found[column]} are all called {column}: map one by position")
    return {column: places for column, places in found.items() if places}


def likely(missing: Sequence[str], names: Sequence[str], used: Collection[str] = ()) -> dict[str, str]:
    """For each of our columns, the one of theirs that it probably is. This is only ever shown, never used."""
    guesses: dict[str, str] = {}
    free = [name for name in _without_deep_levels(names) if folded(name) not in used]
    for ours in missing:
        if ours.endswith(("_prices", "_sizes")):
            guess = _likely_levels(ours, names)
        else:
            guess = _likely_column(ours, [name for name in free if name not in guesses.values()])
        if guess:
            guesses[ours] = guess
    return guesses


def _likely_column(ours: str, names: Sequence[str]) -> str | None:
    """By a known name, a near miss of ours, or whole words of a longer name if only one column has them."""
    words = {name: [word.lower() for word in _WORD.findall(name.rsplit(".")[-1])] for name in reversed(names)}
    if ours not in _NAMES:
        words = {name: own for name, own in words.items() if {"hash", "id", "signature"}.isdisjoint(own)}
    plain = {"".join(own): name for name, own in words.items()}
    known = [folded(ours), *_OTHER_NAMES.get(ours, "").split()]
    if close := [name for name in known if name in plain] or difflib.get_close_matches(known[0], plain, 1, 0.85):
        return plain[close[0]]
    for word in (word for word in known if len(word) > 3):
        holders = [name for name, own in words.items() if word in (*own, *map("".join, itertools.pairwise(own)))]
        if holders:
            return holders[-1] if len(holders) == 1 or ours == "time" else None
    return None


def _without_deep_levels(names: Sequence[str]) -> list[str]:
    """Of columns that differ only in a number, the lowest; and no bid or ask that has a number above one."""
    lowest: dict[str, int] = {}
    numbered = {
        name: (re.sub(r"\d+", "", name), int(match[0])) for name in names if (match := re.search(r"\d{1,9}", name))
    }
    for family, level in numbered.values():
        lowest[family] = min(lowest.get(family, 1 if re.search("(?i)bid|ask|offer", family) else level), level)
    return [name for name in names if name not in numbered or numbered[name][1] == lowest[numbered[name][0]]]


def _likely_levels(ours: str, names: Sequence[str]) -> str | None:
    side, part = ours.split("_")
    words = ("price", "px") if part == "prices" else _SIZES.split()
    for name in names:
        if side in name.lower() and any(word in name.lower() for word in words):
            return re.sub(r"\d+", LEVEL, name, count=1)
    return None
