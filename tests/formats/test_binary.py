"""The compiled reader against fastavro and protobuf, on random records of every type, whole and damaged."""

import base64
import io
import json
import math
import random
import struct
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pool, json_format, struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from monitor.formats.binary import avro, protobuf
from monitor.formats.parsing.spans import Spans
from tests.formats.registry.support import avro_record, decimal_pb2

RECORDS = 300


def integer(rng, bits, signed=True):
    return rng.getrandbits(rng.randrange(bits + 1 - signed)) ^ -(signed and rng.random() < 0.5)


def real(rng, code):
    return rng.choice([struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0], 0.25, math.inf, math.nan, 0.0])


def text(rng):
    return "".join(rng.choices('ab"\\\n\0 ,}é株🙂', k=rng.randrange(5)))


def damaged(rng, body):
    at = rng.randrange(len(body) + 1)
    noise = rng.choice([rng.randbytes(rng.randrange(3)), b"\xfe\xff\xff\xff\x7f", b"\xff" * 11])
    return rng.choice([body[:at], body[:at] + noise + body[at + rng.randrange(3) :]])


def read(reader, bodies):
    texts = reader(Spans.of(bodies))
    return [json.loads(texts.text(row)) if texts.text(row) else None for row in range(len(bodies))]


def in_json(value):
    match value:
        case dict():
            return {key: in_json(inner) for key, inner in value.items()}
        case list():
            return list(map(in_json, value))
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return base64.b64encode(value).decode()
        case _:
            return value


def without(value, name):
    if isinstance(value, dict):
        return {key: without(inner, name) for key, inner in value.items() if key != name}
    return [without(inner, name) for inner in value] if isinstance(value, list) else value


def avro_type(rng, depth):
    name, kinds = f"T{rng.getrandbits(32)}", ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
    match rng.choice([*kinds, "enum", "fixed", *["record", "array", "map", "union"] * 2 * (depth < 3)]):
        case "enum":
            return {"type": "enum", "name": name, "symbols": ["A", "B", "C"]}
        case "fixed":
            return {"type": "fixed", "name": name, "size": rng.randrange(1, 4)}
        case "record":
            return avro_record(name, **{key: avro_type(rng, depth + 1) for key in "abc"[: rng.randrange(4)]})
        case "array":
            return {"type": "array", "items": avro_record(name, a="boolean", b=avro_type(rng, depth + 1))}
        case "map":
            return {"type": "map", "values": avro_type(rng, depth + 1)}
        case "union":
            return rng.sample([*kinds, "Root"], 4)
        case kind:
            return kind


def avro_bytes(rng, schema, root):
    """Written here, since fastavro never splits an array into blocks, nor gives their sizes."""

    def long(number):
        fastavro.schemaless_writer(out := io.BytesIO(), "long", number)
        return out.getvalue()

    def sized(data):
        return long(len(data)) + data

    def block(item):
        count = rng.randrange(1, 3)
        data = b"".join(item() for _ in range(count))
        return long(count) + data if rng.random() < 0.5 else long(-count) + sized(data)

    match schema:
        case "Root":
            return avro_bytes(rng, root, None)
        case list():
            index = rng.choice([n for n, branch in enumerate(schema) if root or branch != "Root"])
            return long(index) + avro_bytes(rng, schema[index], root)
        case {"fields": fields}:
            return b"".join(avro_bytes(rng, field["type"], root) for field in fields)
        case {"items": inner} | {"values": inner}:
            key = (lambda: sized(f"k{text(rng)}".encode())) if "values" in schema else bytes
            blocks = (block(lambda: key() + avro_bytes(rng, inner, root)) for _ in range(rng.randrange(3)))
            return b"".join(blocks) + long(0)
        case {"size": size}:
            return rng.randbytes(size)
        case {"symbols": symbols}:
            return long(rng.randrange(len(symbols)))
        case "float" | "double":
            return struct.pack(schema[0], real(rng, schema[0]))
        case "int" | "long":
            return long(integer(rng, 32 if schema == "int" else 64))
        case "bytes" | "string":
            return sized(text(rng).encode() + rng.randbytes(rng.random() < 0.2))
        case _:
            return b"" if schema == "null" else bytes([rng.randrange(2)])


def by_fastavro(schema, body):
    try:
        return in_json(fastavro.schemaless_reader(io.BytesIO(body), schema, handle_unicode_errors="backslashreplace"))
    except Exception:
        return None


def is_avro(schema, body):
    """fastavro also takes what the specification forbids: an index below zero, or a number that overflows."""

    def take(size):
        if len(data := stream.read(size)) != size:
            raise IndexError
        return data

    def number():
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := take(1)[0]) & 127) << shift
            if byte < 128:
                return value % 2**64 >> 1 ^ -(value & 1)
        raise IndexError

    def walk(kind):
        match schema if kind == "Root" else kind:
            case list() | {"symbols": _}:
                if (index := number()) < 0:
                    raise IndexError
                walk(kind[index] if isinstance(kind, list) else "null")
            case {"fields": fields}:
                for field in fields:
                    walk(field["type"])
            case {"items": inner} | {"values": inner}:
                while count := number():
                    walk("long" if count < 0 else "null")
                    for _ in range(abs(count)):
                        walk("string" if "values" in kind else "null")
                        walk(inner)
            case "int" | "long":
                number()
            case "bytes" | "string":
                take(number())
            case {"size": size}:
                take(size)
            case _:
                take({"null": 0, "boolean": 1, "float": 4, "double": 8}[kind])

    stream = io.BytesIO(body)
    try:
        walk(schema)
    except IndexError:
        return False
    return True


