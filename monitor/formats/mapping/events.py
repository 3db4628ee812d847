"""A table's cells become events: which of its columns are ours, and what makes a row valid. Every format ends here."""

import functools
from collections.abc import Collection

import numpy as np
import polars as pl

from monitor.events import BUY, OPTIONAL_FILL_COLUMNS, SCHEMAS, SELL, TOP_OF_BOOK, Batch, Kind
from monitor.formats.mapping import values
from monitor.formats.mapping.levels import book_side
from monitor.formats.mapping.reader import PARTIES, Reader, meanings_of
from monitor.formats.rows import Rows
from monitor.settings.config import Config
from monitor.settings.input import COLUMNS, PARTY_COLUMNS, BookMapping, Column, FillMapping, Mapping

Cells = dict[Column, pl.Series]
_NUMBERS = {"quantity", "price", *TOP_OF_BOOK, *(f"{who}order_quantity" for who in ("", "buyer_", "seller_"))}
# Files use these names for other things too, so a cell that cannot be read is a missing value and rejects no row.
_LENIENT = ("notional", "counterparty", "liquidation", "realized_pnl")
_BUY = ("buy", "b", "bid", "bought", "buyer", "bot", "long")
_SELL = ("sell", "s", "ask", "a", "sold", "seller", "sld", "short", "sell short", "sell_short", "short sell", "ss")
_NOBODY = ("auction", "cross", "unknown", "neither", "n", "0")


def mapping_of(kind: Kind, config: Config) -> Mapping:
    """With the format and the zone that it leaves to other settings."""
    mapping: Mapping = getattr(config.input, kind)
    zone = mapping.time_zone or config.time_zone
    return mapping.model_copy(update={"format": mapping.format or config.input.format, "time_zone": zone})


@functools.cache
def own_mapping(kind: Kind) -> Mapping:
    """For our own columns."""
    return mapping_of(kind, Config())


def sources(kind: Kind, mapping: Mapping) -> dict[str, list[Column]]:
    """Ours: theirs. A column that is not mapped has our name, unless the mapping uses that name for another."""
    taken = {values.folded(str(column)) for columns in mapping.columns.values() for column in columns}
    own: dict[str, list[Column]] = {name: [name] for name in COLUMNS[kind] if name.replace("_", "") not in taken}
    if "clock" in mapping.columns:
        own.pop("time", None)
    if "buyer" in mapping.columns:
        own.pop("agent", None)
    return own | mapping.columns


def wanted(kind: Kind, mapping: Mapping) -> list[Column]:
    mapped = (column for columns in sources(kind, mapping).values() for column in columns)
    return list(dict.fromkeys([*mapped, *mapping.keep, *mapping.drop]))


def number_columns(kind: Kind, mapping: Mapping) -> set[Column]:
    """Their columns that are only ever read as numbers, with a decimal point."""
    numbers, texts = set[Column](), {*mapping.keep, *mapping.drop}
    for name, theirs in sources(kind, mapping).items():
        is_number = name in _NUMBERS and len(theirs) == 1 and mapping.decimal != ","
        (numbers if is_number else texts).update(theirs)
    return numbers - texts


def lenient_columns(kind: Kind, mapping: Mapping) -> set[Column]:
    """Their columns that may hold anything, even lists and objects."""
    lenient, strict = set[Column](), {*mapping.keep, *mapping.drop}
    for name, theirs in sources(kind, mapping).items():
        (lenient if name.endswith(_LENIENT) and name not in mapping.columns else strict).update(theirs)
    return lenient - strict


def found(kind: Kind, mapping: Mapping, present: Collection[Column]) -> dict[str, list[Column]]:
    return {name: theirs for name, theirs in sources(kind, mapping).items() if all(c in present for c in theirs)}


def lacking(kind: Kind, mapping: Mapping, present: Collection[Column]) -> list[str]:
    """Our columns that are required or mapped, and the columns of filters, that a table does not have."""
    have = set(found(kind, mapping, present))
    if {"date", "clock"} <= have:
        have.add("time")
    required = [name for name in SCHEMAS[kind] if name != "instrument" and not name.endswith("_size")]
    if have.issuperset(PARTIES) and "agent" not in have:
        have.add("agent")
        if have & {"aggressor", "buyer_aggressor", "seller_aggressor"}:
            have.add("side")
    filters = [str(column) for column in (*mapping.keep, *mapping.drop) if column not in present]
    return [name for name in dict.fromkeys([*required, *mapping.columns]) if name not in have] + filters


def from_folders(partitions: dict[str, str], kind: Kind, mapping: Mapping) -> dict[Column, str]:
    """The wanted columns that a partitioned dataset keeps in the names of its folders."""
    loosely = {values.folded(name): value for name, value in partitions.items()}
    return {
        column: loosely[name] for column in wanted(kind, mapping) if (name := values.folded(str(column))) in loosely
    }


