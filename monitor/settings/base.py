"""What every section of the configuration shares."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}


class Section(BaseModel):
    """A group of settings. The docstring under each one is its explanation in `config.yaml`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True, allow_inf_nan=False
    )


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(ms|s|m|h|d)", str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a duration: write a number and a unit, such as 200ms, 30s, 5m, 2h or 400d")
    return float(match[1]) * _UNITS[match[2]]


def format_duration(duration: timedelta) -> str:
    unit = next((name for name, size in _UNITS.items() if not duration % size), "ms")
    return f"{duration / _UNITS[unit]:.15g}{unit}"


def nanoseconds(duration: timedelta) -> int:
    return min(duration // timedelta(microseconds=1) * 1000, 2**62)


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
