"""Avro: messages in Schema Registry framing, and container files. Records become JSON and take the same mapping."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import fastavro
import msgspec
import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer

from monitor.errors import MonitorError, OutageError
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows, Where
from monitor.settings.input import RegistrySettings

_as_json = msgspec.json.Encoder(enc_hook=str).encode
_HEADER = 5  # A zero, and the schema's id.
_REFUSED = (401, 403)
_NOT_FOUND = (40401, 40402, 40403)  # The registry's codes for an unknown subject, version and schema.


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        if not settings.url:
            raise MonitorError("--format avro needs the Schema Registry's address: set input.registry.url")
        options = {"url": settings.url, "timeout": 5, "max.retries": 1, "ssl.ca.location": settings.ca_file}
        if settings.user_info:
            options["basic.auth.user.info"] = settings.user_info.get_secret_value()
        try:
            self._client = SchemaRegistryClient({name: value for name, value in options.items() if value})
        except ValueError:  # Its text repeats the address, which may hold a password.
            raise MonitorError("input.registry: url must be http(s)://host:port, and user_info user:password") from None
        self._deserialize = AvroDeserializer(self._client)
        self._faults: dict[bytes, str | None] = {}

    def open(self, records: Spans, where: Where) -> tuple[Rows, Spans]:
        """A row for each message, and the messages as JSON."""
        rows = Rows.of(records, where)
        framed = records.start_with(b"\0") & (records.ends - records.starts >= _HEADER)
        rows.reject(~framed, "malformed", "not in Schema Registry framing")
        decoded, faults = [b""] * len(records), np.full(len(records), None, object)
        for row in np.flatnonzero(~rows.out).tolist():
            value = records.data[records.starts[row] : records.ends[row]]
            faults[row] = self._fault(value[:_HEADER])
            if not faults[row]:
                try:
                    decoded[row] = _as_json(self._deserialize(value))
                except Exception:  # Damaged bytes fail in whatever way the field being read does.
                    faults[row] = "does not fit its Avro schema"
        for fault in set(faults) - {None}:
            rows.reject(faults == fault, "malformed", fault)
        return rows, Spans.of(decoded).only(~rows.out)

    def _fault(self, header: bytes) -> str | None:
        """Why no message with this header can be read. A registry that fails stops the stream: no message is lost."""
        if header not in self._faults:
            number = int.from_bytes(header)
            try:
                schema = self._client.get_schema(number)
                self._fetch_references(schema)
            except Exception as error:  # The HTTP library's errors have no base class that is ours to import.
                if not (isinstance(error, SchemaRegistryError) and error.error_code in _NOT_FOUND):
                    cause = getattr(error, "http_status_code", type(error).__name__)
                    failure = MonitorError if cause in _REFUSED else OutageError
                    raise failure(f"the Schema Registry failed ({cause}): check input.registry") from None
                self._faults[header] = f"schema {number}, or one that it refers to, is unknown to the registry"
            else:
                language = schema.schema_type or "AVRO"
                if language == "PROTOBUF":
                    raise MonitorError(f"schema {number} is Protobuf, which is not supported: publish Avro or JSON")
                self._faults[header] = None if language == "AVRO" else f"schema {number} is {language}, not Avro"
        return self._faults[header]

    def _fetch_references(self, schema: Schema) -> None:
        """Into the client's cache. Decoding then makes no request, so its failure is always the message's own."""
        for reference in schema.references or ():
            if reference.subject and reference.version:
                self._fetch_references(self._client.get_version(reference.subject, reference.version, True).schema)


def read(name: str, path: Path, most: int) -> Iterator[tuple[int, Spans]]:
    """A container file's records as JSON, in blocks, each with the number of its first."""
    with contextlib.ExitStack() as stack:
        try:
            records, number = fastavro.reader(stack.enter_context(path.open("rb"))), 1
            while block := list(map(_as_json, itertools.islice(records, most))):
                yield number, Spans.of(block)
                number += len(block)
        except Exception as error:  # As above.
            raise MonitorError(f"{name}: cannot be read as Avro: {error or type(error).__name__}") from None
