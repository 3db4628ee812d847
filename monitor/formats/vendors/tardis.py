"""Tardis: quotes and book snapshots, as its CSV files or as the JSON messages of tardis-machine."""

import re
from collections.abc import Sequence

from monitor.events import Batch, Kind
from monitor.formats.mapping.columns import MissingColumnsError
from monitor.formats.mapping.events import to_events
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows
from monitor.formats.tables import json
from monitor.settings.input import Mapping

SIGNATURE = re.compile(rb'exchange\W+symbol\W+timestamp\W+local_timestamp|"localTimestamp"')
NO_AGENT = "Tardis names no agent for a trade, so its data cannot be read as orders: use it for --quotes or --books"
_TICKER = {"bid": "bid_price", "ask": "ask_price", "bid_size": "bid_amount", "ask_size": "ask_amount"}
_BEST = {"bid": "bids[0].price", "ask": "asks[0].price", "bid_size": "bids[0].amount", "ask_size": "asks[0].amount"}
_LEVELS = {
    f"{side}_{ours}": f"{side}s[{{level}}].{theirs}"
    for side in ("bid", "ask")
    for ours, theirs in (("prices", "price"), ("sizes", "amount"))
}
_NEITHER = ["trade", "book_change", "derivative_ticker", "trade_bar", "liquidation", "option_summary"]
_NEITHER += ["disconnect", "error"]


def mapping_for(place: str, names: Sequence[str], kind: Kind, given: Mapping) -> Mapping:
    """For a CSV file with these columns."""
    if kind == "fills":
        raise MissingColumnsError(place, kind, ["agent"], names, NO_AGENT)
    if "is_snapshot" in names:
        raise MissingColumnsError(place, kind, [], names, "holds changes to a book: use book_snapshot_25 or quotes")
    return _mapped(given, _LEVELS if kind == "books" else _TICKER if "bid_price" in names else _BEST)


def decode(records: Spans, rows: Rows, kind: Kind, given: Mapping) -> Batch:
    others = _NEITHER + ["book_ticker"] * (kind == "books")
    mapping = _mapped(given, _LEVELS if kind == "books" else _TICKER)
    mapping = mapping.model_copy(update={"drop": mapping.drop | {"type": others}})
    # Quotes come as tickers or as books of one level.
    cells = json.find_cells(records, rows, kind, mapping, _BEST.values() if kind == "quotes" else ())
    for ticker, level in zip(_TICKER.values(), _BEST.values(), strict=True):
        if level in cells:
            cells[ticker] = cells[ticker].fill_null(cells[level]) if ticker in cells else cells[level]
    return to_events(cells, rows, kind, mapping)


def _mapped(given: Mapping, columns: dict[str, str]) -> Mapping:
    """`timestamp` is the exchange's time, as in its trades; `local_timestamp` is when Tardis received it."""
    preset = {ours: [theirs] for ours, theirs in ({"time": "timestamp", "instrument": "symbol"} | columns).items()}
    if given.instrument:
        del preset["instrument"]
    return given.model_copy(update={"columns": preset | given.columns, "decimal": "."})
