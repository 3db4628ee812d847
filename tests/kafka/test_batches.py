"""Unpacking what a broker sends, against kafka-python's own reading of the same bytes."""

import itertools
import random
import struct
from types import SimpleNamespace

import pytest
from crc32c import crc32c
from kafka import errors
from kafka.consumer.fetcher import Fetcher, IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.structs import TopicPartition

from monitor.kafka.clients.kafka_python.reader import Fetched
from monitor.kafka.messages import SCHEMA_HEADER

TIME = 1_700_000_000_000
APPEND_TIME, CONTROL = 8, 32


def sealed(batch, offset, attributes=0):
    struct.pack_into(">q", batch, 0, offset)
    batch[22] |= attributes
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def batch_of(records, offset, codec=0, producer=-1, attributes=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, min(producer, 0), min(producer, 0), 2**24)
    for record in records:
        builder.append(*record)
    return sealed(builder.build(), offset, attributes)


def a_log(rng):
    """Bytes, and the aborted transactions in them. Offsets have gaps, as after compaction."""

    def text(longest):
        return rng.choice([None, b"", rng.randbytes(3) * rng.randrange(longest)])

    batches, aborted, began, offset = [], [], {}, rng.choice([0, 2**40])
    for _ in range(60):
        producer = rng.choice([-1, 7, 8])
        if producer in began and rng.random() < 0.4:
            commit, first = rng.random() < 0.5, began.pop(producer)
            aborted += [SimpleNamespace(producer_id=producer, first_offset=first)] * (not commit)
            marker = 0, TIME, struct.pack(">hh", 0, commit), bytes(6), []
            batches.append(batch_of([marker], offset, 0, producer, CONTROL))
            offset += 1
            continue
        deltas = sorted(rng.sample(range(300), rng.choice([1, 2, 100])))
        headers = [("other", text(9)), (SCHEMA_HEADER, text(3)), (SCHEMA_HEADER[:-1], b"x")]
        records = [(d, TIME + rng.randint(-999, 999), text(9), text(999), rng.sample(headers, d % 4)) for d in deltas]
        batches.append(batch_of(records, offset, rng.randrange(5), producer, rng.choice([0, APPEND_TIME])))
        if producer >= 0:
            began.setdefault(producer, offset)
        offset += deltas[-1] + 1
    return batches, aborted


def fetched(kind, data, offset=0, aborted=(), **options):
    options |= {"isolation_level": IsolationLevel.READ_COMMITTED, "aborted_transactions": aborted}
    part = kind(offset, TopicPartition("orders", 0), MemoryRecords(data), **options)
    return part.take(), part.next_fetch_offset


def ours(*arguments, schema_headers=False):
    runs, end = fetched(Fetched, *arguments, schema_headers=schema_headers)
    columns = [(run.offsets, run.keys.to_pylist(), run.values.to_pylist(), run.timestamps) for run in runs]
    return [row for run in columns for row in zip(*run, strict=True)], end


@pytest.mark.parametrize("seed", range(8))
def test_it_reads_what_the_library_reads(seed):
    rng, schema_headers = random.Random(seed), bool(seed % 2)
    batches, aborted = a_log(rng)
    data = b"".join(batches) + batches[0][: rng.choice([0, 5, 14, 40, len(batches[0]) - 1])]
    offset = sum(struct.unpack_from(">q15xi", data))  # The first batch's last.
    records, end = fetched(Fetcher.PartitionRecords, data, offset, aborted)

    def value(record):
        schema = dict(record.headers).get(SCHEMA_HEADER) if schema_headers else None
        return record.value if record.value is None else (schema or b"") + record.value

    assert aborted and len(records) > 100
    expected = [(record.offset, record.key, value(record), record.timestamp / 1000) for record in records]
    assert ours(data, offset, aborted, schema_headers=schema_headers) == (expected, end)


def test_messages_from_before_kafka_0_11_are_read_too():
    old = LegacyRecordBatchBuilder(1, 0, 2**20)
    for offset in range(3):
        old.append(offset, TIME, b"key", b"old")
    rows, end = ours(bytes(old.build()) + batch_of([(0, TIME, None, b"new", [])], 3), 1)
    assert ([row[:3] for row in rows], end) == ([(1, b"key", b"old"), (2, b"key", b"old"), (3, None, b"new")], 4)


def test_a_damaged_batch_is_an_error_that_names_it():
    sound = batch_of([(number, TIME, b"key", b"value", [("a", b"b")]) for number in range(5)], 20)
    with pytest.raises(errors.CorruptRecordError, match=r"orders\[0\], offset 20"):
        ours(sound[:-1] + b"?")
    # With a checksum that fits the damage, it either reads five records from the batch's bytes or refuses.
    outcomes = set()
    for at, byte in itertools.product(range(61, len(sound)), [0, 1, 126, 127, 254, 255]):
        damaged = bytearray(sound)
        damaged[at] = byte
        try:
            rows, _ = ours(sealed(damaged, 20), schema_headers=True)
            assert len(rows) <= 5 and all((value or b"") in damaged for _, _, value, _ in rows)
            outcomes.add("read")
        except errors.CorruptRecordError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_fetch_ends_at_a_damaged_batch_so_that_it_is_fetched_again():
    sound, second = (batch_of([(0, TIME, None, bytes(2**18), [])], offset) for offset in (0, 1))
    data = MemoryRecords(sound + second[:-1] + b"?")
    part = Fetched(0, TopicPartition("orders", 0), data, aborted_transactions=(), schema_headers=False)
    assert (len(part.take(8)), part.next_fetch_offset) == (1, 1)
    assert not part  # The library takes from a part for as long as it is true.
