"""A partition's messages as columns. A client's own objects are many and scattered, so they are dropped at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from monitor.arrays import Array

# A batch is gathered from small polls, so that each poll's records are freed while still in the processor's cache.
MAX_POLL_RECORDS = 2000
MAX_BATCH_BYTES = 48 << 20  # The poll that passes this size ends the batch.
SCHEMA_HEADER = "__value_schema_id"
_TIMESTAMP_SAMPLES = 8  # Reading a time stamp runs Python, so only this many are read from each poll.


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Fields(NamedTuple):
    """How to read a client's own record. The first three are C functions, so `map` runs no Python a message."""

    key: Callable[[Any], bytes | None]
    value: Callable[[Any], bytes | None]
    offset: Callable[[Any], Any]
    milliseconds: Callable[[Any], int]
    headers: Callable[[Any], Any] | None = None  # Only where they may name a schema, as reading them takes time.


@dataclass(frozen=True)
class Messages:
    """Consecutive messages of one partition."""

    tp: TopicPartition
    keys: pa.ChunkedArray
    values: pa.ChunkedArray
    offsets: Array
    timestamps: Array
    """Kafka's, in seconds since the epoch. Of many, only some are read, and each stands for the few after it."""

    @classmethod
    def of(cls, tp: TopicPartition, records: Sequence[Any], fields: Fields) -> Self:
        """From one record or more."""
        values = list(map(fields.value, records))
        if fields.headers and any(headers := list(map(fields.headers, records))):
            values = list(map(_after_schema_id, values, headers, strict=True))
        first, count = fields.offset(records[0]), len(records)
        if fields.offset(records[-1]) == first + count - 1:
            offsets = np.arange(first, first + count)
        else:
            offsets = np.fromiter(map(fields.offset, records), np.int64, count)
        step = 1 + count // _TIMESTAMP_SAMPLES
        timestamps = np.array(list(map(fields.milliseconds, records[::step]))) / 1000
        return cls(
            tp, _column(list(map(fields.key, records))), _column(values), offsets, timestamps.repeat(step)[:count]
        )

    @classmethod
    def joined(cls, runs: Sequence[Self]) -> Self:
        return cls(
            runs[0].tp,
            pa.chunked_array([chunk for run in runs for chunk in run.keys.chunks], pa.large_binary()),
            pa.chunked_array([chunk for run in runs for chunk in run.values.chunks], pa.large_binary()),
            np.concatenate([run.offsets for run in runs]),
            np.concatenate([run.timestamps for run in runs]),
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.tp, self.keys[part], self.values[part], self.offsets[part], self.timestamps[part])

    def offset(self, index: int) -> int:
        return int(self.offsets[index])

    def count_before(self, offset: int) -> int:
        return int(self.offsets.searchsorted(offset))

    def where(self, index: int) -> str:
        return f"{self.tp}, offset {self.offset(index)}"


def _column(values: list[bytes | None]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(values, pa.large_binary())])


def _after_schema_id(value: bytes | None, headers: list[tuple[str, bytes | None]] | None) -> bytes | None:
    """The header holds just the bytes that would otherwise open the value."""
    schema_id = dict(headers).get(SCHEMA_HEADER) if headers else None
    return schema_id + value if schema_id and value is not None else value


def by_partition(polls: Iterable[Iterable[Messages]]) -> list[Messages]:
    """One item a partition, from as many polls as make a batch of bounded size."""
    found: defaultdict[TopicPartition, list[Messages]] = defaultdict(list)
    size = 0
    for runs in polls:
        for run in runs:
            found[run.tp].append(run)
            size += run.values.nbytes
        if size >= MAX_BATCH_BYTES:
            break
    return list(map(Messages.joined, found.values()))
