"""The message types of a Protobuf schema that is known only at run time."""

import base64
from collections.abc import Callable, Iterable, Sequence

from confluent_kafka.schema_registry.common import protobuf as _well_known  # noqa: F401  It loads those files.
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

from monitor.formats.binary.protobuf import Reader
from monitor.formats.registry.schemas import Definition

_WELL_KNOWN = ("google/protobuf/", "google/type/", "confluent/")


class Types:
    """`is_read` tells which names of fields the mapping uses."""

    def __init__(self, definition: Definition, is_read: Callable[[str], bool]) -> None:
        self._is_read, self._pool = is_read, descriptor_pool.DescriptorPool()
        self._texts = definition.references | {"": definition.text}
        self._file = self._load("")
        self._readers: dict[str, Reader] = {}

    def reader(self, indexes: Sequence[int]) -> Reader:
        """`indexes` lead to one of the file's types, through those that it is nested in. IndexError if to none."""
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            if index < 0:
                raise IndexError(index)
            names.append(types[index].name)
            types = types[index].nested_type
        if (name := ".".join(filter(None, names))) not in self._readers:
            self._readers[name] = Reader(self._pool.FindMessageTypeByName(name), self._is_read)
        return self._readers[name]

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
