"""A stand-in for the Schema Registry, and messages that Confluent's own serializers write through it."""

import json
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from tests.formats.support import T

MAPPING = {"columns": {"time": "at", "agent": "party.id"}}
NAMES = ("time", "agent", "side", "quantity", "price")
EXPECTED = (T, str(2**62), -1, 2, 10.25)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        path, _, query = unquote(self.path).partition("?")
        registry.asked.append((path, self.headers["Authorization"]))
        status, body = registry.answers.get(path, (404, {"error_code": 40403, "message": "Schema not found"}))
        if body.get("schemaType") == "PROTOBUF" and not ("format=serialized" in query and registry.serializes):
            body = body | {"schema": 'syntax = "proto3";'}
        self._answer(status, body)

    def do_POST(self):
        subject = unquote(self.path.split("?")[0].split("/")[2])
        self._answer(200, self.server.add(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), subject))

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.asked, self.serializes, self._ids = {}, [], True, {}
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def add(self, schema, subject="fills-value"):
        number = self._ids.setdefault(json.dumps(schema), len(self._ids) + 1)
        guid = str(uuid.UUID(int=number))
        known = schema | {"id": number, "guid": guid, "subject": subject, "version": number}
        for path in (f"/schemas/ids/{number}", f"/schemas/guids/{guid}", f"/subjects/{subject}/versions/{number}"):
            self.answers[path] = 200, known
        return known

    def opening(self, schema):
        return b"\0" + self.add(schema)["id"].to_bytes(4)

    def settings(self, name="table", **more):
        return {"format": name, "fills": MAPPING, "registry": {"url": self.url}} | more

    def writer(self, language, schema, framing="id"):
        """It gives a record's value and headers."""
        client, options = (
            SchemaRegistryClient({"url": self.url}),
            {"subject.name.strategy": topic_subject_name_strategy},
        )
        if framing == "header":
            options["schema.id.serializer"] = header_schema_id_serializer
        elif framing == "guid":
            options["schema.id.serializer"] = lambda body, _, schema_id: schema_id.guid_to_bytes() + body
        if language == "avro":
            serialize = AvroSerializer(client, json.dumps(schema), conf=options)
        else:
            kind, schema = (JSONSerializer, json.dumps(schema)) if language == "json" else (ProtobufSerializer, schema)
            serialize = kind(schema, client, conf=options)

        def write(record):
            return serialize(record, SerializationContext("fills", MessageField.VALUE, headers := [])), headers

        return write

    def sample(self, language, framing="id"):
        """A fill that reads as EXPECTED."""
        schema, record = SAMPLES[language]
        return self.writer(language, schema, framing)(record)


@contextmanager
def serving(tls=None):
    with StandIn(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


AVRO_FIELDS = {
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "party": avro_record("Party", id="long"),
    "side": {"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]},
    "quantity": ["null", "double"],
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
}
AVRO = avro_record("Fill", **AVRO_FIELDS)
RECORD = {"at": datetime(2025, 3, 14, 9, 30, tzinfo=UTC), "party": {"id": 2**62}, "side": "SELL", "quantity": 2.0}
RECORD["price"] = Decimal("10.25")

_PARTY = """name: "party.proto" package: "firm" syntax: "proto3"
message_type { name: "Party" field { name: "id" number: 1 type: TYPE_UINT64 } }"""
_TRADES = """name: "trades.proto" package: "venue.v1" syntax: "proto3"
dependency: ["party.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
dependency: ["google/protobuf/struct.proto", "DECIMAL"]
enum_type { name: "Side" value { name: "BUY" number: 0 } value { name: "SELL" number: 1 } }
message_type {
  name: "Fill"
  field { name: "at" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "party" number: 2 type: TYPE_MESSAGE type_name: ".firm.Party" }
  field { name: "side" number: 3 type: TYPE_ENUM type_name: ".venue.v1.Side" }
  field { name: "quantity" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.DoubleValue" }
  field { name: "price" number: 5 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal" }
  field { name: "aggressor" number: 6 type: TYPE_BOOL }
  field { name: "order_id" number: 7 type: TYPE_INT64 oneof_index: 0 proto3_optional: true }
  field { name: "from" number: 8 type: TYPE_STRING }
  field { name: "parent" number: 9 type: TYPE_MESSAGE type_name: ".venue.v1.Fill" }
  field { name: "tags" number: 10 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".venue.v1.Fill.TagsEntry" }
  field { name: "extra" number: 11 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct" }
  oneof_decl { name: "_order_id" }
  nested_type {
    name: "TagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING }
  }
}
message_type {
  name: "Feed"
  field { name: "fills" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".venue.v1.Fill" }
  nested_type {
    name: "Book"
    field { name: "time" number: 1 type: TYPE_INT64 }
    field { name: "bid_prices" number: 2 label: LABEL_REPEATED type: TYPE_DOUBLE }
    field { name: "bid_sizes" number: 3 label: LABEL_REPEATED type: TYPE_DOUBLE }
    field { name: "ask_1_px" number: 4 type: TYPE_DOUBLE } field { name: "ask_1_qty" number: 5 type: TYPE_DOUBLE }
  }
}""".replace("DECIMAL", decimal_pb2.DESCRIPTOR.name)

_POOL = descriptor_pool.DescriptorPool()
for _module in (timestamp_pb2, wrappers_pb2, struct_pb2, decimal_pb2):
    _POOL.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
for _text in (_PARTY, _TRADES):
    _POOL.Add(text_format.Parse(_text, FileDescriptorProto()))
Fill, Feed, Book = (
    GetMessageClass(_POOL.FindMessageTypeByName(f"venue.v1.{n}")) for n in ("Fill", "Feed", "Feed.Book")
)


def proto_fill(**changes):
    fields = {"at": {"seconds": T // 10**9}, "party": {"id": 2**62}, "side": "SELL", "quantity": {"value": 2}}
    return Fill(**fields | {"price": {"value": (1025).to_bytes(2), "scale": 2}} | changes)


SAMPLES = {
    "avro": (AVRO, RECORD),
    "protobuf": (Fill, proto_fill()),
    "json": ({"title": "Fill", "type": "object"}, RECORD | {"at": "2025-03-14T09:30:00Z", "price": 10.25}),
}
