"""Loops that check JSON and find its values, one level at a time.

They are faster than polars (docs/performance.md).

The libraries also fail a whole batch for one broken message, and turn long numbers into floats. These loops give
each message its own verdict and leave each value's text as it was written. Positions are unsigned where a byte is
read, which spares the check for negative indices.
"""

from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.formats.limits import MAX_DEPTH, MAX_ITEMS
from monitor.formats.parsing.spans import ABSENT, OPEN_OBJECT, QUOTE, SPACE
from monitor.formats.parsing.swar import below, equal, mask, whole_word, word

BROKEN, TOO_DEEP, TOO_MANY, NOT_OBJECT = -1, -2, -3, -4
COMMA, COLON, BACKSLASH, OPEN_LIST, CLOSE_LIST, CLOSE_OBJECT = b",:\\[]}"
MINUS, PLUS, POINT, ZERO, NINE, LETTER_E, LETTER_I, LETTER_N, LETTER_U = b"-+.09eInu"
# Python writes the last two for floats that are not finite; the field that holds one is judged later.
_WORDS = np.array([(int.from_bytes(w, "little"), len(w)) for w in b"true false null NaN Infinity".split()], np.uint64)
# A float holds any 15 digits and these powers exactly, so one division gives the float nearest to what was written.
_POWERS = 10.0 ** np.arange(16)
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_FOLDED = np.frombuffer(bytes(range(256)).lower().translate(bytes.maketrans(b" _-", bytes(3))), np.uint8)
# FNV-1a. The seeds differ in their high bits, or one kind of hash would meet the other's for a near key.
_PRIME, _SEEDS = 1_099_511_628_211, (0x4BF29CE484222325, 0x1E3779B97F4A7C15)
# A lead is the text before a value. Those of the last object are kept, such as `,"price":`.
_LEADS, _LEAD_WORDS = 256, 3
_LEAD = np.dtype(
    [("words", "u8", _LEAD_WORDS), ("masks", "u8", _LEAD_WORDS), ("size", "i8"), ("field", "i4"), ("exact", "?")],
    align=True,
)


class Fields(NamedTuple):
    """Whether each field occurs at all, and if so its values, (fields, rows). A null is ABSENT."""

    seen: Array
    last_exact: Array  # one more than the last row in which its key was written as asked
    starts: Array
    ends: Array
    numbers: Array


@inlined
def _byte(data: Array, at: int, end: int) -> int:
    return data[np.uint64(at)] if at < end else 0


@inlined
def _after_space(data: Array, at: int, end: int) -> int:
    while at < end and data[np.uint64(at)] <= SPACE and data[np.uint64(at)] in (32, 9, 10, 13):
        at += 1
    return at


@inlined
def _digits(data: Array, at: int, end: int, value: int) -> tuple[int, int]:
    """The position after some digits, and `value` with them appended."""
    first = at
    while at < end and ZERO <= data[np.uint64(at)] <= NINE:
        value, at = 10 * value + data[np.uint64(at)] - ZERO, at + 1
    return at if at > first else BROKEN, value


@inlined
def _after_string(data: Array, at: int, end: int) -> int:
    if _byte(data, at, end) != QUOTE:
        return BROKEN
    at += 1
    while at + 8 <= end:
        eight = whole_word(data, at)
        if equal(eight, QUOTE) | equal(eight, BACKSLASH) | below(eight, SPACE):
            break
        at += 8
    while at < end:
        byte = data[np.uint64(at)]
        at += 1
        if byte == QUOTE:
            return at
        if byte < SPACE:
            return BROKEN
        if byte == BACKSLASH:
            if _byte(data, at, end) == LETTER_U:
                for offset in range(1, 5):
                    if not _HEX[_byte(data, at + offset, end)]:
                        return BROKEN
            elif not _ESCAPES[_byte(data, at, end)]:
                return BROKEN
            at += 1
    return BROKEN


@inlined
def _after_colon(data: Array, at: int, end: int) -> int:
    if at < 0:
        return BROKEN
    at = _after_space(data, at, end)
    return _after_space(data, at + 1, end) if _byte(data, at, end) == COLON else BROKEN


@inlined
def _after_word(data: Array, at: int, end: int) -> int:
    for k in range(len(_WORDS)):
        size: Any = np.int64(_WORDS[k, 1])
        if at + size <= end and word(data, at, size) == _WORDS[k, 0]:
            return at + int(size)
    return BROKEN


