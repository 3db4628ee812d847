"""Kafka's record batches to columns, with no Python object for a message. The layout is that of message format 2."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from crc32c import crc32c
from kafka import codec, errors
from kafka.record import MemoryRecordsBuilder

from monitor.arrays import Array, compiled, inlined, read_only
from monitor.formats.parsing.swar import copy, zigzag
from monitor.kafka.messages import SCHEMA_HEADER, Messages, TopicPartition

FORMAT = 2
_HEADER = np.dtype(
    [
        ("offset", ">i8"),
        ("length", ">i4"),  # of the rest of the batch
        ("leader_epoch", ">i4"),
        ("format", "i1"),
        ("crc", ">u4"),  # of the rest of the batch
        ("attributes", ">i2"),
        ("last_delta", ">i4"),  # Compaction leaves it as it was.
        ("time", ">i8"),
        ("latest_time", ">i8"),
        ("producer", ">i8"),
        ("sequence", "V6"),
        ("records", ">i4"),
    ]
)
_AFTER_LENGTH, _FORMAT_AT, _AFTER_CRC = 12, 16, 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32  # bits of the attributes
_DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
_RUN_BYTES = 1 << 18  # as fetched: so much is unpacked at once, which stays in the processor's cache
_SCHEMA_HEADER = np.frombuffer(SCHEMA_HEADER.encode(), np.uint8)


class Batches:
    """The whole batches in what a broker sent of one partition. Unless `is_current`, some have an older format."""

    def __init__(self, tp: TopicPartition, data: bytes) -> None:
        self._tp, self._data, array = tp, memoryview(data), read_only(np.frombuffer(data, np.uint8))
        self._bounds = _bounds(array)
        starts = self._bounds[:-1]
        self.is_current = bool((array[starts + _FORMAT_AT] == FORMAT).all())
        places = starts[:, None] + np.arange(_HEADER.itemsize)
        self._headers = array.take(places, mode="clip").view(_HEADER)[:, 0]

    def runs(self, aborted: Iterable[tuple[int, int]], schema_headers: bool) -> Iterator[tuple[Messages, int, int]]:
        """Committed messages, each run with the offset after it and its leader's epoch.

        `aborted` has the producer and the first offset of each aborted transaction.
        """
        headers, wanted = self._headers, self._committed(aborted)
        firsts = np.flatnonzero(np.diff(self._bounds[:-1] // _RUN_BYTES, prepend=-1))
        for run in np.split(np.arange(len(headers)), firsts)[1:]:
            last = headers[run[-1]]
            end = int(last["offset"]) + int(last["last_delta"]) + 1
            self._verify(run)
            yield self._messages(run[wanted[run]], schema_headers), end, int(last["leader_epoch"])

    def _committed(self, aborted: Iterable[tuple[int, int]]) -> Array:
        headers = self._headers
        marker, transactional = ((headers["attributes"] & bit) > 0 for bit in (_CONTROL, _TRANSACTIONAL))
        wanted: Array = ~marker & (headers["records"] > 0)
        for producer, first in aborted:  # A transaction lasts until its producer's next marker.
            own = np.flatnonzero(transactional & (headers["producer"] == producer) & (headers["offset"] >= first))
            wanted[own[marker[own].cumsum() == 0]] = False
        return wanted

    def _after(self, skipped: int, batches: Array) -> Iterator[memoryview]:
        starts, ends = self._bounds[batches] + skipped, self._bounds[batches + 1]
        return map(self._data.__getitem__, map(slice, starts.tolist(), ends.tolist(), strict=True))

    def _verify(self, batches: Array) -> None:
        wrong = np.fromiter(map(crc32c, self._after(_AFTER_CRC, batches)), np.uint32) != self._headers["crc"][batches]
        if wrong.any():
            raise self._corrupt(batches[wrong.argmax()])

    def _corrupt(self, batch: int) -> Exception:
        where = f"{self._tp}, offset {self._headers['offset'][batch]}"
        error: Exception = errors.CorruptRecordError(f"the batch at {where} is damaged")
        return error

    def _messages(self, batches: Array, schema_headers: bool) -> Messages:
        headers, bodies = self._headers[batches], np.empty(len(batches), object)
        codecs = headers["attributes"] & _CODEC
        for number in set(codecs.tolist()):
            own: Any = self._after(_HEADER.itemsize, batches[codecs == number])
            bodies[codecs == number] = np.fromiter(map(_DECOMPRESS[number], map(bytes, own)) if number else own, object)
        data, counts = np.frombuffer(b"".join(bodies), np.uint8), headers["records"].astype(np.int64)
        deltas, present = np.empty((2, counts.sum()), np.int64), np.empty((2, counts.sum()), bool)
        keys, values, bounds = np.empty_like(data), np.empty_like(data), np.zeros((2, counts.sum() + 1), np.int64)
        read = _records(data, schema_headers, deltas, present, keys, values, bounds)
        if read < counts.sum():
            raise self._corrupt(batches[counts.cumsum().searchsorted(read, "right")])
        by_broker = (headers["attributes"] & _APPEND_TIME) > 0
        times = np.where(by_broker, headers["latest_time"], headers["time"]).repeat(counts)
        times += deltas[0] * ~by_broker.repeat(counts)
        columns = map(_column, present, (keys[: bounds[0, -1]].copy(), values), bounds, strict=True)
        offsets = headers["offset"].repeat(counts) + deltas[1]
        return Messages(self._tp, next(columns), next(columns), offsets, times / 1000)


def rehearse() -> None:
    """Reach the compiled loops without a broker."""
    builder = MemoryRecordsBuilder(FORMAT, compression_type=0, batch_size=1024)
    builder.append(0, None, b"")
    builder.close()
    list(Batches(TopicPartition("rehearsal", 0), builder.buffer()).runs((), schema_headers=False))


def _column(present: Array, text: Array, bounds: Array) -> pa.ChunkedArray:
    buffers = map(pa.py_buffer, (np.packbits(present, bitorder="little"), bounds, text[: bounds[-1]]))
    return pa.chunked_array([pa.Array.from_buffers(pa.large_binary(), len(present), list(buffers))])


@compiled
def _bounds(data: Array) -> Array:
    """Where each batch begins, and where the last ends. A broker may cut off one more."""
    bounds, count = np.zeros(len(data) // _FORMAT_AT + 1, np.int64), 0
    while bounds[count] + _FORMAT_AT < len(data):
        length = 0
        for at in range(bounds[count] + _AFTER_LENGTH - 4, bounds[count] + _AFTER_LENGTH):
            length = length << 8 | data[at]
        end = bounds[count] + _AFTER_LENGTH + length
        if not bounds[count] + _FORMAT_AT < end <= len(data):
            break
        count += 1
        bounds[count] = end
    return bounds[: count + 1]


@compiled
def _records(
    data: Array, schema_headers: bool, deltas: Array, present: Array, keys: Array, values: Array, bounds: Array
) -> int:
    """Fill in the deltas of time and offset, and the keys and values. Returns how many records were sound."""
    at = 0
    for row in range(deltas.shape[1]):
        length, at = zigzag(data, at, len(data))
        end = at + length
        deltas[0, row], at = zigzag(data, at + 1, len(data))  # after a byte of unused attributes
        deltas[1, row], at = zigzag(data, at, len(data))
        key, key_end, present[0, row] = _text(data, at)
        value, value_end, present[1, row] = _text(data, key_end)
        if not value_end < end <= len(data):
            return row
        bounds[0, row + 1], used = copy(data, key, key_end, keys, bounds[0, row]), bounds[1, row]
        if schema_headers and present[1, row]:  # The header holds just the bytes that would otherwise open the value.
            first, last = _schema_id(data, value_end, end)
            used = copy(data, first, last, values, used)
        bounds[1, row + 1], at = copy(data, value, value_end, values, used), end
    return int(deltas.shape[1])


@inlined
def _schema_id(data: Array, at: int, end: int) -> tuple[int, int]:
    found, at = (0, 0), zigzag(data, at, len(data))[1]
    while at < end:
        name, name_end, _ = _text(data, at)
        value, at, _ = _text(data, name_end)
        same = at <= end and name_end - name == len(_SCHEMA_HEADER)
        for k in range(len(_SCHEMA_HEADER)):
            same = same and data[name + k] == _SCHEMA_HEADER[k]
        found = (value, at) if same else found
    return found


@inlined
def _text(data: Array, at: int) -> tuple[int, int, bool]:
    """The start and end of some bytes that follow their length, and whether they are there at all."""
    length, at = zigzag(data, at, len(data))
    return at, at + min(max(length, 0), len(data)), length >= 0
