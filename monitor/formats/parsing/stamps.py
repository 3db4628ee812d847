"""Recorders of websockets put their own time before each JSON message."""

import numpy as np
import polars as pl

from monitor.formats.parsing.spans import OPEN_OBJECT, Spans
from monitor.formats.parsing.strings import texts

STAMP = r"(\d[\d/:.TZ+ -]{6,38}[\dZ](?:,\d+)?)[\s,:;|>-]*"


def without_stamps(records: Spans) -> tuple[Spans, pl.Series | None]:
    """The messages, and their stamps if any has one."""
    first = records.array.take(records.starts, mode="clip")
    if not (numeric := (first >= ord("0")) & (first <= ord("9"))).any():
        return records, None
    brackets = np.append(np.flatnonzero(records.array | 32 == OPEN_OBJECT), len(records.data))
    opening = brackets[np.searchsorted(brackets, records.starts)]
    before = Spans(records.data, records.starts, opening).only(numeric & records.present & (opening < records.ends))
    stamps = texts([before], unquote=False)[0].cells.str.extract(f'^{STAMP}[^"]*$')
    stamped = stamps.is_not_null().to_numpy()
    rest = Spans(records.data, np.where(stamped, opening, records.starts), records.ends)
    return rest, stamps if stamped.any() else None
