"""Which of a table's columns a mapping reads, and as what."""

from collections.abc import Collection

from monitor.events import SCHEMAS, TOP_OF_BOOK, Kind
from monitor.formats.mapping.derive import columns_of
from monitor.formats.mapping.values import folded
from monitor.settings.input import COLUMNS, PARTIES, Column, FillMapping, Mapping, derivations

NUMBER_ENDINGS = ("quantity", "price", "bid", "ask", "_size", "_prices", "_sizes")
_NUMBERS = {"quantity", "price", *TOP_OF_BOOK, *(f"{who}order_quantity" for who in ("", "buyer_", "seller_"))}
# Files use these names for other things too, so a cell that cannot be read is a missing value and rejects no row.
_LENIENT = ("notional", "counterparty", "liquidation", "realized_pnl", "order_event", "original_order_id")


def sources(kind: Kind, mapping: Mapping) -> dict[str, list[Column]]:
    """Ours: theirs, less what is derived. An unmapped column has our name, unless the mapping uses it for another."""
    taken = {folded(str(column)) for columns in mapping.columns.values() for column in columns}
    own: dict[str, list[Column]] = {name: [name] for name in COLUMNS[kind] if name.replace("_", "") not in taken}
    derived = derivations(mapping)
    if "clock" in mapping.columns or "clock" in derived:
        own.pop("time", None)
    if "buyer" in mapping.columns or "buyer" in derived:
        own.pop("agent", None)
    return {name: theirs for name, theirs in (own | mapping.columns).items() if name not in derived}


def consulted(mapping: Mapping) -> list[Column]:
    """The columns of filters and expressions."""
    operands = (column for sql in derivations(mapping).values() for column in columns_of(sql))
    return [*mapping.keep, *mapping.drop, *operands]


def wanted(kind: Kind, mapping: Mapping) -> list[Column]:
    mapped = (column for columns in sources(kind, mapping).values() for column in columns)
    return list(dict.fromkeys([*mapped, *consulted(mapping)]))


def number_columns(kind: Kind, mapping: Mapping) -> set[Column]:
    """Their columns that are only ever read as numbers, with a decimal point."""
    numbers, texts = set[Column](), {*consulted(mapping), *mapping.base64_decimals}
    for name, theirs in sources(kind, mapping).items():
        is_number = name in _NUMBERS and len(theirs) == 1 and mapping.decimal != ","
        (numbers if is_number else texts).update(theirs)
    return numbers - texts


def lenient_columns(kind: Kind, mapping: Mapping) -> set[Column]:
    """Their columns that may hold anything, even lists and objects."""
    lenient, strict = set[Column](), set(consulted(mapping))
    for name, theirs in sources(kind, mapping).items():
        (lenient if name.endswith(_LENIENT) and name not in mapping.columns else strict).update(theirs)
    return lenient - strict


def found(kind: Kind, mapping: Mapping, present: Collection[Column]) -> dict[str, list[Column]]:
    return {name: theirs for name, theirs in sources(kind, mapping).items() if all(c in present for c in theirs)}


def lacking(kind: Kind, mapping: Mapping, present: Collection[Column]) -> list[str]:
    """Our columns that are required or mapped, and those of filters and expressions, that a table does not have."""
    have = {*found(kind, mapping, present), *derivations(mapping)}
    if {"date", "clock"} <= have:
        have.add("time")
    required = [name for name in SCHEMAS[kind] if name != "instrument" and not name.endswith("_size")]
    if have.issuperset(PARTIES) and "agent" not in have:
        have.add("agent")
        if have & {"aggressor", "buyer_aggressor", "seller_aggressor"}:
            have.add("side")
    if isinstance(mapping, FillMapping) and mapping.agent:
        have.add("agent")
    if "order_event" in have:  # Only a fill needs these.
        have |= {"side", "quantity", "price"} - mapping.columns.keys()
    ours = [name for name in (*required, *mapping.columns) if name not in have]
    return list(dict.fromkeys([*ours, *(str(column) for column in consulted(mapping) if column not in present)]))


def from_folders(partitions: dict[str, str], kind: Kind, mapping: Mapping) -> dict[Column, str]:
    """The wanted columns that a partitioned dataset keeps in the names of its folders."""
    loosely = {folded(name): value for name, value in partitions.items()}
    return {column: loosely[name] for column in wanted(kind, mapping) if (name := folded(str(column))) in loosely}
