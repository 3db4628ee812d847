"""The model folder: `model.json`, and the arrays that it refers to in one safetensors file."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from monitor.arrays import Array
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.books.map import BookMap
from monitor.errors import MonitorError
from monitor.evidence.taking.calibration import Calibration
from monitor.settings.config import Config
from monitor.settings.windows import WindowSettings

FORMAT = 1
MANIFEST = "model.json"


@dataclass(frozen=True)
class Behavior:
    encoder: Encoder
    clusters: Clusters
    calibration: Calibration


@dataclass(frozen=True)
class Model:
    time_zone: str
    windows: WindowSettings
    behavior: Behavior | None  # None if it was trained on books alone
    maps: dict[str, BookMap]  # by instrument
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for people and reports

    @cached_property
    def id(self) -> str:
        """The same for models that give the same results."""
        return _identity(*_packed(self))

    def configure(self, config: Config) -> Config:
        """`config`, with the time zone and window settings that were left at their defaults taken from training."""
        windows = self.windows.model_copy(
            update={name: value for name, value in config.windows if _is_set(name, value)}
        )
        if self.behavior and windows.length != self.windows.length:
            raise MonitorError(
                f"windows.length is {windows.length}, but the model was trained on windows of {self.windows.length}"
            )
        time_zone = self.time_zone if config.time_zone == "UTC" else config.time_zone
        return config.model_copy(update={"windows": windows, "time_zone": time_zone})


def save_model(model: Model, folder: Path) -> None:
    """Replacing the manifest is the one step that changes the model, so a reader sees the old one or the new."""
    tree, arrays = _packed(model)
    folder.mkdir(parents=True, exist_ok=True)
    weights = folder / f"weights-{_digest(arrays)}.safetensors"
    manifest = {"format": FORMAT, "id": _identity(tree, arrays), "weights": weights.name, **tree}
    _write_atomically(weights, arrays)
    _write_atomically(folder / MANIFEST, json.dumps(manifest).encode())
    for old in set(folder.glob(f"weights-{'?' * len(model.id)}.safetensors")) - {weights}:
        old.unlink()


def load_model(folder: Path) -> Model:
    if not (folder / MANIFEST).is_file():
        raise MonitorError(f"{folder}: no model here; make one with `monitor train`, or name its folder with --model")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise MonitorError(f"{folder}: the model has format {manifest['format']}, which needs a newer monitor")
        weights = (folder / Path(manifest["weights"]).name).read_bytes()
        if _identity(manifest, weights) != manifest["id"]:
            raise ValueError("its contents do not match its id")
        arrays = safetensors.numpy.load(weights)

        def unpack(kind: Any, value: Any) -> Any:
            return WindowSettings(**value) if kind is WindowSettings else arrays[value["array"]]

        model = msgspec.convert(manifest, Model, dec_hook=unpack, str_keys=True)
        vars(model)["id"] = manifest["id"]  # As stored, so that no later release can rename a model.
    except (OSError, ValueError, LookupError, TypeError, SafetensorError, msgspec.ValidationError) as error:
        raise MonitorError(f"{folder}: the model is damaged ({error}); restore it or train it again") from None
    return model


def _packed(model: Model) -> tuple[dict[str, Any], bytes]:
    arrays: dict[str, Array] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, WindowSettings):
            return value.model_dump()
        if isinstance(value, np.generic):
            return value.item()
        arrays[str(len(arrays))] = np.asarray(value, order="C")
        return {"array": str(len(arrays) - 1)}

    tree = msgspec.to_builtins(model, enc_hook=pack, str_keys=True)
    return tree, safetensors.numpy.save(arrays)


def _identity(tree: dict[str, Any], arrays: bytes) -> str:
    return _digest(json.dumps([tree[part] for part in ("time_zone", "windows", "behavior", "maps")]).encode() + arrays)


def _is_set(name: str, value: object) -> bool:
    return bool(value != WindowSettings.model_fields[name].default)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
