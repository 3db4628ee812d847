"""What the cells of `order_event` may say."""

import polars as pl

from monitor.events import OPTIONAL_FILL_COLUMNS, ORDER_EVENTS
from monitor.formats.mapping import values
from monitor.formats.mapping.reader import Reader
from monitor.settings.input import derivations

_EVENT = OPTIONAL_FILL_COLUMNS["order_event"]
_FAULT = f"is none of {', '.join(ORDER_EVENTS)}: see input.fills.derive and input.fills.drop"


def order_events(read: Reader) -> pl.Series:
    """A file may use the name for something else. So other words leave a row a fill, unless the column is mapped."""
    cells = read.cell("order_event")
    if cells.dtype == _EVENT:
        return cells
    events = values.first_of(values.as_strings(cells), _exact, lambda text: _exact(values.plain(text)))
    if "order_event" in (*read.mapping.columns, *derivations(read.mapping)) and events.has_nulls():
        read.reject(events.is_null() & ~values.missing(cells), "bad_flag", "order_event", _FAULT, cells)
    return pl.Series(ORDER_EVENTS, dtype=_EVENT).gather(events)


def _exact(text: pl.Series) -> pl.Series:
    return text.cast(_EVENT, strict=False).to_physical()
