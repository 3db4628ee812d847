"""An Avro schema as a program."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import fastavro

from monitor.arrays import Array
from monitor.events import DAY
from monitor.formats.binary import spellings
from monitor.formats.binary.machine import TEXT, Op
from monitor.formats.binary.program import Key, Program
from monitor.formats.binary.spellings import CLOCK, DATE, INSTANT, LOCAL, Spelling
from monitor.formats.parsing.spans import Spans

_PRIMITIVES: dict[str, tuple[Op, int, Spelling | int]] = {
    "boolean": (Op.WORD, 1, spellings.booleans),
    "int": (Op.VARINT, 0, spellings.signed),
    "long": (Op.VARINT, 0, spellings.signed),
    "float": (Op.WORD, 4, spellings.floats),
    "double": (Op.WORD, 8, spellings.doubles),
    "bytes": (Op.SIZED, 1, spellings.base64),
    "string": (Op.SIZED, 1, TEXT),
}
_UNITS = {"millis": 10**6, "micros": 10**3, "nanos": 1}


def _moments(unit: int, part: slice) -> Spelling:
    return lambda values: spellings.moments(values.signed, unit, part)


_LOGICAL = {
    ("int", "date"): _moments(DAY, DATE),
    ("int", "time-millis"): _moments(_UNITS["millis"], CLOCK),
    ("long", "time-micros"): _moments(_UNITS["micros"], CLOCK),
    **{("long", f"timestamp-{name}"): _moments(unit, INSTANT) for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): _moments(unit, LOCAL) for name, unit in _UNITS.items()},
}


@functools.cache
def _decimals(scale: int) -> Spelling:
    return lambda values: spellings.decimals(values.spans, scale)


def _escaped(texts: Spans) -> Spans:
    r"""Each byte that is no part of a character becomes an escape such as \xe9."""
    loose = (texts.data[a:b].decode(errors="surrogateescape") for a, b in zip(texts.starts, texts.ends, strict=True))
    escape = functools.partial(re.sub, r"[\udc80-\udcff]", lambda byte: rf"\\x{ord(byte[0]) & 255:x}")
    return Spans.of([escape(text).encode() for text in loose])


class Reader:
    """Each of the `references` comes after its own. `is_read` tells which names of fields are wanted."""

    def __init__(self, text: str, references: Iterable[str], is_read: Callable[[str], bool]) -> None:
        self._is_read, self._program, self._named = is_read, Program(), dict[str, Any]()
        for reference in references:
            fastavro.parse_schema(json.loads(reference), self._named)
        self._add(fastavro.parse_schema(json.loads(text), self._named), "")

    def __call__(self, bodies: Spans, counts: Array | None = None) -> Spans:
        """The JSON of each record, or no bytes if it is damaged. Without `counts`, each body is one record."""
        texts = self._program.read(bodies, counts)
        return spellings.mended(texts, texts.not_utf8(), lambda rows: _escaped(texts[rows]))

    def _add(self, schema: Any, key: Key) -> None:
        program = self._program
        match schema:
            case str():
                self._add(self._named.get(schema, {"type": schema}), key)
            case list():
                self._choose([functools.partial(self._add, branch, key) for branch in schema])
            case {"type": "null"}:
                program.say(key, "null,")
            case {"type": "enum", "symbols": symbols}:
                self._choose([functools.partial(program.say, key, f"{json.dumps(symbol)},") for symbol in symbols])
            case {"type": "record" | "error", "name": name, "fields": fields}:
                with program.within(key, "{}") as inner:
                    program.call((name, inner), lambda: self._add_fields(fields, inner is not None))
            case {"type": "array", "items": items}:
                program.add(Op.BLOCKS)
                with program.within(key, "[]") as inner, program.loop(Op.ITEM):
                    self._add(items, inner)
            case {"type": "map", "values": values}:
                program.add(Op.BLOCKS)
                with program.within(key, "{}") as inner, program.loop(Op.ITEM):
                    program.value(Op.SIZED, 1, inner, TEXT, after=":")
                    self._add(values, inner)
            case {"type": kind}:
                fixed = Op.FIXED, schema.get("size"), spellings.base64
                op, argument, spelling = fixed if kind == "fixed" else _PRIMITIVES[kind]
                if kind in ("bytes", "fixed") and schema.get("logicalType") == "decimal":
                    spelling = _decimals(schema.get("scale", 0))
                program.value(op, argument, key, _LOGICAL.get((kind, schema.get("logicalType")), spelling))

    def _add_fields(self, fields: list[dict[str, Any]], wanted: bool) -> None:
        for field in fields:
            name = field["name"]
            self._add(field["type"], f"{json.dumps(name)}:" if wanted and self._is_read(name) else None)

    def _choose(self, branches: list[Callable[[], None]]) -> None:
        program, exits = self._program, []
        program.add(Op.CHOOSE, len(branches))
        for entry, add_branch in [(program.add(Op.JUMP), branch) for branch in branches]:
            entry.target = program.here
            add_branch()
            exits.append(program.add(Op.JUMP))
        for jump in exits:
            jump.target = program.here