def repeated(constants: dict[Column, str], rows: Rows) -> Cells:
    return {column: pl.Series([value]).new_from_index(0, len(rows)) for column, value in constants.items()}


def to_events(cells: Cells, rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    """`cells` holds a table's columns under the names that `wanted` gave, with a value for each of `rows`."""
    for column, kept in mapping.keep.items():
        rows.skip(~_among(cells.get(column), kept, rows), "filtered")
    for column, dropped in mapping.drop.items():
        rows.skip(_among(cells.get(column), dropped, rows), "filtered")
    ours = {name: _joined([cells[c] for c in theirs]) for name, theirs in found(kind, mapping, cells).items()}
    return own_events(ours, rows, kind, mapping)


def own_events(cells: dict[str, pl.Series], rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    """The same, from cells that have our names already."""
    read = Reader(cells, rows, mapping)
    events = {"time": read.time(), "instrument": read.instrument()}
    if kind == "books":
        cumulative = isinstance(mapping, BookMapping) and mapping.cumulative
        for side in ("bid", "ask"):
            prices, sizes = read.required(f"{side}_prices"), read.required(f"{side}_sizes")
            events |= book_side(side, prices, sizes, rows, mapping.decimal, cumulative)
    else:
        if kind == "quotes":
            rows.reject(read.cell("bid").is_null() & read.cell("ask").is_null(), "missing_field", "no bid and no ask")
        events |= {name: read.number(name) for name in ("bid", "ask") if name in cells or kind == "quotes"}
        events |= {name: read.size(name) for name in ("bid_size", "ask_size") if name in cells or kind == "quotes"}
    if isinstance(mapping, FillMapping):
        events = _fills(events, read, mapping)
    return rows.finish({name: events[name] for name in _ORDER[kind] if name in events})


_ORDER = {kind: [*schema, *(OPTIONAL_FILL_COLUMNS if kind == "fills" else ())] for kind, schema in SCHEMAS.items()}


def _fills(events: dict[str, pl.Series], read: Reader, mapping: FillMapping) -> dict[str, pl.Series]:
    events["quantity"], events["price"] = read.number("quantity", required=True), read.number("price", required=True)
    read.rows.reject(events["quantity"] <= 0, "bad_size", "quantity {} is not above zero", events["quantity"])
    if "notional" in read.cells:
        events["notional"] = read.leniently().number("notional").abs().replace(0.0, None)
    if "trade_id" in read.cells:
        events["trade_id"] = read.name("trade_id")
    sides = meanings_of(_BUY, _SELL, mapping.buy, mapping.sell, BUY, SELL)
    if "agent" not in read.cells and not read.cells.keys().isdisjoint(PARTIES):
        return _both_parties(events, read, mapping, sides)
    events["agent"] = read.required("agent", read.name("agent"))
    events["side"] = read.word("side", sides, "bad_side", _SIDE_HINT, required=True)
    if "counterparty" in read.cells:
        events["counterparty"] = read.agent_if_any("counterparty")
    elif read.cells.keys() >= {*PARTIES}:
        buyer, seller = map(read.agent_if_any, PARTIES)
        events["counterparty"] = seller.zip_with((events["side"] == BUY).fill_null(False), buyer)
    return events | {name: _party_column(read, mapping, name) for name in PARTY_COLUMNS if name in read.cells}


_SIDE_HINT = "is neither buy nor sell: list it under input.fills.buy or input.fills.sell"


def _party_column(read: Reader, mapping: FillMapping, name: str) -> pl.Series:
    if name.endswith("order_id"):
        return read.name(name)
    if name.endswith("realized_pnl"):
        return read.leniently().number(name)
    if name.endswith("liquidation"):
        return read.leniently().flag(name)
    if name.endswith("order_quantity"):
        sizes = read.size(name)
        return sizes.replace(0.0, None) if (sizes == 0).any() else sizes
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


def _among(cells: pl.Series | None, listed: list[str], rows: Rows) -> pl.Series:
    if cells is None:
        return pl.Series(np.full(len(rows), "" in listed))
    return values.plain(cells).fill_null("").is_in([word.strip().lower() for word in listed])


def _joined(columns: list[pl.Series]) -> pl.Series:
    """Several columns as one name, such as firm/trader. It is missing only if every part is."""
    if len(columns) == 1:
        return columns[0]
    parts = pl.DataFrame({str(index): values.names(column).fill_null("") for index, column in enumerate(columns)})
    return parts.select(pl.concat_str(pl.all(), separator="/")).to_series().replace("/" * (len(columns) - 1), None)
