"""The account kept while lines or messages become events: every row is used, skipped by a rule, or rejected."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import REJECTED, Batch
from monitor.formats.limits import MAX_RECORD_BYTES
from monitor.formats.parsing.spans import Spans

Where = Callable[[int], str]
Mask = Array | pl.Series


class Rows:
    """The rows made from some records (lines or messages). A row keeps the first verdict that it is given.

    Rows that are out stay in place until `finish`, so a few broken ones cost the others nothing.
    """

    def __init__(self, records: int, where: Where, shown: Callable[[Array], list[str]]) -> None:
        self.record = np.arange(records)
        self.out = np.zeros(records, bool)
        self._faulty = np.zeros(records, bool)
        self._spared: Array | None = None
        self._where, self._shown = where, shown
        self._rejected: list[tuple[Array, str, list[str]]] = []
        self._skipped: Counter[str] = Counter()

    @classmethod
    def of(cls, records: Spans, where: Where) -> Self:
        rows = cls(len(records), where, records.shown)
        rows.reject(records.ends - records.starts > MAX_RECORD_BYTES, "too_large", f"over {MAX_RECORD_BYTES >> 20} MiB")
        return rows

    @classmethod
    def of_text(cls, records: Spans, where: Where) -> Self:
        rows = cls.of(records, where)
        framed = records.start_with(b"\0") | records.start_with(b"\1")
        rows.reject(framed, "malformed", "not text: for Schema Registry framing, set input.registry.url")
        rows.reject(records.not_utf8(), "encoding", "not UTF-8: for a file or FIX, set input.encoding (such as cp1252)")
        return rows

    @classmethod
    def unaccounted(cls, count: int) -> Self:
        """For trying cells out: nobody reads its verdicts."""
        return cls(count, str, lambda _: [])

    def sparing(self, spared: Array) -> Self:
        """The same account, in which these rows cannot be taken out."""
        view = copy.copy(self)
        view._spared = spared
        return view

    def __len__(self) -> int:
        return len(self.record)

    def ignore(self, mask: Mask) -> Array:
        """Take out rows without counting them. Gives those that were still in."""
        rows = np.flatnonzero(mask.fill_null(False).to_numpy() if isinstance(mask, pl.Series) else mask)
        rows = rows[~self.out[rows] if self._spared is None else ~(self.out[rows] | self._spared[rows])]
        self.out[rows] = True
        return rows

    def skip(self, mask: Mask, rule: str) -> None:
        if count := len(self.ignore(mask)):
            self._skipped[rule] += count

    def reject(self, mask: Mask, reason: str, why: str, values: pl.Series | None = None, quoted: bool = True) -> None:
        """With `values`, each row's own takes the place of `{}` in `why`."""
        if not mask.any() or not len(rows := self.ignore(mask)):
            return
        if values is None:
            sentences = [why] * len(rows)
        else:
            cells = values.gather(rows)
            cells = cells.to_physical() if cells.dtype.is_temporal() else cells  # Python's dates end in 9999.
            sentences = [why.replace("{}", repr(value)[:80] if quoted else value[:200]) for value in cells]
        self._faulty[rows] = True
        self._rejected.append((self.record[rows], reason, sentences))

    def become(self, parents: Array) -> None:
        """Replace the rows by new ones, each made from the row that `parents` names."""
        self.record, self.out, self._faulty = self.record[parents], self.out[parents], self._faulty[parents]

    def finish(self, columns: Mapping[str, pl.Series]) -> Batch:
        """The events carry `message`, the number of their record."""
        events = every = pl.DataFrame([*(values.alias(name) for name, values in columns.items()), self._messages()])
        if self.out.any():
            events = events.filter(pl.Series(~self.out))
        if not self._rejected:
            return Batch(events, _NONE_REJECTED, self._skipped)
        records = np.concatenate([records for records, _, _ in self._rejected])
        rejected = {
            "where": list(map(self._where, records.tolist())),
            "reason": [reason for records, reason, _ in self._rejected for _ in records],
            "why": [why for _, _, sentences in self._rejected for why in sentences],
            "input": self._shown(records),
        }
        in_order = pl.DataFrame(rejected, schema=REJECTED)[np.argsort(records, kind="stable")]
        return Batch(events, in_order, self._skipped, lost=every.filter(pl.Series(self._faulty)))

    def _messages(self) -> pl.Series:
        return pl.Series("message", self.record)


_NONE_REJECTED = REJECTED.to_frame()


def open_records(records: Spans, where: Where) -> tuple[Rows, Spans]:
    """A row for each record, and the records without padding. Those that cannot be text are absent."""
    rows = Rows.of_text(records, where)
    return rows, (records.only(~rows.out) if rows.out.any() else records).trimmed()


def numbered(place: str, first: int) -> Where:
    return lambda index: f"{place} {first + index}"
