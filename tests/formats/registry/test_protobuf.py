import base64

import pytest
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.formats.registry.support import EXPECTED, MAPPING, NAMES, Book, Feed, Fill, proto_fill
from tests.formats.support import T, columns, decode, reasons


@pytest.fixture
def read(registry):
    def read(messages, more=None, kind="fills", **mapping):
        write = registry.writer("protobuf", type(messages[0]))
        mapping["columns"] = (MAPPING["columns"] if kind == "fills" else {}) | (more or {})
        return decode([write(each)[0] for each in messages], kind, **registry.settings("protobuf", **{kind: mapping}))

    return read


def test_a_default_is_a_value_and_an_unset_optional_field_is_none(read):
    fills = [
        proto_fill(side="BUY"),
        proto_fill(aggressor=True, order_id=0),
        proto_fill(quantity=None),
        proto_fill(side=7),
    ]
    batch = read(fills)
    assert columns(batch, "side", "aggressor", "order_id") == [(1, False, None), (-1, True, "0")]
    assert reasons(batch) == ["missing_field", "bad_side"]


def test_times_and_numbers_are_exact(read):
    exact = proto_fill(
        at={"seconds": T // 10**9, "nanos": 1}, party={"id": 2**64 - 1}, price={"value": b"\xff", "scale": 3}
    )
    wrapping = proto_fill(at={"seconds": (T + 2**64) // 10**9})
    batch = read([exact, wrapping])
    assert (columns(batch, "time", "agent", "price"), reasons(batch)) == (
        [(T + 1, str(2**64 - 1), -0.001)],
        ["bad_time"],
    )


def test_paths_reach_maps_structs_keywords_and_a_type_inside_itself(read):
    fill = proto_fill(tags={"venue": "X"}, extra={"desk": "d"}, parent={"parent": {"order_id": 5}}, **{"from": "f"})
    more = {"instrument": "tags.venue", "agent": ["From", "extra.desk"], "order_id": "parent.parent.orderId"}
    batch = read([proto_fill(**{"from": "g"}), fill], more)
    assert columns(batch, "agent", "order_id") == [("g/", None), ("f/d", "5")]
    assert batch.events["instrument"][1] == "X"


def test_a_files_later_and_nested_types(read):
    feeds = [Feed(fills=[proto_fill()] * count) for count in (2, 0, 1)]
    assert columns(read(feeds, rows="fills"), "message", *NAMES) == [(index, *EXPECTED) for index in (0, 0, 2)]
    book = Book(time=T, bid_prices=[10, 9], bid_sizes=[1, 2], ask_1_px=11, ask_1_qty=3)
    batch = read([book], {"ask_prices": "ask_{level}_px", "ask_sizes": "ask_{level}_qty"}, "books")
    assert columns(batch, "bid_prices", "bid_sizes", "ask_prices", "ask_sizes") == [([10, 9], [1, 2], [11], [3])]


def test_a_field_that_is_not_mapped_rejects_nothing(registry):
    value, _ = registry.writer("protobuf", Fill)(proto_fill(tags={"key?": "x"}, **{"from": "text?"}))
    value = value.replace(b"text?", b"text\xff").replace(b"key?", b"key\xff")
    assert columns(decode([value], **registry.settings()), *NAMES) == [EXPECTED]
    mapped = decode([value], **registry.settings(fills={"columns": MAPPING["columns"] | {"instrument": "from"}}))
    assert mapped.rejected["why"].to_list() == ["does not fit schema 2"]


def test_indexes_that_name_no_type(registry):
    good, _ = registry.sample("protobuf")
    batch = decode([*(good[:5] + indexes for indexes in (b"", b"\2\4", b"\2\1", b"\1")), good], **registry.settings())
    assert batch.rejected["why"].to_list() == ["names no message type of schema 2"] * 4
    assert columns(batch, *NAMES) == [EXPECTED]


def test_a_descriptor_that_was_parsed_but_not_linked(registry):
    """A registry need not resolve the names of types, nor say whether each is a message or an enum."""
    text = """package: "v" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
    message_type {
      name: "Fill"
      field { name: "time" number: 1 type_name: "google.protobuf.Timestamp" }
      field { name: "agent" number: 2 type_name: "Party" } field { name: "side" number: 3 type_name: "Side" }
      field { name: "price" number: 7 type: TYPE_INT64 } field { name: "kind" number: 6 type_name: "Side" }
      nested_type { name: "Party" field { name: "id" number: 1 type: TYPE_UINT64 } }
      enum_type { name: "Side" value { name: "BUY" number: 0 } value { name: "SELL" number: 1 } }
    }"""
    file = base64.b64encode(text_format.Parse(text, FileDescriptorProto()).SerializeToString()).decode()
    opening = registry.opening({"schemaType": "PROTOBUF", "schema": file})
    value = opening + b"\0" + proto_fill(order_id=9, aggressor=True).SerializeToString()
    batch = decode(
        [value], **registry.settings(fills={"columns": {"agent": "agent.id", "quantity": "price", "price": "price"}})
    )
    assert columns(batch, *NAMES) == [(*EXPECTED[:3], 9, 9)]
