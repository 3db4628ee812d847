"""What of a table's mapping holds for a vendor's format, which knows its own layout."""

from collections.abc import Collection

from monitor.errors import MonitorError
from monitor.events import Kind
from monitor.formats.mapping.wanted import consulted
from monitor.settings.config import Config
from monitor.settings.input import Column, Mapping

_OF_ANY = ("format", "instrument", "every")
_OF_MESSAGES = (*_OF_ANY, "keep", "drop", "derive", "agent", "buy", "sell", "strip_zeros", "comments")
_HEEDED = {"fix": _OF_MESSAGES, "hyperliquid": _OF_MESSAGES, "lobster": _OF_ANY}


class IgnoredSettingError(MonitorError):
    pass


def vendor_mapping(vendor: str, kind: Kind, config: Config) -> Mapping:
    """Stops at a setting that would have no effect. Filters and expressions are over our columns."""
    mapping: Mapping = getattr(config.input, kind)
    for name, value in mapping.model_dump(exclude_defaults=True).items():
        if value not in ({}, []) and name not in _HEEDED[vendor] and (name, value) != ("time_zone", "UTC"):
            instead = ", or see input.fix" * (vendor == "fix")
            raise IgnoredSettingError(f"input.{kind}.{name} has no effect on the format {vendor}: remove it{instead}")
    return mapping


def require_consulted(columns: Collection[Column], vendor: str, kind: Kind, mapping: Mapping) -> None:
    if unknown := [column for column in consulted(mapping) if column not in columns]:
        known = ", ".join(map(str, columns)) + ", or a tag's number" * (vendor == "fix")
        raise MonitorError(f"input.{kind} uses a column {unknown[0]!r}, but the format {vendor} has only {known}")
