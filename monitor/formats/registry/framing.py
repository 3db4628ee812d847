"""A message opens with its schema's id or GUID. Those that open alike are decoded together."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import SerializationError

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.formats.binary import avro
from monitor.formats.binary.machine import gather
from monitor.formats.mapping.values import folded
from monitor.formats.parsing.json_values import LEVEL
from monitor.formats.parsing.spans import Spans
from monitor.formats.registry.descriptors import Types
from monitor.formats.registry.schemas import Definition, Schemas, name_of
from monitor.formats.rows import Rows, Where
from monitor.settings.input import RegistrySettings

type Read = Callable[[Spans], Spans]  # From bodies to JSON, which is empty for a damaged one.
type Reading = Read | str | None  # Or why nothing can be read; or None for what is JSON already.

_HEADER_BYTES = {0: 5, 1: 17}  # By the first byte: an id follows it, or a GUID.
_CHUNK = 8000  # Messages decoded at once, so that they stay in the processor's cache.


class Registry:
    def __init__(self, settings: RegistrySettings, paths: Iterable[object]) -> None:
        """`paths` are those that the mapping reads."""
        self._schemas = Schemas(settings)
        steps = {folded(step) for path in paths for step in re.split(r"[.\[\]]", str(path))}
        self._steps = re.compile("|".join(re.escape(step).replace(re.escape(LEVEL), r"\d+") for step in steps))
        self._readings: dict[bytes, Reading | Types] = {}

    def open(self, records: Spans, where: Where, must_be_framed: bool) -> tuple[Rows, Spans]:
        """A row for each message, and the messages as JSON."""
        # A schema that was unknown is asked for again: a registry's replica may have been behind.
        self._readings = {key: each for key, each in self._readings.items() if not isinstance(each, str)}
        rows, framed = Rows.of(records, where), np.zeros(len(records), bool)
        for first, size in _HEADER_BYTES.items():
            framed |= records.start_with(bytes([first])) & (records.ends - records.starts >= size)
        rows.reject(~framed & must_be_framed, "malformed", "not in Schema Registry framing")
        parts, (starts, ends), size = [], np.zeros((2, len(records)), np.int64), 0
        for alike, texts in self._texts(records, framed, rows):
            starts[alike], ends[alike] = texts.starts + size, texts.ends + size
            parts.append(texts.data)
            size += len(texts.data)
        texts = Spans(b"".join(parts), starts, ends).only(~rows.out)
        rows.reject(texts.not_utf8(), "encoding", "not UTF-8")
        return rows, texts.only(~rows.out).trimmed()

    def _texts(self, records: Spans, framed: Array, rows: Rows) -> Iterator[tuple[Array, Spans]]:
        """Some messages' indexes, and their JSON."""
        faults: dict[str, Array] = defaultdict(lambda: np.zeros(len(records), bool))
        yield (plain := np.flatnonzero(~framed & ~rows.out)), _packed(records[plain])
        for alike, header, reading in self._groups(records, np.flatnonzero(framed & ~rows.out)):
            if isinstance(reading, str):
                faults[reading][alike] = True
                continue
            texts = (reading or _packed)(Spans(records.data, records.starts[alike] + len(header), records.ends[alike]))
            if reading and len(damaged := alike[texts.starts == texts.ends]):
                faults[f"does not fit {name_of(_schema_id(header))}"][damaged] = True
            yield alike, texts
        for fault, messages in faults.items():
            rows.reject(messages, "malformed", fault)

    def _is_read(self, field: str) -> bool:
        return bool(self._steps.fullmatch(folded(field)))

    def _groups(self, records: Spans, framed: Array) -> Iterator[tuple[Array, bytes, Reading]]:
        for first in range(0, len(framed), _CHUNK):
            left = framed[first : first + _CHUNK]
            while len(left):
                header, reading = self._opening(records.data[records.starts[left[0]] : records.ends[left[0]]])
                is_alike = records[left].start_with(header) if header else left == left[0]
                yield left[is_alike], header, reading
                left = left[~is_alike]

    def _opening(self, message: bytes) -> tuple[bytes, Reading]:
        """The bytes before the body, or none if they are damaged."""
        header = message[: _HEADER_BYTES[message[0]]]
        if header not in self._readings:
            self._readings[header] = self._reading(_schema_id(header))
        if not isinstance(reading := self._readings[header], Types):
            return header, reading
        try:
            (schema_id := SchemaId("PROTOBUF")).from_bytes(stream := io.BytesIO(message))
            return message[: stream.tell()], reading.reader(schema_id.message_indexes or [0])
        except EOFError, IndexError, SerializationError:
            return b"", f"names no message type of {name_of(schema_id)}"

    def _reading(self, schema_id: SchemaId) -> Reading | Types:
        name, schema = name_of(schema_id), self._schemas.find(schema_id)
        try:
            match schema:
                case None:
                    return f"{name}, or one that it refers to, is unknown to the registry"
                case Definition("JSON"):
                    return None  # It is not validated, or a field that is not mapped could reject a row.
                case Definition("PROTOBUF"):
                    return Types(schema, self._is_read)
                case _:
                    return avro.Reader(schema.text, schema.references.values(), self._is_read)
        except Exception as error:  # The messages may be good, so none is set aside.
            raise MonitorError(f"the registry's {name} cannot be used: {error}") from None


def _schema_id(header: bytes) -> SchemaId:
    (schema_id := SchemaId("AVRO")).from_bytes(io.BytesIO(header))
    return schema_id


def _packed(texts: Spans) -> Spans:
    """Without the binary between the texts, which would put every search of the buffer on its slow path."""
    data, offsets = gather(texts.array, texts.starts, texts.ends)
    return Spans(data.tobytes(), offsets[:-1], offsets[1:])
