"""The steps that read one schema's records, and what each writes of the JSON."""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array
from monitor.formats.binary import machine
from monitor.formats.binary.machine import NOTE, STEP, TEXT, UNNOTED, UNWRITTEN, Op
from monitor.formats.binary.spellings import Spelling, Values, joined
from monitor.formats.parsing.spans import Spans

type Key = str | None
"""What is written before a value: `"name":` in an object, and nothing in an array. None if the value is not wanted."""


@dataclass
class Step:
    op: Op
    argument: int = 0
    target: int = 0
    spelling: int = UNNOTED
    before: str = ""
    after: str = ""


class Program:
    """Add its steps, then call `read`."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._spellings: dict[Spelling, int] = {}
        self._routines: dict[Hashable, int] = {}

    @property
    def here(self) -> int:
        return len(self._steps)

    def add(self, op: Op, argument: int = 0, target: int = 0) -> Step:
        self._steps.append(step := Step(op, argument, target))
        return step

    def value(self, op: Op, argument: int, key: Key, spelling: Spelling | int, after: str = ",") -> None:
        step = self.add(op, argument)
        if key is not None:
            if callable(spelling):
                spelling = self._spellings.setdefault(spelling, TEXT + 1 + len(self._spellings))
            quote = '"' * (spelling == TEXT)
            step.spelling, step.before, step.after = spelling, key + quote, quote + after

    def say(self, key: Key, text: str) -> None:
        if key is not None:
            self.value(Op.ZERO, 0, key + text, UNWRITTEN, "")

    @contextmanager
    def within(self, key: Key, brackets: str) -> Iterator[Key]:
        """Gives the key of an item."""
        self.say(key, brackets[0])
        yield (inner := None if key is None else "")
        self.say(inner, brackets[1] + ",")

    @contextmanager
    def past(self, op: Op, argument: int = 0) -> Iterator[None]:
        """A step whose jump leads past the steps added meanwhile."""
        step = self.add(op, argument)
        yield
        step.target = self.here

    @contextmanager
    def loop(self, op: Op, argument: int = 0) -> Iterator[None]:
        """The steps added meanwhile are repeated until this one jumps."""
        start = self.here
        with self.past(op, argument):
            yield
            self.add(Op.JUMP, target=start)

    def call(self, name: Hashable, add_steps: Callable[[], None]) -> None:
        """A type's steps are added once, so it may hold itself."""
        if name not in self._routines:
            with self.past(Op.JUMP):
                self._routines[name] = self.here
                add_steps()
                self.add(Op.RETURN)
        self.add(Op.CALL, target=self._routines[name])

    def read(self, spans: Spans, counts: Array | None) -> Spans:
        """The JSON of each record. A damaged one's is empty.

        A span holds exactly its count of records. Without `counts` it begins with one, as Avro's libraries have it.
        """
        exact, counts = counts is not None, np.ones(len(spans), np.int64) if counts is None else counts
        (steps, text), lasts = self._assembled, np.empty(counts.sum(), np.int64)
        notes = np.empty(16 * len(lasts) + len(steps), NOTE)
        while not machine.run(steps, spans.array, spans.starts, spans.ends, counts, exact, notes, lasts):
            notes = np.empty(4 * len(notes), NOTE)
        notes = notes[: lasts.max(initial=0)]
        kinds, texts = notes["spelling"].copy(), [Spans.of([])] * (TEXT + 1)
        for spelling, kind in self._spellings.items():
            rows = np.flatnonzero(kinds == kind)
            texts.append(spelling(Values(spans.data, notes, rows)) if len(rows) else texts[0])
        spelled, nexts = joined(texts), np.cumsum([0, *map(len, texts)])
        places = np.stack([spelled.starts, spelled.ends])
        written, offsets = machine.write(steps, text, spans.array, notes, lasts, spelled.array, places, nexts)
        return Spans(written.tobytes(), offsets[:-1], offsets[1:])

    @functools.cached_property
    def _assembled(self) -> tuple[Array, Array]:
        rows, text = [], bytearray()
        for step in (*self._steps, Step(Op.RETURN)):
            before, after = step.before.encode(), step.after.encode()
            start, text = len(text), text + before + after
            rows.append((step.op, step.argument, step.target, step.spelling, start, start + len(before), len(text)))
        return np.array(rows, STEP), np.frombuffer(bytes(text), np.uint8)
