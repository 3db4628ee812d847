import io
import json
from datetime import datetime
from itertools import accumulate
from uuid import UUID

import fastavro
import pytest

from monitor.errors import MonitorError
from monitor.formats.tables import avro
from tests.formats.registry.support import AVRO, AVRO_FIELDS, EXPECTED, MAPPING, NAMES, RECORD, avro_record, serving
from tests.formats.support import T, columns, decode, read, reasons, written


@pytest.fixture(params=["file", "messages"])
def read_back(request, tmp_path):
    """`damage` changes the bytes that were written."""

    def from_file(schema, records, damage=bytes, **mapping):
        fastavro.writer(file := io.BytesIO(), schema, records)
        return read(written(tmp_path / "fills", damage(file.getvalue())), fills=MAPPING | mapping)

    def from_messages(schema, records, damage=bytes, **mapping):
        with serving() as registry:
            opening, values = registry.opening({"schema": json.dumps(schema)}), []
            for record in records:
                fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
                values.append(opening + damage(body.getvalue()))
            return decode(values, **registry.settings("avro", fills=MAPPING | mapping))

    return from_file if request.param == "file" else from_messages


def test_records_take_the_mapping(read_back):
    batch = read_back(AVRO, [RECORD, RECORD | {"quantity": None}, RECORD | {"at": 2**63 - 1}, RECORD])
    assert (columns(batch, *NAMES), reasons(batch)) == ([EXPECTED] * 2, ["missing_field", "bad_time"])


def test_a_field_that_is_not_mapped_rejects_nothing(read_back):
    odd = {
        "expires": ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1),
        "settles": (["null", {"type": "int", "logicalType": "date"}], -(2**31)),
        "closes": ({"type": "int", "logicalType": "time-millis"}, 86_400_000),
        "request": ({"type": "string", "logicalType": "uuid"}, str(UUID(int=0))),
        "note": ({"type": "map", "values": "string"}, {"caf?": "caf?"}),
        "ratio": ("float", float("nan")),
        "parent": (["null", "Fill"], None),
    }
    schema = avro_record("Fill", **AVRO_FIELDS, **{name: kind for name, (kind, _) in odd.items()})
    record = RECORD | {name: value for name, (_, value) in odd.items()}
    batch = read_back(schema, [record], lambda data: data.replace(b"caf?", b"caf\xe9").replace(b"-0000-", b"-none-"))
    assert columns(batch, *NAMES) == [EXPECTED]


@pytest.mark.parametrize(("unit", "at"), [("micros", datetime(2025, 3, 14, 9, 30)), ("nanos", T)])
def test_a_local_time_is_in_the_mappings_zone(read_back, unit, at):
    schema = avro_record("Fill", **AVRO_FIELDS | {"at": {"type": "long", "logicalType": f"local-timestamp-{unit}"}})
    assert columns(read_back(schema, [RECORD | {"at": at}], time_zone="Asia/Dubai"), "time") == [
        (T - 4 * 3600 * 10**9,)
    ]


def test_compressed_and_damaged_files(tmp_path):
    fastavro.writer(file := io.BytesIO(), AVRO, [RECORD] * 20, codec="deflate", sync_interval=100)
    assert columns(read(written(tmp_path / "a", file.getvalue()), fills=MAPPING), *NAMES) == [EXPECTED] * 20
    with pytest.raises(MonitorError, match="cannot be read as Avro"):
        read(written(tmp_path / "b", file.getvalue()[:-25]), fills=MAPPING)


def test_a_file_is_read_in_batches_that_number_its_records(tmp_path):
    fastavro.writer(file := io.BytesIO(), AVRO, [RECORD] * 50, sync_interval=200)
    path = written(tmp_path / "a", file.getvalue())
    for most in (3, 20):  # Fewer records than a block has, and more.
        firsts, sizes = zip(*((first, len(texts)) for first, texts in avro.read("a", path, most)), strict=True)
        assert max(sizes) <= most
        assert [*firsts, 51] == list(accumulate(sizes, initial=1))
    price = b"\4" + (1025).to_bytes(2)
    before, _, after = file.getvalue().rpartition(price)
    with pytest.raises(MonitorError, match="record 50 does not fit"):
        read(written(tmp_path / "b", before + b"\6" + price[1:] + after), fills=MAPPING)


@pytest.mark.parametrize("claimed", [0, 4, 6])
def test_a_block_whose_count_is_damaged_loses_no_record_in_silence(tmp_path, claimed):
    fastavro.writer(file := io.BytesIO(), AVRO, [RECORD] * 5, sync_marker=(marker := b"0123456789abcdef"))
    damaged = file.getvalue().replace(marker + bytes([2 * 5]), marker + bytes([2 * claimed]))
    with pytest.raises(MonitorError, match=r"cannot be read as Avro: .*block"):
        read(written(tmp_path / "a", damaged), fills=MAPPING)
