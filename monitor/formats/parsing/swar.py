"""Steps that the scanners share. Most treat eight bytes as one 64-bit word (SWAR), to test them all at once."""

from typing import Any

import numpy as np

from monitor.arrays import Array, inlined

_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_ZERO = ord("0")
_ONES = np.uint64(0x0101010101010101)
BEYOND = 2**62  # A position past any record's end.


@inlined
def whole_word(data: Array, at: int) -> Any:
    """Eight bytes that must all be there. This compiles to one load."""
    value = np.uint64(0)
    for offset in range(8):
        value |= np.uint64(data[np.uint64(at) + np.uint64(offset)]) << np.uint64(8 * offset)
    return value


@inlined
def mask(size: int) -> Any:
    return _MASKS[np.uint64(min(size, 8))]


@inlined
def word(data: Array, at: int, size: int) -> Any:
    """Up to eight bytes, with zeros after them and after the end of the data."""
    if at + 8 <= len(data):
        return whole_word(data, at) & mask(size)
    value = np.uint64(0)
    for offset in range(len(data) - at):
        value |= np.uint64(data[at + offset]) << np.uint64(8 * offset)
    return value & mask(size)


@inlined
def same(data: Array, one: int, other: int, size: int) -> bool:
    differences = np.uint64(0)
    for offset in range(0, size, 8):
        differences |= word(data, one + offset, size - offset) ^ word(data, other + offset, size - offset)
    return bool(differences == 0)


@inlined
def put(data: Array, at: int, value: Any) -> None:
    for offset in range(8):
        data[np.uint64(at) + np.uint64(offset)] = value >> np.uint64(8 * offset)


@inlined
def below(value: Any, limit: int) -> Any:
    """Marks the first byte that is under `limit` (at most 128) with its high bit, and perhaps some later ones."""
    return (value - np.uint64(limit) * _ONES) & ~value & (_ONES << np.uint64(7))


@inlined
def equal(value: Any, byte: int) -> Any:
    return below(value ^ (np.uint64(byte) * _ONES), 1)


@inlined
def number(data: Array, at: int, end: int, most: int, then: int) -> tuple[int, int]:
    """Up to `most` digits (-1 if there is none), and the position after them and after the byte `then`."""
    value, first = 0, at
    while at < min(end, first + most) and 0 <= data[np.uint64(at)] - _ZERO <= 9:
        value, at = 10 * value + data[np.uint64(at)] - _ZERO, at + 1
    if at == first:
        return -1, at
    return value, at + (at < end and data[np.uint64(at)] == then)


@inlined
def varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """A number of seven bits a byte, and the position after it, which is BEYOND if the number is cut off."""
    value: Any = 0
    for offset in range(min(10, end - at)):
        byte = np.int64(data[np.uint64(at + offset)])
        value |= (byte & 127) << 7 * offset
        if byte < 128:
            return value, at + offset + 1
    return 0, BEYOND


@inlined
def zigzag(data: Array, at: int, end: int) -> tuple[int, int]:
    """A `varint` whose lowest bit is its sign."""
    value, at = varint(data, at, end)
    return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), at


@inlined
def copy(source: Array, start: int, end: int, out: Array, at: int) -> int:
    """Returns the position in `out` after the bytes."""
    for offset in range(end - start):
        out[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + end - start
