"""Protobuf messages as objects that JSON can hold, by a schema that is known only at run time.

A field is taken from all of a batch's messages at once, which is several times faster than protobuf's own JSON.
"""

import base64
import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, islice, repeat
from operator import attrgetter, methodcaller
from typing import Any

import msgspec
import numpy as np
import polars as pl
from confluent_kafka.schema_registry.common import protobuf as _well_known  # noqa: F401  It loads those files.
from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from monitor.formats.registry.schemas import Definition

type Descriptor = Any  # Each of protobuf's implementations has classes of its own.
type Column = list[Any]

_WELL_KNOWN = ("google/protobuf/", "google/type/", "confluent/")
_LAST_SECOND = 9_000_000_000  # In 2255. Nanoseconds would wrap around soon after, perhaps into a plausible year.


class Reader:
    """For one schema's messages. `is_read` tells which names of fields the mapping uses."""

    def __init__(self, definition: Definition, is_read: Callable[[str], bool]) -> None:
        self._is_read, self._pool = is_read, descriptor_pool.DescriptorPool()
        self._texts = definition.references | {"": definition.text}
        self._file = self._load("")
        self._layout = functools.cache(self._layout_of)

    def of_type(self, indexes: Sequence[int]) -> Callable[[list[bytes]], Column]:
        """`indexes` lead to one of the file's types, through those that it is nested in. IndexError if to none."""
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            if index < 0:
                raise IndexError(index)
            names.append(types[index].name)
            types = types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        parse = GetMessageClass(descriptor).FromString
        return lambda bodies: self._objects(descriptor, list(map(parse, bodies)))

    def _load(self, name: str) -> FileDescriptorProto:
        if name in self._texts:
            if ";" in self._texts[name]:
                raise ValueError("it came as .proto text, but the registry must answer ?format=serialized")
            file = FileDescriptorProto.FromString(base64.b64decode(self._texts[name]))
            file.name = name or "(the schema)"
            self._blur(() if name.startswith(_WELL_KNOWN) else file.message_type)
        else:
            file = FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
        for dependency in file.dependency:
            try:
                self._pool.FindFileByName(dependency)
            except KeyError:
                self._load(dependency)
        self._pool.Add(file)
        return file

    def _blur(self, types: Iterable[DescriptorProto]) -> None:
        """Fields that are not read become plain bytes, which cost little and cannot be invalid."""
        for message in types:
            self._blur(message.nested_type)
            for field in () if message.options.map_entry else message.field:
                if not self._is_read(field.name):
                    field.type = FieldDescriptorProto.TYPE_BYTES
                    for part in ("type_name", "default_value", "options"):
                        field.ClearField(part)

    def _layout_of(self, descriptor: Descriptor) -> tuple[list[Descriptor], type[msgspec.Struct]]:
        fields = [field for field in descriptor.fields if self._is_read(field.name)]
        names = {f"field{field.number}": field.name for field in fields}  # Theirs may be Python's keywords.
        return fields, msgspec.defstruct(descriptor.name, list(names), rename=names, gc=False)

    def _objects(self, descriptor: Descriptor, messages: Column) -> Column:
        if not messages:  # Which also ends the descent into a type that holds itself.
            return []
        if convert := _SPECIAL.get(descriptor.full_name) or _SPECIAL.get(descriptor.file.name):
            return convert(messages)
        fields, row = self._layout(descriptor)
        columns = [self._column(field, messages) for field in fields]
        return list(map(row, *columns, strict=True)) if columns else [{}] * len(messages)

    def _column(self, field: Descriptor, messages: Column) -> Column:
        if field.has_presence and not all(present := list(map(methodcaller("HasField", field.name), messages))):
            given = iter(self._values(field, _taken(field.name, compress(messages, present))))
            return [next(given) if is_set else None for is_set in present]
        cells = _taken(field.name, messages)
        if not field.is_repeated:
            return self._values(field, cells)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entries = [cell[key] for cell in cells for key in cell]
            values = iter(self._values(field.message_type.fields_by_name["value"], entries))
            return [{str(key): next(values) for key in cell} for cell in cells]
        items = iter(self._values(field, list(chain.from_iterable(cells))))
        return list(map(list, map(islice, repeat(items), map(len, cells))))

    def _values(self, field: Descriptor, cells: Column) -> Column:
        if field.message_type:
            return self._objects(field.message_type, cells)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return list(map(names.get, cells, cells, strict=True))
        return cells


def _taken(name: str, messages: Iterable[Any]) -> Column:
    return list(map(attrgetter(name), messages))


def _times(stamps: Column) -> Column:
    seconds = np.array(_taken("seconds", stamps)).clip(-_LAST_SECOND, _LAST_SECOND)
    times = pl.Series(seconds * 10**9 + np.array(_taken("nanos", stamps))).cast(pl.Datetime("ns"))
    return (times.cast(pl.String) + "Z").to_list()


def _decimals(numbers: Column) -> Column:
    return [f"{int.from_bytes(number.value, signed=True)}e{-number.scale}" for number in numbers]


# By the name of a type, or of a file for all its types.
_SPECIAL: dict[str, Callable[[Column], Column]] = {
    "google.protobuf.Timestamp": _times,
    "google.type.Decimal": functools.partial(_taken, "value"),
    "confluent.type.Decimal": _decimals,
    "google/protobuf/wrappers.proto": functools.partial(_taken, "value"),
    "google/protobuf/struct.proto": lambda messages: list(map(json_format.MessageToDict, messages)),
}
