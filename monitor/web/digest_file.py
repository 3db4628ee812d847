"""A history's digest, kept between runs so that each reads only its own results. It can always be made anew."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
from safetensors import SafetensorError

from monitor import __version__
from monitor.arrays import Array
from monitor.web.digest import Digest

_VERSION = f"{__version__} {pl.__version__}"  # A digest holds polars' hashes, which may differ between its versions.
_PARTS = ("alerts", "alert_total", "windows", "messages", "books")


def save_digest(digest: Digest, path: Path) -> None:
    arrays, plain = {}, {"version": _VERSION}
    for name, owner, attribute in _leaves(digest, _PARTS):
        value = getattr(owner, attribute)
        if isinstance(value, pl.DataFrame):
            arrays[name] = np.frombuffer(value.write_ipc(None, compression="lz4").getvalue(), np.uint8)
        elif isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value)
        else:
            plain[name] = value
    arrays["plain"] = np.frombuffer(json.dumps(plain, default=sorted).encode(), np.uint8)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(safetensors.numpy.save(arrays))
    partial.replace(path)


def load_digest(path: Path, time_zone: str) -> Digest:
    """An empty one, if the file is absent or of no use."""
    digest = Digest(time_zone)
    try:
        arrays: dict[str, Array] = safetensors.numpy.load(path.read_bytes())
        plain = json.loads(arrays["plain"].tobytes())
        if plain["version"] == _VERSION:
            for name, owner, attribute in _leaves(digest, _PARTS):
                empty = getattr(owner, attribute)
                if isinstance(empty, pl.DataFrame):
                    setattr(owner, attribute, pl.read_ipc(arrays[name].tobytes()))
                else:
                    setattr(owner, attribute, arrays[name].copy() if name in arrays else type(empty)(plain[name]))
    except OSError, KeyError, ValueError, SafetensorError, pl.exceptions.PolarsError:
        return Digest(time_zone)
    return digest


def _leaves(owner: Any, attributes: tuple[str, ...], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """The name, the owner and the attribute of each table, array and plain value, also inside our own objects."""
    for attribute in attributes:
        value = getattr(owner, attribute)
        if type(value).__module__.startswith("monitor."):
            yield from _leaves(value, tuple(vars(value)), f"{prefix}{attribute}.")
        else:
            yield prefix + attribute, owner, attribute
