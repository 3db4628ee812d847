"""The columns that only fills have, from a row a fill or a row a trade."""

from typing import cast

import numpy as np
import polars as pl

from monitor.errors import MonitorError
from monitor.events import BUY, SELL
from monitor.formats.mapping.order_events import order_events
from monitor.formats.mapping.reader import Reader, meanings_of
from monitor.settings.input import FILE, PARTIES, PARTY_COLUMNS, FillMapping

_BUY = ("buy", "b", "bid", "bought", "buyer", "bot", "long")
_SELL = ("sell", "s", "ask", "a", "sold", "seller", "sld", "short", "sell short", "sell_short", "short sell", "ss")
_NOBODY = ("auction", "cross", "unknown", "neither", "n", "0")
_SIDE_HINT = "is neither buy nor sell: list it under input.fills.buy or input.fills.sell, or see input.fills.derive"


def fill_columns(events: dict[str, pl.Series], read: Reader, mapping: FillMapping) -> dict[str, pl.Series]:
    whole = read
    if "order_event" in read.cells:
        events["order_event"] = order_events(read)
        read = read.excusing((events["order_event"] != "fill").fill_null(False))
    if "original_order_id" in read.cells:
        events["original_order_id"] = read.leniently().name("original_order_id")
    quantity, events["price"] = read.number("quantity", required=True), read.number("price", required=True)
    if "notional" in read.cells:
        events["notional"] = read.leniently().number("notional").abs().replace(0.0, None)
    if "trade_id" in read.cells:
        events["trade_id"] = whole.name("trade_id")
    sides = meanings_of(_BUY, _SELL, mapping.buy, mapping.sell, BUY, SELL)
    if "agent" not in read.cells and not read.cells.keys().isdisjoint(PARTIES):
        return _both_parties(events | {"quantity": _executed(read, quantity)}, whole, mapping, sides)
    events["agent"] = _agents(whole, mapping)
    events["side"] = side = read.word("side", sides, "bad_side", _SIDE_HINT, required=True)
    events["quantity"] = _executed(read, quantity, side)
    if "counterparty" in read.cells:
        events["counterparty"] = read.agent_if_any("counterparty")
    elif read.cells.keys() >= {*PARTIES}:
        buyer, seller = map(read.agent_if_any, PARTIES)
        events["counterparty"] = seller.zip_with((side == BUY).fill_null(False), buyer)
    readers = {name: whole if name == "order_id" else read for name in PARTY_COLUMNS if name in read.cells}
    return events | {name: _party_column(reader, mapping, name, side) for name, reader in readers.items()}


def _agents(read: Reader, mapping: FillMapping) -> pl.Series:
    agents = read.name("agent")
    if mapping.agent and agents.has_nulls():
        if FILE in mapping.agent:
            raise MonitorError(f"input.fills.agent has {FILE}, but this input is not a file: give a name")
        agents = agents.fill_null(read.name_of("agent", mapping.agent))
    return read.required("agent", agents, ": input.fills.agent names the agent of such rows")


def _unsigned(sizes: pl.Series, side: pl.Series | None) -> pl.Series:
    """Brokers write a sell's quantity with a minus. On a buy it is something else, such as a reversal."""
    if side is None or not (sizes < 0).any():
        return sizes
    return sizes.abs().zip_with((side == SELL).fill_null(False), sizes)


def _executed(read: Reader, quantity: pl.Series, side: pl.Series | None = None) -> pl.Series:
    if cast(float, quantity.min() or 0) <= 0:
        quantity = _unsigned(quantity, side)
        read.reject(quantity <= 0, "bad_size", "quantity", "is not above zero", quantity)
        quantity = quantity.set((quantity < 0).fill_null(False), None) if "order_event" in read.cells else quantity
    return quantity


def _party_column(read: Reader, mapping: FillMapping, name: str, side: pl.Series | None = None) -> pl.Series:
    if name.endswith("order_id"):
        return read.name(name)
    if name.endswith("order_quantity"):
        sizes = read.size(name, _unsigned(read.number(name), side))
        return sizes.replace(0.0, None) if (sizes == 0).any() else sizes
    if name.endswith("realized_pnl"):
        return read.leniently().number(name)
    if name.endswith("liquidation"):
        return read.leniently().flag(name)
    return read.flag(name, mapping.aggressive, mapping.passive) if name.endswith("aggressor") else read.flag(name)


def _both_parties(
    shared: dict[str, pl.Series], read: Reader, mapping: FillMapping, sides: dict[str, int]
) -> dict[str, pl.Series]:
    """One row a trade becomes the buyer's fill and then the seller's."""
    count = len(read.rows)
    pairs = {"agent": [read.required(party, read.name(party)) for party in PARTIES]}
    pairs["counterparty"] = pairs["agent"][::-1]
    pairs["side"] = [pl.Series(np.full(count, side, np.int8)) for side in (BUY, SELL)]
    for name in PARTY_COLUMNS:
        own = [f"{party}_{name}" for party in PARTIES]
        if not read.cells.keys().isdisjoint(own):
            pairs[name] = [_party_column(read, mapping, column) for column in own]
        elif name in ("order_id", "order_quantity", "modified") and name in read.cells:
            pairs[name] = [_party_column(read, mapping, name)] * 2
    if "aggressor" in pairs:  # One party's flag tells the other's.
        buyer, seller = pairs["aggressor"]
        pairs["aggressor"] = [buyer.fill_null(~seller), seller.fill_null(~buyer)]
    else:
        name = "aggressor" if "aggressor" in read.cells else "side"
        taker = read.word(name, sides | {w: 0 for w in _NOBODY if w not in sides}, "bad_side", _SIDE_HINT)
        pairs["aggressor"] = [taker == BUY, taker == SELL]
    pairs["aggressor"] = [flags.fill_null(False) for flags in pairs["aggressor"]]
    if "liquidation" in read.cells and "liquidation" not in pairs:  # A forced order takes liquidity.
        pairs["liquidation"] = [_party_column(read, mapping, "liquidation") & took for took in pairs["aggressor"]]
    read.rows.become(parents := np.arange(2 * count) // 2)
    order = parents + count * (np.arange(2 * count) % 2)
    both = {name: pl.concat(pair).gather(order) for name, pair in pairs.items()}
    return {name: column.gather(parents) for name, column in shared.items()} | both
