"""Kafka message values to events, and events to messages in our own columns."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import OPTIONAL_FILL_COLUMNS, SCHEMAS, Batch, Kind, side_as_word
from monitor.formats.mapping.events import mapping_of, own_mapping
from monitor.formats.mapping.wanted import wanted
from monitor.formats.parsing.spans import Spans, Values
from monitor.formats.rows import Where, open_records
from monitor.formats.sampling import Sampler
from monitor.formats.sorting import joined
from monitor.formats.tables import json
from monitor.formats.unchanged import Unchanged
from monitor.formats.vendors import fix, hyperliquid, tardis
from monitor.formats.vendors.settings import vendor_mapping
from monitor.settings.config import Config

if TYPE_CHECKING:
    from monitor.formats.registry.framing import Registry

# Opens every message that we write, and is its version. Such a message is read as ours whatever the format and the
# mapping, so one configuration serves `publish` and the `run` behind it.
_VERSION = 1
_MARK = f'{{"monitor":{_VERSION},'


def encode(events: pl.DataFrame, kind: Kind) -> pl.Series:
    """A JSON object for each event, which `Decoder` reads back exactly."""
    names = [*SCHEMAS[kind], *(name for name in OPTIONAL_FILL_COLUMNS if kind == "fills" and name in events.columns)]
    columns = [side_as_word() if name == "side" else pl.col(name) for name in names]
    text = pl.struct(pl.lit(_VERSION).alias("monitor"), *columns).struct.json_encode()
    return events.select(text.alias("value")).to_series()


class Decoder:
    """Reads the messages of one topic. A message may hold any number of events."""

    def __init__(self, kind: Kind, config: Config) -> None:
        self._kind, self._settings, self._mapping = kind, config.input, mapping_of(kind, config)
        self._must_be_framed = self._mapping.format in ("avro", "protobuf")
        self._may_be_framed = self._must_be_framed or bool(
            self._mapping.format == "table" and config.input.registry.url
        )
        self._is_own = not self._may_be_framed and self._mapping.model_dump() == own_mapping(kind).model_dump()
        sampler = Sampler(config.input.books.every if kind == "books" else None)
        self._in_turn = Unchanged(config.input.quotes).fill if kind == "quotes" else sampler.thin
        self._of_vendor = functools.cache(lambda vendor: vendor_mapping(vendor, kind, config))

    def decode(self, values: Values, where: Where) -> Batch:
        """Events in the order given, each with `message`, its index in `values`. `where(i)` names a rejected one."""
        records = Spans.of(values)
        if (present := records.present).all():
            return self._in_turn(self._decode(records, where))
        batch = self._in_turn(self._decode_some(records, present, where))
        batch.skipped["tombstone"] += int((~present).sum())
        return batch

    def _decode(self, records: Spans, where: Where) -> Batch:
        if self._is_own or (ours := records.start_with(_MARK.encode())).all():
            rows, records = open_records(records, where)
            return json.decode(records, rows, self._kind, own_mapping(self._kind))
        if not ours.any():
            return self._decode_theirs(records, where)
        batch = joined([self._decode_some(records, some, where) for some in (ours, ~ours)])
        batch.events = batch.events.sort("message", maintain_order=True)
        return batch

    def _decode_some(self, records: Spans, some: Array, where: Where) -> Batch:
        chosen = np.flatnonzero(some)
        batch = self._decode(records[chosen], lambda index: where(int(chosen[index])))
        batch.events = batch.events.with_columns(message=pl.Series(chosen[batch.events["message"].to_numpy()]))
        return batch

    def _decode_theirs(self, records: Spans, where: Where) -> Batch:
        """A format that has no such events, as FIX has no books, leaves them to the mapping."""
        kind, name, encoding = self._kind, self._mapping.format, self._settings.encoding
        if name == "fix" and kind == "fills" and encoding != "utf-8":
            values = (records.data[start:end] for start, end in zip(records.starts, records.ends, strict=True))
            records = Spans.of([value.decode(encoding, "replace").encode() for value in values])
        if self._may_be_framed:
            rows, records = self._registry.open(records, where, self._must_be_framed)
        else:
            rows, records = open_records(records, where)
        if name == "hyperliquid":
            return hyperliquid.decode(records, rows, kind, self._of_vendor(name))
        if name == "fix" and kind == "fills":
            return fix.decode(records, rows, self._settings.fix, self._of_vendor(name), is_log=False)
        if name == "tardis" and kind != "fills":
            return tardis.decode(records, rows, kind, self._mapping)
        return json.decode(records, rows, kind, self._mapping)

    @functools.cached_property
    def _registry(self) -> Registry:
        from monitor.formats.registry.framing import Registry  # Its libraries are slow to import.

        return Registry(self._settings.registry, [*wanted(self._kind, self._mapping), self._mapping.rows or ""])