@inlined
def _scalar(data: Array, at: int, end: int) -> tuple[int, float]:
    """The position after a string, a word or a number, and the value of a number that is a short decimal, or NaN."""
    if _byte(data, at, end) == QUOTE:
        return _after_string(data, at, end), np.nan
    first, places = at + (_byte(data, at, end) == MINUS), 0
    after, digits = _digits(data, first, end, 0)
    if after < 0:
        return _after_word(data, first if _byte(data, first, end) == LETTER_I else at, end), np.nan
    if after > first + 1 and data[np.uint64(first)] == ZERO:
        return BROKEN, np.nan
    if _byte(data, after, end) == POINT:
        point = after
        after, digits = _digits(data, point + 1, end, digits)
        places = after - point - 1
    if after >= 0 and _byte(data, after, end) | 32 == LETTER_E:
        sign = _byte(data, after + 1, end)
        return _digits(data, after + 1 + (sign in (PLUS, MINUS)), end, 0)[0], np.nan
    if not 0 < after - first < len(_POWERS):
        return after, np.nan
    value = digits / _POWERS[np.uint64(places)]
    return after, -value if first > at else value


@inlined
def _after_value(data: Array, at: int, end: int) -> int:
    """The position after a value inside a message's outer level, or a negative verdict."""
    depth, objects = 0, 0  # `objects` has a bit for each open container.
    while True:
        if objects & 1:
            at = _after_colon(data, _after_string(data, at, end), end)
            if at < 0:
                return BROKEN
        byte = _byte(data, at, end)
        if byte in (OPEN_LIST, OPEN_OBJECT):
            depth, objects = depth + 1, 2 * objects + (byte == OPEN_OBJECT)
            if depth >= MAX_DEPTH:
                return TOO_DEEP
            at = _after_space(data, at + 1, end)
            if _byte(data, at, end) != byte + 2:  # Each closing bracket is two after its opening one.
                continue
        else:
            at = _scalar(data, at, end)[0]
            if at < 0:
                return BROKEN
        while depth:
            at = _after_space(data, at, end)
            if _byte(data, at, end) != (CLOSE_OBJECT if objects & 1 else CLOSE_LIST):
                break
            depth, objects, at = depth - 1, objects >> 1, at + 1
        if not depth:
            return at
        if _byte(data, at, end) != COMMA:
            return BROKEN
        at = _after_space(data, at + 1, end)


@inlined
def key_hashes(data: Array, start: int, end: int) -> tuple[int, int]:
    """Of a key as written, and without regard to letter case, spaces, hyphens and underscores."""
    exact, folded = _SEEDS
    for at in range(start, end):
        byte = data[np.uint64(at)]
        exact = (exact ^ byte) * _PRIME
        if _FOLDED[byte]:
            folded = (folded ^ _FOLDED[byte]) * _PRIME
    return exact, folded


@inlined
def _look_up(table: Array, key: int) -> int:
    """`table` is (slots, 2): hash and field, with open addressing from the hash's high bits."""
    slot = (key >> 24) & (len(table) - 1)
    while table[slot, 1] != ABSENT and table[slot, 0] != key:
        slot = (slot + 1) & (len(table) - 1)
    return int(table[slot, 1])


@inlined
def _repeats(data: Array, at: int, end: int, lead: Any) -> bool:
    if not (0 < lead.size <= end - at and at + 8 * _LEAD_WORDS <= len(data)):
        return False
    differences = np.uint64(0)
    for k in range(_LEAD_WORDS):
        differences |= (whole_word(data, at + 8 * k) ^ lead.words[k]) & lead.masks[k]
    return bool(differences == 0)


@inlined
def _read_lead(data: Array, at: int, end: int, table: Array, lead: Any) -> int:
    """Read from a brace or a comma to the colon, and note it in `lead`. Returns the position after, or BROKEN."""
    key = _after_space(data, at + 1, end)
    key_end = _after_string(data, key, end)
    after = _after_colon(data, key_end, end)
    if after >= 0:
        exact, folded = key_hashes(data, key + 1, key_end - 1)
        lead.size, lead.field = after - at if after - at <= 8 * _LEAD_WORDS else 0, _look_up(table, exact)
        for k in range(_LEAD_WORDS):
            lead.words[k], lead.masks[k] = word(data, at + 8 * k, 8), mask(max(lead.size - 8 * k, 0))
        lead.exact = lead.field != ABSENT
        if not lead.exact:
            lead.field = _look_up(table, folded)
    return after


