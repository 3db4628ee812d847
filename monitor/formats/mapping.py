"""A table's cells become events: which of its columns are ours, and what makes a row valid. Every format ends here."""

import functools
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from monitor.config import Config
from monitor.events import BUY, OPTIONAL_FILL_COLUMNS, SCHEMAS, SELL, UNNAMED_INSTRUMENT, Batch, Kind
from monitor.formats import values
from monitor.formats.levels import book_side
from monitor.formats.limits import MAX_NAME_BYTES, MAX_NUMBER
from monitor.formats.rows import Rows
from monitor.formats.times import EITHER_ORDER, dated, times, times_of_day
from monitor.settings.input import COLUMNS, PARTY_COLUMNS, BookMapping, Column, FillMapping, Mapping

Cells = dict[Column, pl.Series]
PARTIES = ("buyer", "seller")
_BUY, _SELL = ("buy", "b", "bid", "bought", "buyer", "bot"), ("sell", "s", "ask", "a", "sold", "seller", "short", "sld")
_YES, _NO = ("true", "yes", "y", "t", "1", "1.0"), ("false", "no", "n", "f", "0", "0.0")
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
    read = _Reader(cells, rows, mapping)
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


class _Reader:
    """Typed columns from cells. A row whose cell cannot be read is rejected."""

    def __init__(self, cells: dict[str, pl.Series], rows: Rows, mapping: Mapping) -> None:
        self.cells, self.rows, self.mapping = cells, rows, mapping

    def cell(self, name: str) -> pl.Series:
        return self.cells[name] if name in self.cells else pl.Series(dtype=pl.String).clear(len(self.rows))

    def required(self, name: str, cells: pl.Series | None = None) -> pl.Series:
        cells = self.cell(name) if cells is None else cells
        if cells.has_nulls():
            theirs = " or ".join(map(str, self.mapping.columns.get(name, [name])))
            self.rows.reject(cells.is_null(), "missing_field", f"no {theirs}")
        return cells

    def time(self) -> pl.Series:
        if "date" in self.cells and ("time" not in self.cells or self.cells["time"].dtype == pl.Time):
            cells = self.required("date")
            parsed = times_of_day(cells, self.required("time" if "time" in self.cells else "clock"), self.mapping)
        else:
            cells = self.required("time")
            if "date" in self.cells and cells.dtype == pl.String:
                cells = dated(self.cells["date"], cells)
            parsed = times(cells, self.mapping)
        if parsed.has_nulls():
            if cells.dtype == pl.String and not self.mapping.date_order:
                why = "time {} may have its day or its month first: set date_order to day_first or month_first"
                self.rows.reject(parsed.is_null() & cells.str.contains(EITHER_ORDER), "bad_time", why, cells)
            why = "time {} is not one moment from 1980 to 2099: see the settings time_format, time_unit and time_zone"
            self.rows.reject(parsed.is_null(), "bad_time", why, cells)
        return parsed

    def instrument(self) -> pl.Series:
        return self.name("instrument").fill_null(self.mapping.instrument or UNNAMED_INSTRUMENT)

    def name(self, name: str) -> pl.Series:
        if name not in self.cells:
            return self.cell(name)
        text = values.names(self.cells[name])
        sizes = text.str.len_bytes()
        if sizes.min() == 0:
            text = text.replace("", None)
        self.rows.reject(sizes > MAX_NAME_BYTES, "too_large", f"{name} is over {MAX_NAME_BYTES} bytes")
        if name != "instrument" and text.str.ends_with(".0").any():  # pandas makes ids floats once one is missing.
            text = text.str.replace(r"^([1-9][0-9]*)\.0$", "$1")
        ours = "agent" if name in PARTIES else name.removeprefix("buyer_").removeprefix("seller_")
        if {name, ours} & set(self.mapping.strip_zeros):
            text = text.str.strip_chars_start("0").replace("", "0")
        return text

    def number(self, name: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        parsed = values.numbers(cells, self.mapping.decimal)
        if parsed.null_count() == cells.null_count() and _usual(parsed):
            return parsed
        odd = ~(parsed.abs() <= MAX_NUMBER).fill_null(False)
        self._unreadable(odd & cells.is_not_null(), cells, required, "bad_number", f"{name} {{}} is not a number")
        return parsed.set(odd, None)

    def size(self, name: str) -> pl.Series:
        sizes = self.number(name)
        self.rows.reject(sizes < 0, "bad_size", f"{name} {{}} is negative", sizes)
        return sizes

    def word(self, name: str, meanings: dict[str, int], reason: str, hint: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        codes = values.words(cells, meanings)
        if codes.null_count() > cells.null_count():
            self._unreadable(codes.is_null() & cells.is_not_null(), cells, required, reason, f"{name} {{}} {hint}")
        return codes

    def flag(self, name: str, yes: Iterable[str] = (), no: Iterable[str] = ()) -> pl.Series:
        if self.cell(name).dtype == pl.Boolean and not (yes or no):
            return self.cells[name]
        meanings = _meanings((*_YES, "taker"), (*_NO, "maker"), yes, no, 1, 0)
        hint = "is neither yes nor no" + (": list it under aggressive or passive" if "aggressor" in name else "")
        return self.word(name, meanings, "bad_flag", hint).cast(pl.Boolean)

    def _unreadable(self, mask: pl.Series, cells: pl.Series, required: bool, reason: str, why: str) -> None:
        if not required:  # N/A and the like are missing values.
            mask = mask.scatter(odd := mask.arg_true(), ~values.missing(cells.gather(odd)))
        self.rows.reject(mask, reason, why, cells)


def _fills(events: dict[str, pl.Series], read: _Reader, mapping: FillMapping) -> dict[str, pl.Series]:
    events["quantity"], events["price"] = read.number("quantity", required=True), read.number("price", required=True)
    read.rows.reject(events["quantity"] <= 0, "bad_size", "quantity {} is not above zero", events["quantity"])
    if "trade_id" in read.cells:
        events["trade_id"] = read.name("trade_id")
    sides = _meanings(_BUY, _SELL, mapping.buy, mapping.sell, BUY, SELL)
    if "agent" not in read.cells and not read.cells.keys().isdisjoint(PARTIES):
        return _both_parties(events, read, mapping, sides)
    events["agent"] = read.required("agent", read.name("agent"))
    events["side"] = read.word("side", sides, "bad_side", _SIDE_HINT, required=True)
    return events | {name: _party_column(read, mapping, name) for name in PARTY_COLUMNS if name in read.cells}


_SIDE_HINT = "is neither buy nor sell: list it under input.fills.buy or input.fills.sell"


def _party_column(read: _Reader, mapping: FillMapping, name: str) -> pl.Series:
    if name.endswith("order_id"):
        return read.name(name)
    if name.endswith("order_quantity"):
        sizes = read.size(name)
        return sizes.replace(0.0, None) if (sizes == 0).any() else sizes
    return read.flag(name, mapping.aggressive, mapping.passive) if name.endswith("aggressor") else read.flag(name)


def _both_parties(
    shared: dict[str, pl.Series], read: _Reader, mapping: FillMapping, sides: dict[str, int]
) -> dict[str, pl.Series]:
    """One row a trade becomes the buyer's fill and then the seller's."""
    count = len(read.rows)
    pairs = {"agent": [read.required(party, read.name(party)) for party in PARTIES]}
    pairs["side"] = [pl.Series(np.full(count, side, np.int8)) for side in (BUY, SELL)]
    for name in PARTY_COLUMNS:
        own = [f"{party}_{name}" for party in PARTIES]
        if not read.cells.keys().isdisjoint(own):
            pairs[name] = [_party_column(read, mapping, column) for column in own]
        elif name != "aggressor" and name in read.cells:
            pairs[name] = [_party_column(read, mapping, name)] * 2
    if "aggressor" in pairs:  # One party's flag tells the other's.
        buyer, seller = pairs["aggressor"]
        pairs["aggressor"] = [buyer.fill_null(~seller), seller.fill_null(~buyer)]
    else:
        name = "aggressor" if "aggressor" in read.cells else "side"
        taker = read.word(name, sides | {w: 0 for w in _NOBODY if w not in sides}, "bad_side", _SIDE_HINT)
        pairs["aggressor"] = [taker == BUY, taker == SELL]
    pairs["aggressor"] = [flags.fill_null(False) for flags in pairs["aggressor"]]
    read.rows.become(parents := np.arange(2 * count) // 2)
    order = parents + count * (np.arange(2 * count) % 2)
    both = {name: pl.concat(pair).gather(order) for name, pair in pairs.items()}
    return {name: column.gather(parents) for name, column in shared.items()} | both


def _meanings(
    these: tuple[str, ...], those: tuple[str, ...], more: Iterable[str], others: Iterable[str], one: int, other: int
) -> dict[str, int]:
    usual = {these[0]: one, those[0]: other} | dict.fromkeys(these, one) | dict.fromkeys(those, other)
    return usual | {w.strip().lower(): code for listed, code in ((more, one), (others, other)) for w in listed}


def _usual(numbers: pl.Series) -> bool:
    return bool(numbers.abs().sum() <= MAX_NUMBER)  # A sum is NaN if any value is.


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
