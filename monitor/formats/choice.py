"""Which format and which mapping read one kind of input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from monitor.config import Config
from monitor.events import Batch, Kind
from monitor.formats import table_json
from monitor.formats.rows import Where, open_records
from monitor.formats.spans import Spans
from monitor.settings.input import Format, InputSettings, Mapping

Decode = Callable[[Spans, Where], Batch]


def own_mapping(kind: Kind) -> Mapping:
    mapping: Mapping = getattr(InputSettings(), kind)
    return mapping


@dataclass(frozen=True)
class Choice:
    kind: Kind
    format: Format
    mapping: Mapping
    settings: InputSettings

    @classmethod
    def of(cls, kind: Kind, config: Config) -> Self:
        mapping: Mapping = getattr(config.input, kind)
        zone = mapping.time_zone or config.time_zone
        mapping = mapping.model_copy(update={"time_zone": None if zone == "UTC" else zone})
        return cls(kind, mapping.format or config.input.format, mapping, config.input)

    @cached_property
    def is_plain(self) -> bool:
        return self.format == "table" and self.mapping.model_dump() == own_mapping(self.kind).model_dump()

    def message_decoder(self) -> Decode:
        return self._table

    def _table(self, records: Spans, where: Where) -> Batch:
        rows, records = open_records(records, where)
        return table_json.decode(records, rows, self.kind, self.mapping)
