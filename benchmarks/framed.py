"""A market's fills as Avro and Protobuf messages in Schema Registry framing, and what decoding alone costs."""

import base64
import io
import json
import time

import fastavro
import polars as pl
from confluent_kafka import Producer
from google.protobuf import descriptor_pool, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from benchmarks import inputs
from benchmarks.measure import table
from monitor.events import SECOND
from monitor.formats import Decoder, encode, read_files
from monitor.settings.config import Config
from tests.formats.registry.support import avro_record, serving

BATCH = 25_000
TYPES = {pl.String: ("string", "STRING"), pl.Float64: ("double", "DOUBLE"), pl.Boolean: ("boolean", "BOOL")}


def _plain_columns(market):
    schema = pl.read_parquet_schema(inputs.fills(market))
    return {name: TYPES[type(dtype)] for name, dtype in schema.items() if name not in ("time", "side")}


def _avro_schema(market):
    side = {"type": "enum", "name": "Side", "symbols": ["buy", "sell"]}
    others = {name: ["null", kind] for name, (kind, _) in _plain_columns(market).items()}
    return avro_record("Fill", time={"type": "long", "logicalType": "timestamp-micros"}, side=side, **others)


def _protobuf_file(market):
    file = FileDescriptorProto(name="fill.proto", syntax="proto3", dependency=[timestamp_pb2.DESCRIPTOR.name])
    file.enum_type.add(name="Side", value=[{"name": "buy", "number": 0}, {"name": "sell", "number": 1}])
    fields = file.message_type.add(name="Fill").field
    fields.add(name="time", number=1, type="TYPE_MESSAGE", type_name=".google.protobuf.Timestamp")
    fields.add(name="side", number=2, type="TYPE_ENUM", type_name=".Side")
    for name, (_, kind) in _plain_columns(market).items():
        fields.add(name=name, number=len(fields) + 1, type=f"TYPE_{kind}")
    return file


def _avro_bodies(market, fills):
    schema = fastavro.parse_schema(_avro_schema(market))
    for fill in fills.with_columns(pl.col("time").dt.epoch("us")).iter_rows(named=True):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, fill)
        yield body.getvalue()


def _protobuf_bodies(market, fills):
    (pool := descriptor_pool.DescriptorPool()).AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(_protobuf_file(market))
    message, nanos = GetMessageClass(pool.FindMessageTypeByName("Fill")), pl.col("time").dt.epoch("ns")
    for fill in fills.with_columns(time=pl.struct(seconds=nanos // SECOND, nanos=nanos % SECOND)).iter_rows(named=True):
        yield message(**fill).SerializeToString()


def messages(market, language, count):
    """The first fills' keys and bodies. Writing them takes long, so they are kept."""
    if not (path := inputs.market(market) / f"{language}-{count}.parquet").exists():
        fills = pl.read_parquet(inputs.fills(market), n_rows=count)
        bodies = {"Avro": _avro_bodies, "Protobuf": _protobuf_bodies}[language](market, fills)
        fills.select("agent", body=pl.Series(list(bodies))).write_parquet(path)
    return pl.read_parquet(path)


def opening(registry, market, language):
    """Registers the schema, and gives the bytes before each body."""
    if language == "Avro":
        return registry.opening({"schema": json.dumps(_avro_schema(market))})
    text = base64.b64encode(_protobuf_file(market).SerializeToString()).decode()
    return registry.opening({"schemaType": "PROTOBUF", "schema": text}) + b"\0"


def publish(servers, topic, market, language, opening):
    settings = {"compression.type": "lz4", "partitioner": "murmur2"}  # As `monitor publish` has them.
    producer = Producer({"bootstrap.servers": servers, **settings})
    for some in messages(market, language, inputs.count(market, "fills")).iter_slices(BATCH):
        for key, body in some.iter_rows():
            producer.produce(topic, opening + body, key)
        producer.flush()


def decode(market, language, count):
    """CPU-seconds a message, at the best of five times."""
    with serving() as registry:
        if language == "JSON":
            fills = next(iter(read_files([inputs.fills(market)], "fills", Config()))).events[:count]
            values, config = encode(fills, "fills").cast(pl.Binary), Config()
        else:
            values = pl.Series([opening(registry, market, language)]) + messages(market, language, count)["body"]
            config = Config(input={"registry": {"url": registry.url}})
        decoder, arrow, seconds = Decoder("fills", config), values.to_frame().to_arrow().column(0), []
        for _ in range(5):
            began = time.process_time()
            assert len(decoder.decode(arrow, str).events) == len(values)
            seconds.append(time.process_time() - began)
    return min(seconds) / len(values)


def main():
    rows = (
        (language, *(f"{1e6 * decode(market, language, BATCH):.2f}" for market in inputs.REAL_MARKETS))
        for language in ("JSON", "Avro", "Protobuf")
    )
    table("Decoding alone: CPU-microseconds a message", ["", *inputs.REAL_MARKETS], rows)
