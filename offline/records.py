"""What training and evaluation record, as strict JSON."""

from typing import Any

import msgspec
import polars as pl

Record = dict[str, Any]


def plain(value: object) -> Any:
    """Tables, arrays, dates and dataclasses as strict JSON's types; NaN becomes null."""

    def convert(other: Any) -> Any:
        return other.to_dicts() if isinstance(other, pl.DataFrame) else other.tolist()

    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=convert))
