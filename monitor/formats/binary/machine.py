"""`run` follows a program over binary records and notes their values, and `write` makes JSON of the notes."""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.formats.limits import MAX_ITEMS
from monitor.formats.parsing.swar import BEYOND, copy, varint, zigzag


class Op(IntEnum):
    """What a step does. The first five give a value: a number, or the size of some bytes."""

    ZERO = auto()
    VARINT = auto()
    WORD = auto()  # A little-endian number of `argument` bytes.
    FIXED = auto()  # `argument` bytes.
    SIZED = auto()  # Bytes after their size, which is zigzag-coded if `argument` is 1.
    JUMP = auto()
    CALL = auto()
    RETURN = auto()  # From a call, or at the record's end.
    CHOOSE = auto()  # Avro: an index of one of the next `argument` steps.
    BLOCKS = auto()  # Avro: an array or a map begins.
    ITEM = auto()  # Avro: jump if it has no more items.
    TAG = auto()  # Protobuf: pass the tag `argument`, or jump if it is not next.
    ENTER = auto()  # Protobuf: a size, which bounds the steps that follow.
    PACKED = auto()  # Protobuf: jump if the bound is reached.
    LEAVE = auto()  # Protobuf: go to the bound, and lift it.


# `before`, `after` and `end` are offsets in the program's text, of what is written around the value.
STEP = np.dtype([(name, np.int64) for name in ("op", "argument", "target", "spelling", "before", "after", "end")])
NOTE = np.dtype([("step", np.int32), ("spelling", np.int32), ("number", np.int64), ("end", np.int64)])
UNNOTED, UNWRITTEN, TEXT = range(3)  # Spellings. The others are those of the program's own functions.
DAMAGED, FULL = -1, -2

_DEEPEST = 2048
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _CLOSE = b'"\\, }'  # ] differs from } only in bit 32.


@compiled
def run(
    steps: Array, data: Array, starts: Array, ends: Array, counts: Array, exact: bool, notes: Array, lasts: Array
) -> bool:
    """Reads `counts[i]` records from each span, and if `exact` no byte may follow them. False if `notes` is too short.

    `lasts` gets the end of each record's notes. A damaged record has none, nor have those after it in its span.
    """
    stack = np.empty(_DEEPEST, np.int64)
    used, record = 0, 0
    for span in range(len(starts)):
        at = starts[span]
        for left in range(counts[span], 0, -1):
            at, noted = _record(steps, data, at, ends[span], stack, notes, used)
            if noted == FULL:
                return False
            if not (exact and left == 1 and at < ends[span]):
                used = max(used, noted)
            lasts[record], record = used, record + 1
    return True


@inlined
def _record(steps: Array, data: Array, at: int, end: int, stack: Array, notes: Array, used: int) -> tuple[int, int]:
    place, depth, items = 0, 0, end - at + MAX_ITEMS  # Items may take no bytes, so their number needs a bound.
    while at <= end and depth < _DEEPEST and items >= 0:
        step, number = steps[np.uint64(place)], 0
        op, place = step.op, place + 1
        if op <= Op.SIZED:
            number, at = _value(op, step.argument, data, at, end)
            if step.spelling != UNNOTED:
                if used == len(notes):
                    return at, FULL
                note, used = notes[np.uint64(used)], used + 1
                note.step, note.spelling, note.number, note.end = place - 1, step.spelling, number, at
        elif op == Op.TAG:
            number, after = varint(data, at, end)
            at, place = (after, place) if number == step.argument and after <= end else (at, step.target)
        elif op == Op.JUMP:
            place = step.target
        elif op == Op.CHOOSE:
            number, at = zigzag(data, at, end)
            at, place = (at, place + number) if 0 <= number < step.argument else (BEYOND, place)
        elif op == Op.CALL:
            stack[depth], depth, place = place, depth + 1, step.target
        elif op == Op.RETURN:
            if not depth:
                return at, used
            depth, place = depth - 1, stack[depth - 1]
        elif op == Op.ENTER:
            number, at = varint(data, at, end)
            if not 0 <= number <= end - at:
                break
            stack[depth], depth, end = end, depth + 1, at + number
        elif op == Op.PACKED:
            place = step.target if at == end else place
        elif op == Op.LEAVE:
            at, end, depth = end, stack[depth - 1], depth - 1
        elif op == Op.BLOCKS:
            stack[depth], depth = 0, depth + 1
        else:
            number = stack[depth - 1]
            if not number:
                number, at = zigzag(data, at, end)
                if number < 0:  # The block's size in bytes follows.
                    number, at = -number, varint(data, at, end)[1]
            stack[depth - 1], items = number - 1, items - 1
            if not number:
                depth, place = depth - 1, step.target
    return BEYOND, DAMAGED


@inlined
def _value(op: int, argument: int, data: Array, at: int, end: int) -> tuple[int, int]:
    number: Any = 0
    if op == Op.ZERO:
        return number, at
    if op == Op.VARINT:
        return varint(data, at, end)
    if op == Op.WORD:
        for offset in range(min(argument, end - at)):
            number |= np.int64(data[np.uint64(at + offset)]) << 8 * offset
        return number, at + argument
    if op == Op.FIXED:
        number = argument
    else:
        number, at = zigzag(data, at, end) if argument else varint(data, at, end)
    return number, (at + number if 0 <= number <= end - at else BEYOND)


@compiled
def write(
    steps: Array, text: Array, data: Array, notes: Array, lasts: Array, spelled: Array, places: Array, nexts: Array
) -> tuple[Array, Array]:
    """The records' JSON, and the offsets between which each lies.

    `places` are the starts and the ends in `spelled` of all values, those of each spelling from its `nexts` on.
    """
    size = (places[1] - places[0]).sum()
    for note in notes:
        size += steps[note.step].end - steps[note.step].before + (6 * note.number if note.spelling == TEXT else 0)
    out, offsets = np.empty(size, np.uint8), np.zeros(len(lasts) + 1, np.int64)
    at, first = 0, 0
    for record, last in enumerate(lasts):
        for index in range(first, last):
            note = notes[np.uint64(index)]
            step = steps[np.uint64(note.step)]
            # Every value is followed by a comma, which a bracket or the record's end takes the place of.
            if step.before < step.after and text[step.before] | 32 == _CLOSE and out[at - 1] == _COMMA:
                at -= 1
            at = copy(text, step.before, step.after, out, at)
            if note.spelling == TEXT:
                at = _escape(data, note.end - note.number, note.end, out, at)
            elif note.spelling > TEXT:
                value = nexts[note.spelling]
                at, nexts[note.spelling] = copy(spelled, places[0, value], places[1, value], out, at), value + 1
            at = copy(text, step.after, step.end, out, at)
        at -= first < last
        offsets[record + 1], first = at, last
    return out[:at], offsets


@inlined
def _escape(source: Array, start: int, end: int, out: Array, at: int) -> int:
    for index in range(start, end):
        byte = source[np.uint64(index)]
        if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
            out[at], out[at + 1], out[at + 2], out[at + 3] = _BACKSLASH, ord("u"), _HEX[0], _HEX[0]
            out[at + 4], out[at + 5], at = _HEX[byte >> 4], _HEX[byte & 15], at + 6
        else:
            out[np.uint64(at)], at = byte, at + 1
    return at


@compiled
def gather(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The spans end to end, and the offsets between which each lies."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    offsets[1:] = np.cumsum(ends - starts)
    packed = np.empty(offsets[-1], np.uint8)
    for row in range(len(starts)):
        copy(data, starts[row], ends[row], packed, offsets[row])
    return packed, offsets