@compiled
def find_fields(data: Array, starts: Array, ends: Array, table: Array, fields: int) -> tuple[Fields, Array]:
    """The values of each object, and a verdict for each. A key written exactly as asked beats one in another case."""
    shape = fields, len(starts)  # Most fields never occur, and are never touched.
    seen, last_exact = np.zeros(fields, np.bool_), np.zeros(fields, np.uint64)
    found = Fields(seen, last_exact, np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape))
    verdicts, leads = np.zeros(len(starts), np.int8), np.zeros(_LEADS, _LEAD)
    for row in range(len(starts)):
        if starts[row] != ABSENT:
            verdicts[row] = _read_object(data, starts[row], ends[row], table, leads, found, np.uint64(row))
        if verdicts[row]:
            for field in range(fields):
                if found.seen[field]:
                    _set(found, field, row, ABSENT, ABSENT, np.nan)
    return found, verdicts


@inlined
def _set(found: Fields, field: Any, row: Any, start: int, end: int, number: float) -> None:
    found.starts[field, row], found.ends[field, row], found.numbers[field, row] = start, end, number


@inlined
def _read_object(data: Array, at: int, end: int, table: Array, leads: Array, found: Fields, row: Any) -> int:
    """Returns the verdict. Objects mostly have the keys of the one before, so those are compared and not read."""
    if _byte(data, at, end) != OPEN_OBJECT:
        return NOT_OBJECT
    inside, count, mark = _after_space(data, at + 1, end), 0, OPEN_OBJECT
    if _byte(data, inside, end) == CLOSE_OBJECT:
        at = inside
    while _byte(data, at, end) == mark:
        lead, count, mark = leads[np.uint64(count % _LEADS)], count + 1, COMMA
        if _repeats(data, at, end, lead):
            start = _after_space(data, at + lead.size, end)
        else:
            start = _read_lead(data, at, end, table, lead)
            if start < 0:
                return BROKEN
        first = _byte(data, start, end)
        if first | 32 == OPEN_OBJECT:
            after, number = _after_value(data, start, end), np.nan
        else:
            after, number = _scalar(data, start, end)
        if after < 0:
            return after
        if lead.field != ABSENT:
            field = np.uint64(lead.field)
            if not found.seen[field]:
                found.seen[field] = True
                for other in range(found.starts.shape[1]):
                    _set(found, field, other, ABSENT, ABSENT, np.nan)
            if lead.exact:
                found.last_exact[field] = row + np.uint64(1)
            if lead.exact or (found.last_exact[field] <= row and found.starts[field, row] == ABSENT):
                is_null = first == LETTER_N
                _set(found, field, row, ABSENT if is_null else start, ABSENT if is_null else after, number)
        at = _after_space(data, after, end)
    return 0 if _byte(data, at, end) == CLOSE_OBJECT and at + 1 == end else BROKEN


@compiled
def find_items(data: Array, starts: Array, ends: Array, room: int) -> tuple[Array, Array, Array]:
    """The items of each array: their starts and ends, (2, items); how many each row has; a verdict a row.

    A value that is not an array is its own one item. `room` is at least the number of items.
    """
    found = np.empty((2, room), np.int64)
    counts, verdicts = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int8)
    used = 0
    for row in range(len(starts)):
        at, end, count, verdict = starts[row], ends[row], 0, 0
        if _byte(data, at, end) == OPEN_LIST:
            at = _after_space(data, at + 1, end)
            more = _byte(data, at, end) != CLOSE_LIST
            while more:
                after = _after_value(data, at, end) if count < MAX_ITEMS else TOO_MANY
                if after < 0:
                    verdict = after
                    break
                null = data[at] == LETTER_N
                found[0, used + count], found[1, used + count] = (ABSENT, ABSENT) if null else (at, after)
                count, at = count + 1, _after_space(data, after, end)
                more = _byte(data, at, end) == COMMA
                if more:
                    at = _after_space(data, at + 1, end)
            if not verdict and (_byte(data, at, end) != CLOSE_LIST or at + 1 != end):
                verdict = BROKEN
        elif at != ABSENT:
            found[0, used], found[1, used], count = at, end, 1
        verdicts[row], counts[row] = verdict, 0 if verdict else count
        used += counts[row]
    return found[:, :used], counts, verdicts
