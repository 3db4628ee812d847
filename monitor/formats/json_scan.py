"""Loops that check JSON and find its values, one level at a time.

The libraries fail a whole batch for one broken message and turn long numbers into floats. These loops give each
message its own verdict and leave each value's text as it was written. Positions are unsigned where a byte is read,
which spares the check for negative indices.
"""

import numpy as np

from monitor.arrays import Array, compiled
from monitor.formats.limits import MAX_DEPTH, MAX_ITEMS
from monitor.formats.spans import ABSENT, OPEN_OBJECT, QUOTE, SPACE, inlined

BROKEN, TOO_DEEP, TOO_MANY, NOT_OBJECT = -1, -2, -3, -4
COMMA, COLON, BACKSLASH, OPEN_LIST, CLOSE_LIST, CLOSE_OBJECT = b",:\\[]}"
MINUS, PLUS, POINT, ZERO, NINE, LETTER_E, LETTER_N, LETTER_U = b"-+.09enu"
# Python writes the last three for floats that are not finite; the field that holds one is judged later.
_WORDS = np.frombuffer(b"true false null NaN Infinity -Infinity ", np.uint8)
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_FOLDED = np.frombuffer(bytes(range(256)).lower().translate(bytes.maketrans(b" _-", bytes(3))), np.uint8)
# FNV-1a. The seeds differ in their high bits, or one kind of hash would meet the other's for a near key.
_PRIME, _SEEDS = 1_099_511_628_211, (0x4BF29CE484222325, 0x1E3779B97F4A7C15)


@inlined
def _byte(data: Array, at: int, end: int) -> int:
    return data[np.uint64(at)] if at < end else 0


@inlined
def _after_space(data: Array, at: int, end: int) -> int:
    while at < end and data[np.uint64(at)] <= SPACE and data[np.uint64(at)] in (32, 9, 10, 13):
        at += 1
    return at


@inlined
def _after_digits(data: Array, at: int, end: int) -> int:
    first = at
    while at < end and ZERO <= data[np.uint64(at)] <= NINE:
        at += 1
    return at if at > first else BROKEN


@inlined
def _after_string(data: Array, at: int, end: int) -> int:
    if _byte(data, at, end) != QUOTE:
        return BROKEN
    at += 1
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
    length, same = 0, True
    for byte in _WORDS:
        if byte != SPACE:
            length, same = length + 1, same and _byte(data, at + length, end) == byte
        elif same:
            return at + length
        else:
            length, same = 0, True
    return BROKEN


@inlined
def _after_scalar(data: Array, at: int, end: int) -> int:
    if _byte(data, at, end) == QUOTE:
        return _after_string(data, at, end)
    first = at + (_byte(data, at, end) == MINUS)
    after = first + 1 if _byte(data, first, end) == ZERO else _after_digits(data, first, end)
    if after < 0:
        return _after_word(data, at, end)
    if _byte(data, after, end) == POINT:
        after = _after_digits(data, after + 1, end)
    if after >= 0 and _byte(data, after, end) | 32 == LETTER_E:
        sign = _byte(data, after + 1, end)
        after = _after_digits(data, after + 1 + (sign in (PLUS, MINUS)), end)
    return after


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
            at = _after_scalar(data, at, end)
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


@compiled
def find_fields(data: Array, starts: Array, ends: Array, table: Array, fields: int) -> tuple[Array, Array, Array]:
    """Of each object: its values' starts and ends, (2, fields, rows); which fields occur at all; a verdict a row.

    A null is ABSENT. A key written exactly as asked beats one that differs in case.
    """
    found = np.empty((2, fields, len(starts)), np.int64)  # Most fields never occur, and are never touched.
    seen, verdicts = np.zeros(fields, np.bool_), np.zeros(len(starts), np.int8)
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        if at == ABSENT:
            continue
        verdict = 0 if _byte(data, at, end) == OPEN_OBJECT else NOT_OBJECT
        at = _after_space(data, at + 1, end)
        more = not verdict and _byte(data, at, end) != CLOSE_OBJECT
        while more:
            key_end = _after_string(data, at, end)
            start = _after_colon(data, key_end, end)
            if start < 0:
                verdict = BROKEN
                break
            first = _byte(data, start, end)
            after = _after_value(data, start, end) if first | 32 == OPEN_OBJECT else _after_scalar(data, start, end)
            if after < 0:
                verdict = after
                break
            exact, folded = key_hashes(data, at + 1, key_end - 1)
            field = _look_up(table, exact)
            if field == ABSENT:
                field = _look_up(table, folded)
                if field != ABSENT and seen[field] and found[0, field, row] != ABSENT:
                    field = ABSENT
            if field != ABSENT:
                if not seen[field]:
                    seen[field] = True
                    for other in range(len(starts)):
                        found[0, field, other] = found[1, field, other] = ABSENT
                found[0, field, row], found[1, field, row] = (ABSENT, ABSENT) if first == LETTER_N else (start, after)
            at = _after_space(data, after, end)
            more = _byte(data, at, end) == COMMA
            if more:
                at = _after_space(data, at + 1, end)
        if not verdict and (_byte(data, at, end) != CLOSE_OBJECT or at + 1 != end):
            verdict = BROKEN
        if verdict:
            verdicts[row] = verdict
            for field in range(fields):
                if seen[field]:
                    found[0, field, row] = found[1, field, row] = ABSENT
    return found, seen, verdicts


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
