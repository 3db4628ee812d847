"""A Protobuf type as a program.

The wire allows fields in any order, twice, or in pieces. So protobuf itself parses a whole batch, which finds any
damage, and writes it out again: each field once, in the order of their numbers. The program reads only that.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from monitor.arrays import Array
from monitor.events import SECOND
from monitor.formats.binary import spellings
from monitor.formats.binary.machine import TEXT, UNWRITTEN, Op, gather
from monitor.formats.binary.program import Key, Program
from monitor.formats.binary.spellings import Spelling, Values
from monitor.formats.parsing.spans import Spans

type Descriptor = Any  # Each of protobuf's implementations has classes of its own.

_VARINT, _EIGHT, _SIZED, _GROUP, _GROUP_END, _FOUR = range(6)  # The wire's types.
_READS = {_VARINT: (Op.VARINT, 0), _EIGHT: (Op.WORD, 8), _SIZED: (Op.SIZED, 0), _FOUR: (Op.WORD, 4)}
_BATCH_TAG = 1 << 3 | _SIZED
_LAST_SECOND = 9_000_000_000  # In 2255. Nanoseconds would wrap around soon after, perhaps into a plausible year.


def _integers(dtype: type[np.integer]) -> Spelling:
    return lambda values: spellings.plain(values.numbers.astype(dtype))


_INT32, _INT64, _UINT64 = _integers(np.int32), _integers(np.int64), _integers(np.uint64)
_TYPES: dict[int, tuple[int, Spelling | int]] = {
    **dict.fromkeys([Field.TYPE_INT32, Field.TYPE_INT64, Field.TYPE_ENUM], (_VARINT, _INT64)),
    **dict.fromkeys([Field.TYPE_UINT32, Field.TYPE_UINT64], (_VARINT, _UINT64)),
    **dict.fromkeys([Field.TYPE_SINT32, Field.TYPE_SINT64], (_VARINT, spellings.signed)),
    Field.TYPE_BOOL: (_VARINT, spellings.booleans),
    Field.TYPE_FIXED32: (_FOUR, _UINT64),
    Field.TYPE_SFIXED32: (_FOUR, _INT32),
    Field.TYPE_FLOAT: (_FOUR, spellings.floats),
    Field.TYPE_FIXED64: (_EIGHT, _UINT64),
    Field.TYPE_SFIXED64: (_EIGHT, _INT64),
    Field.TYPE_DOUBLE: (_EIGHT, spellings.doubles),
    Field.TYPE_STRING: (_SIZED, TEXT),
    Field.TYPE_BYTES: (_SIZED, spellings.base64),
    Field.TYPE_MESSAGE: (_SIZED, UNWRITTEN),
    Field.TYPE_GROUP: (_GROUP, UNWRITTEN),
}


def _times(nanos: Values) -> Spans:
    counts = nanos.previous.numbers.clip(-_LAST_SECOND, _LAST_SECOND) * SECOND + nanos.numbers
    return spellings.moments(counts, 1, spellings.INSTANT)


def _decimals(scales: Values) -> Spans:
    spans, scale = scales.previous.spans, scales.numbers
    groups = [np.flatnonzero(scale == each) for each in np.unique(scale)]
    texts = spellings.joined([spellings.decimals(spans[rows], int(scale[rows[0]])) for rows in groups])
    return texts[np.argsort(np.concatenate(groups), kind="stable")]


# Types that stand for one value: that of two of their fields together, or that of whichever field is set.
_PAIRS = {
    "google.protobuf.Timestamp": ("seconds", "nanos", _times),
    "confluent.type.Decimal": ("value", "scale", _decimals),
}
_WRAPPERS = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto", "google/type/decimal.proto")


class Reader:
    """`is_read` tells which names of fields are wanted."""

    def __init__(self, descriptor: Descriptor, is_read: Callable[[str], bool]) -> None:
        self._is_read, self._program, self._batch = is_read, Program(), _batch_of(descriptor)
        self._names = functools.cache(_names)
        # What protobuf does not know comes after the fields, and is passed over. But an unknown value of a closed enum
        # or a strange entry of a map would pass for a field, and a group has no size. Dropping it all takes time.
        self._drops_unknown = False
        with self._program.past(Op.TAG, _BATCH_TAG):
            self._value(self._batch.DESCRIPTOR.fields[0], "")

    def __call__(self, bodies: Spans) -> Spans:
        """The JSON of each message, or no bytes if it is damaged."""
        whole = np.ones(len(bodies), bool)
        data = self._rewritten(*_as_batch(bodies), whole)
        texts = self._program.read(Spans.of([data]), np.array([whole.sum()]))
        texts = texts.only(~texts.not_utf8())  # Only in proto3 does protobuf see to that.
        starts, ends = np.zeros((2, len(bodies)), np.int64)
        starts[whole], ends[whole] = texts.starts, texts.ends
        return Spans(texts.data, starts, ends)

    def _rewritten(self, data: Array, offsets: Array, whole: Array) -> bytes:
        """A damaged message is found by halving, left out, and marked in `whole`."""
        try:
            batch = self._batch.FromString(data[offsets[0] : offsets[-1]].tobytes())
            if self._drops_unknown:
                batch.DiscardUnknownFields()
            return bytes(batch.SerializePartialToString())
        except DecodeError:
            if not (half := len(whole) // 2):
                whole[0] = False
                return b""
        first = self._rewritten(data, offsets[: half + 1], whole[:half])
        return first + self._rewritten(data, offsets[half:], whole[half:])

    def _message(self, message: Descriptor, key: Key) -> None:
        program, fields = self._program, sorted(message.fields, key=lambda field: field.number)
        if key is not None and message.full_name in _PAIRS:
            first, second, spelling = _PAIRS[message.full_name]
            for field in fields:
                written = {first: ("", UNWRITTEN, ""), second: (key, spelling, ",")}.get(field.name, (None, 0, ""))
                present = functools.partial(program.value, *_READS[_TYPES[field.type][0]], *written)
                self._either(field, present, functools.partial(program.value, Op.ZERO, 0, *written))
        elif key is not None and message.file.name in _WRAPPERS:
            program.say(key, "")
            program.call(message.full_name, lambda: self._first_of(fields))
        else:
            with program.within(key, "{}") as inner:
                program.call((message.full_name, inner), lambda: self._fields(fields, inner is not None))

    def _first_of(self, fields: list[Descriptor]) -> None:
        if len(fields) == 1:
            self._field(fields[0], "")
        else:
            self._either(fields[0], lambda: self._value(fields[0], ""), lambda: self._first_of(fields[1:]))

    def _fields(self, fields: list[Descriptor], wanted: bool) -> None:
        for field in fields:
            self._field(field, f'"{field.name}":' if wanted and self._is_read(field.name) else None)

    def _field(self, field: Descriptor, key: Key) -> None:
        program, is_map = self._program, bool(field.message_type and field.message_type.GetOptions().map_entry)
        is_closed = bool(field.enum_type and field.enum_type.is_closed)
        self._drops_unknown |= is_map or is_closed or field.type == Field.TYPE_GROUP
        if not field.is_repeated:
            self._either(field, lambda: self._value(field, key), lambda: self._absent(field, key))
        elif is_map:
            with program.within(key, "{}") as inner, program.loop(Op.TAG, _tag(field)):
                self._entry(field.message_type, inner)
        elif field.is_packed:
            with program.within(key, "[]") as inner, program.past(Op.TAG, _tag(field, _SIZED)):
                program.add(Op.ENTER)
                with program.loop(Op.PACKED):
                    self._value(field, inner)
                program.add(Op.LEAVE)
        else:
            with program.within(key, "[]") as inner, program.loop(Op.TAG, _tag(field)):
                self._value(field, inner)

    def _entry(self, entry: Descriptor, key: Key) -> None:
        """Protobuf writes both fields, even at their defaults."""
        name, value = entry.fields_by_name["key"], entry.fields_by_name["value"]
        program, (wire, spelling) = self._program, _TYPES[name.type]
        quote = '"' * (spelling != TEXT)
        program.add(Op.ENTER)
        with program.past(Op.TAG, _tag(name)):
            program.value(*_READS[wire], key if key is None else quote, spelling, after=f"{quote}:")
        self._field(value, key)
        program.add(Op.LEAVE)

    def _either(self, field: Descriptor, present: Callable[[], None], absent: Callable[[], None]) -> None:
        with self._program.past(Op.TAG, _tag(field)):
            present()
            jump = self._program.add(Op.JUMP)
        absent()
        jump.target = self._program.here

    def _absent(self, field: Descriptor, key: Key) -> None:
        if field.has_presence:
            self._program.say(key, "null,")
        else:
            self._program.value(Op.ZERO, 0, key, self._spelling(field))

    def _value(self, field: Descriptor, key: Key) -> None:
        program, wire = self._program, _TYPES[field.type][0]
        if not field.message_type:
            program.value(*_READS[wire], key, self._spelling(field))
        elif wire == _GROUP:
            self._message(field.message_type, key)
            program.add(Op.TAG, _tag(field, _GROUP_END), target=program.here + 1)
        else:
            program.add(Op.ENTER)
            self._message(field.message_type, key)
            program.add(Op.LEAVE)

    def _spelling(self, field: Descriptor) -> Spelling | int:
        return self._names(field.enum_type) if field.enum_type else _TYPES[field.type][1]


def _tag(field: Descriptor, wire: int | None = None) -> int:
    return int(field.number) << 3 | (wire or _TYPES[field.type][0])


def _names(enum: Descriptor) -> Spelling:
    """A number that has no name stays a number."""
    names = {value.number: json.dumps(value.name) for value in reversed(enum.values)}
    if enum.full_name == "google.protobuf.NullValue":
        names = {0: "null"}
    numbers = np.array(sorted(names))
    texts = Spans.of([names[number].encode() for number in numbers])

    def spelling(values: Values) -> Spans:
        given = values.numbers
        places = np.searchsorted(numbers, given).clip(max=len(numbers) - 1)
        return spellings.mended(texts[places], numbers[places] != given, lambda rows: spellings.plain(given[rows]))

    return spelling


def _batch_of(message: Descriptor) -> Any:
    """The class of a type whose one field is any number of these messages."""
    name = f"_batch.{message.full_name}"
    file = FileDescriptorProto(name=name, package=name, dependency=[message.file.name])
    items = {"name": "items", "number": 1, "label": "LABEL_REPEATED", "type_name": f".{message.full_name}"}
    file.message_type.add(name="_Batch").field.add(type="TYPE_MESSAGE", **items)
    message.file.pool.Add(file)
    return GetMessageClass(message.file.pool.FindMessageTypeByName(f"{name}._Batch"))


def _as_batch(bodies: Spans) -> tuple[Array, Array]:
    """The bodies, each after its tag and its size, and the offsets between which each lies."""
    sizes = bodies.ends - bodies.starts
    # A varint may have more bytes than it needs. Four hold the size of any message that is allowed.
    heads = np.stack([0 * sizes + _BATCH_TAG, sizes | 128, sizes >> 7 | 128, sizes >> 14 | 128, sizes >> 21], 1)
    first, last = bodies.starts.min(), bodies.ends.max()
    data = np.concatenate([heads.astype(np.uint8).ravel(), bodies.array[first:last]])
    data.flags.writeable = False
    places, moved = np.arange(0, heads.size, heads.shape[1]), heads.size - first
    starts = np.stack([places, bodies.starts + moved], 1).ravel()
    joined, offsets = gather(data, starts, np.stack([places + heads.shape[1], bodies.ends + moved], 1).ravel())
    return joined, offsets[::2]
