"""FIX tags found in one pass, which is faster than polars' patterns (docs/performance.md)."""

from collections.abc import Collection

import numpy as np
import polars as pl

from monitor.arrays import Array, compiled, inlined
from monitor.formats.parsing.spans import ABSENT, Spans
from monitor.formats.parsing.strings import texts
from monitor.formats.parsing.swar import number

PARTY = 0  # No tag has this number. It stands for the id of the party in the role asked for.
_SOH, _EQUALS = b"\x01="
_PARTIES, _PARTY_ID, _PARTY_ROLE = 453, 448, 452
_MOST_DIGITS = 6


def values_of(messages: pl.Series, tags: Collection[int], role: int = 0) -> dict[int, pl.Series]:
    """Each tag's first value that is not empty. A message starts with the separator, which is SOH."""
    spans, distinct = Spans.of_text(messages), sorted(set(tags))
    slots = np.full(distinct[-1] + 1, ABSENT, np.int8)
    slots[distinct] = np.arange(len(distinct))
    found = _find(spans.array, spans.starts, spans.ends, slots, len(distinct), role)
    seen = np.flatnonzero(found[0].max(axis=1, initial=ABSENT) != ABSENT)
    columns = texts([Spans(spans.data, *found[:, slot]) for slot in seen], unquote=False)
    absent = dict.fromkeys(distinct, messages.clear(len(messages)))
    return absent | {distinct[slot]: column.cells for slot, column in zip(seen, columns, strict=True)}


@inlined
def _number_before(data: Array, at: int, end: int, then: int) -> tuple[int, int]:
    """The number here if the byte `then` follows it, or -1; and the position after its digits."""
    value, after = number(data, at, end, _MOST_DIGITS, then)
    return (value, after - 1) if value >= 0 and data[np.uint64(after - 1)] == then else (-1, after)


@compiled
def _find(data: Array, starts: Array, ends: Array, slots: Array, count: int, role: int) -> Array:
    """The starts and ends of the values of the tags that have a slot, (2, count, messages)."""
    found = np.full((2, count, len(starts)), ABSENT, np.int64)
    for row in range(len(starts)):
        at, end, party_start, party_end, party_role = starts[row], ends[row], 0, 0, ABSENT
        while at < end:
            tag, at = _number_before(data, at + 1, end, _EQUALS) if data[np.uint64(at)] == _SOH else (-1, at)
            start = at + 1
            while at < end and data[np.uint64(at)] != _SOH:
                at += 1
            if PARTY < tag < len(slots):
                _keep_first(found, slots[tag], row, start, at)
            # A party's tags come in any order, so the next party begins where one of them comes again.
            if tag == _PARTIES or (tag == _PARTY_ID and party_start) or (tag == _PARTY_ROLE and party_role != ABSENT):
                party_start, party_end, party_role = 0, 0, ABSENT
            if tag == _PARTY_ID:
                party_start, party_end = start, at
            elif tag == _PARTY_ROLE:
                party_role = max(_number_before(data, start, end, _SOH)[0], 0)
            if party_role == role:
                _keep_first(found, slots[PARTY], row, party_start, party_end)
    return found


@inlined
def _keep_first(found: Array, slot: int, row: int, start: int, end: int) -> None:
    if slot != ABSENT and start < end and found[0, slot, row] == ABSENT:
        found[0, slot, row], found[1, slot, row] = start, end
