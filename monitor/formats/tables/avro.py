"""Avro records, of messages and of container files, as objects that JSON can hold."""

import contextlib
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import fastavro
import msgspec
import numpy as np
from fastavro.read import LOGICAL_READERS

from monitor.errors import MonitorError
from monitor.formats.parsing.spans import Spans

_as_json = msgspec.json.Encoder(enc_hook=str).encode
_OURS = ":lenient"  # fastavro's table of logical types is the whole process's, so ours have names of their own.


def _lenient(convert: Callable[..., object]) -> Callable[..., object]:
    """A value that Python cannot hold, such as a date past 9999, stays as written. It matters only if it is mapped."""

    def converted(value: object, writer: object, reader: object) -> object:
        try:
            return convert(value, writer, reader)
        except ArithmeticError, ValueError:
            return value

    return converted


_LOGICAL = {"long-local-timestamp-nanos": lambda value, *_: str(np.datetime64(value, "ns"))} | LOGICAL_READERS
LOGICAL_READERS.update({name + _OURS: _lenient(convert) for name, convert in _LOGICAL.items()})


def _loaded(text: str) -> Any:
    def renamed(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"logicalType": f"{node['logicalType']}{_OURS}"} if "logicalType" in node else node

    return json.loads(text, object_hook=renamed)


def _record(body: bytes, schema: Any) -> Any:
    return fastavro.schemaless_reader(io.BytesIO(body), schema, handle_unicode_errors="backslashreplace")


def reader(text: str, references: Iterable[str]) -> Callable[[list[bytes]], list[Any]]:
    """For messages of one schema. Each of the schemas that it refers to comes after its own references."""
    named: dict[str, Any] = {}
    for reference in references:
        fastavro.parse_schema(_loaded(reference), named)
    schema = fastavro.parse_schema(_loaded(text), named)
    return lambda bodies: list(map(_record, bodies, itertools.repeat(schema)))


def read(name: str, path: Path, most: int) -> Iterator[tuple[int, Spans]]:
    """A container file's records as JSON, in blocks, each with the number of its first."""
    with contextlib.ExitStack() as stack:
        try:
            records, number = _records(fastavro.block_reader(stack.enter_context(path.open("rb")))), 1
            while block := list(map(_as_json, itertools.islice(records, most))):
                yield number, Spans.of(block)
                number += len(block)
        except Exception as error:  # Damaged bytes fail in whatever way the field being read does.
            raise MonitorError(f"{name}: cannot be read as Avro: {error or type(error).__name__}") from None


def _records(blocks: Any) -> Iterator[Any]:
    """A block is read in one call: with its count before it and a zero after, it is an Avro array."""
    schema = fastavro.parse_schema({"type": "array", "items": _loaded(blocks.metadata["avro.schema"])})
    for block in blocks:
        fastavro.schemaless_writer(count := io.BytesIO(), "long", block.num_records)
        yield from _record(count.getvalue() + block.bytes_.getvalue() + b"\0", schema)