@pytest.mark.parametrize("seed", range(12))
def test_avro_reads_as_fastavro_does(seed):
    rng = random.Random(seed)
    schema = avro_record("Root", **{key: avro_type(rng, 0) for key in "abcdefgh"})
    whole = [avro_bytes(rng, schema, schema) for _ in range(RECORDS // 2)]
    bodies, parsed = [each for body in whole for each in (body, damaged(rng, body))], fastavro.parse_schema(schema)
    expected = [by_fastavro(parsed, body) for body in bodies]
    expected = [record and (record if is_avro(schema, b) else None) for record, b in zip(expected, bodies, strict=True)]
    assert None not in expected[::2]
    assert None in expected[1::2]
    assert read(avro.Reader(json.dumps(schema), (), lambda _: True), bodies) == expected
    assert read(avro.Reader(json.dumps(schema), (), lambda name: name != "b"), whole) == without(expected[::2], "b")


def logical(kind, name, values, **more):
    """What we and fastavro make of some values of a logical type."""
    schema, bodies = {"type": kind, "logicalType": name, **more}, []
    for value in values:
        fastavro.schemaless_writer(body := io.BytesIO(), kind, value)
        bodies.append(body.getvalue())
    theirs = [fastavro.schemaless_reader(io.BytesIO(body), schema) for body in bodies]
    return read(avro.Reader(json.dumps(schema), (), lambda _: True), bodies), theirs


@pytest.mark.parametrize(
    ("kind", "name", "least", "end"),
    [
        ("int", "date", -719_162, 2_932_897),
        ("int", "time-millis", 0, 86_400_000),
        ("long", "time-micros", 0, 86_400_000_000),
        ("long", "timestamp-millis", -719_162 * 86_400_000, 2_932_897 * 86_400_000),
        ("long", "local-timestamp-micros", -719_162 * 86_400_000_000, 2_932_897 * 86_400_000_000),
    ],
)
def test_avros_times_are_fastavros(kind, name, least, end):
    rng = random.Random(0)
    ours, theirs = logical(kind, name, [least, end - 1, 11_016, *(rng.randrange(least, end) for _ in range(3000))])
    assert list(map(type(theirs[0]).fromisoformat, ours)) == theirs


@pytest.mark.parametrize("scale", [0, 2, 18, 38, 127])
def test_avros_decimals_are_fastavros(scale):
    rng = random.Random(scale)
    values = [rng.randbytes(rng.randrange(20)) for _ in range(RECORDS)]
    ours, theirs = logical("bytes", "decimal", values, scale=scale, precision=200)
    assert ours == list(map(str, theirs))


def test_avro_that_would_never_end_is_damaged():
    nulls, chain = {"type": "array", "items": "null"}, avro_record("Link", next=["null", "Link"])
    for schema, endless, short in ((nulls, b"\xfe\xff\xff\xff\x7f\0", b"\2\0"), (chain, b"\2" * 10**5 + b"\0", b"\0")):
        first, second = read(avro.Reader(json.dumps(schema), (), lambda _: True), [endless, short])
        assert (first, second) == (None, by_fastavro(schema, short))


SCALARS = "DOUBLE FLOAT INT64 UINT64 INT32 FIXED64 FIXED32 BOOL STRING BYTES UINT32 SFIXED32 SFIXED64 SINT32 SINT64"
KNOWN = timestamp_pb2, wrappers_pb2, struct_pb2, decimal_pb2
NAMED = "Kind Root google.protobuf.Timestamp google.protobuf.Int32Value confluent.type.Decimal"


def protobuf_type(rng, syntax):
    """Some of every type: alone, repeated, in a oneof and in a map."""
    file = text_format.Parse(
        """name: "root.proto" message_type { name: "Root" oneof_decl { name: "choice" } }
        enum_type { name: "Kind" value { name: "A" number: 0 } value { name: "B" number: -3 } }""",
        FileDescriptorProto(syntax=syntax, dependency=[module.DESCRIPTOR.name for module in KNOWN]),
    )
    types = [{"type": f"TYPE_{name}"} for name in SCALARS.split()]
    types += [{"type_name": f".{name}"} for name in (*NAMED.split(), "google.protobuf.Struct")]
    root, numbers, plain = file.message_type[0], rng.sample(range(1, 3000), 30), rng.random() < 0.5

    def add(**kind):
        root.field.add(name=f"f{len(root.field)}", number=numbers.pop(), **{"label": "LABEL_OPTIONAL"} | kind)

    for kind in rng.sample(types, 3):
        add(**kind, oneof_index=0)
    for kind in rng.sample(types, 12):
        add(**kind)
    for kind in rng.sample(types, 5):
        add(**kind, label="LABEL_REPEATED")
    for key in [] if plain else ["STRING", "SINT32"]:
        entry = root.nested_type.add(name=f"F{len(root.field)}Entry", options={"map_entry": True})
        entry.field.add(name="key", number=1, type=f"TYPE_{key}", label="LABEL_OPTIONAL")
        entry.field.add(name="value", number=2, label="LABEL_OPTIONAL", **rng.choice(types[:-1]))
        add(type_name=f".Root.{entry.name}", label="LABEL_REPEATED")
    if syntax == "proto2" and not plain:
        root.nested_type.add(name="Group").field.add(name="g", number=1, type="TYPE_INT32", label="LABEL_OPTIONAL")
        add(type="TYPE_GROUP", type_name=".Root.Group")
    pool = descriptor_pool.DescriptorPool()
    for module in KNOWN:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("Root"))


def protobuf_value(rng, field, depth):
    if (message := field.message_type) and message.name == "Struct":
        return {"k": [text(rng), None, True, 0.5, {}], text(rng): {"n": []}}
    if message:
        return protobuf_fields(rng, message, depth + 1)
    if field.name in ("seconds", "nanos", "scale"):
        return rng.randrange({"seconds": 4 * 10**9, "nanos": 10**9, "scale": 4}[field.name])
    return {
        Field.CPPTYPE_BOOL: rng.random() < 0.5,
        Field.CPPTYPE_ENUM: rng.choice([0, -3]),
        Field.CPPTYPE_DOUBLE: real(rng, "d"),
        Field.CPPTYPE_FLOAT: real(rng, "f"),
        Field.CPPTYPE_INT32: integer(rng, 32),
        Field.CPPTYPE_INT64: integer(rng, 64),
        Field.CPPTYPE_UINT32: integer(rng, 32, False),
        Field.CPPTYPE_UINT64: integer(rng, 64, False),
        Field.CPPTYPE_STRING: rng.randbytes(rng.randrange(4)) if field.type == Field.TYPE_BYTES else text(rng),
    }[field.cpp_type]


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def protobuf_fields(rng, message, depth=0):
    fields = {}
    for field in (field for field in message.fields if depth < 2 and rng.random() < 0.4):
        some = range(rng.randrange(3))
        if is_map(field):
            key, value = field.message_type.fields
            fields[field.name] = {protobuf_value(rng, key, depth): protobuf_value(rng, value, depth) for _ in some}
        else:
            many = field.is_repeated and [protobuf_value(rng, field, depth) for _ in some]
            fields[field.name] = many if field.is_repeated else protobuf_value(rng, field, depth)
    return fields


def plainly(field, value):
    """A parsed value, as docs/kafka.md says that it is read."""
    if field.enum_type:
        return getattr(field.enum_type.values_by_number.get(value), "name", value)
    if field.type == Field.TYPE_STRING and isinstance(value, bytes):
        raise DecodeError("not UTF-8")
    return message_plainly(value) if field.message_type else in_json(value)


def message_plainly(message):
    match message.DESCRIPTOR.name:
        case "Timestamp":
            return f"{np.datetime64(max(min(message.seconds, 9 * 10**9), -9 * 10**9) * 10**9 + message.nanos, 'ns')}Z"
        case "Decimal":
            return str(Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}"))
        case "Struct":
            return json_format.MessageToDict(message)
        case "Int32Value":
            return message.value
    found = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if is_map(field):
            name, inner = field.message_type.fields
            found[field.name] = {str(plainly(name, key)): plainly(inner, each) for key, each in value.items()}
        elif field.is_repeated:
            found[field.name] = [plainly(field, item) for item in value]
        else:
            found[field.name] = (
                None if field.has_presence and not message.HasField(field.name) else plainly(field, value)
            )
    return found


def by_protobuf(kind, body):
    try:
        return message_plainly(kind.FromString(body))
    except DecodeError, UnicodeDecodeError:
        return None


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
@pytest.mark.parametrize("seed", range(6))
def test_protobuf_reads_as_protobuf_does(seed, syntax):
    rng, bodies = random.Random(f"{seed} {syntax}"), []
    kind = protobuf_type(rng, syntax)
    for _ in range(RECORDS // 3):
        one, other = (kind(**protobuf_fields(rng, kind.DESCRIPTOR)).SerializeToString() for _ in range(2))
        bodies += [one, one + other, damaged(rng, one)]  # Two in a row are one, with fields twice and out of order.
    expected = [by_protobuf(kind, body) for body in bodies]
    assert None not in expected[::3] + expected[1::3]
    assert None in expected[2::3]
    assert read(protobuf.Reader(kind.DESCRIPTOR, lambda _: True), bodies) == expected
    unread = f"f{rng.randrange(20)}"
    some = protobuf.Reader(kind.DESCRIPTOR, lambda name: name != unread)
    assert read(some, bodies[::3]) == without(expected[::3], unread)
