"""The model folder: `model.json`, and the arrays that it refers to in one safetensors file."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from monitor.arrays import Array
from monitor.behavior.clusters import Clusters
from monitor.behavior.encoders import Encoder
from monitor.books.map import BookMap
from monitor.errors import MonitorError
from monitor.events import TOP_OF_BOOK
from monitor.evidence.calibration import Calibration
from monitor.migrations.model import MODEL
from monitor.settings.config import Config
from monitor.settings.windows import WindowSettings

MANIFEST = "model.json"


@dataclass(frozen=True)
class Behavior:
    encoder: Encoder
    clusters: Clusters
    calibration: Calibration


@dataclass(frozen=True)
class Model:
    """What training learns. `monitor.Model` adds the ways to run it."""

    time_zone: str
    windows: WindowSettings
    behavior: Behavior | None  # None if it was trained on books alone
    maps: dict[str, BookMap]  # by instrument
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for people and reports

    @cached_property
    def id(self) -> str:
        """A hash of all but the record: weights, clusters, maps, window settings and the detector's constants."""
        return _checksum(*_packed(self))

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

    def require_columns(self, present: Collection[str]) -> None:
        """Stop if the input lacks an optional column that the encoder was trained on."""
        if missing := [
            name for name in (self.behavior.encoder.columns if self.behavior else ()) if name not in present
        ]:
            feed = ", give quotes or books of the same instruments and times" if set(missing) & set(TOP_OF_BOOK) else ""
            raise MonitorError(
                f"the model was trained with {', '.join(missing)}, which this input lacks: "
                f"add or map the columns{feed}, or train a model on input like this"
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Replacing the manifest is the one step that changes the model, so a reader sees the old one or the new."""
        folder, (tree, arrays) = Path(folder), _packed(self)
        folder.mkdir(parents=True, exist_ok=True)
        weights = folder / f"weights-{_digest(arrays)}.safetensors"
        about = {"format": MODEL.version, "id": self.id, "checksum": _checksum(tree, arrays), "weights": weights.name}
        _write_atomically(weights, arrays)
        _write_atomically(folder / MANIFEST, json.dumps(about | tree).encode())
        for old in set(folder.glob(f"weights-{'?' * len(self.id)}.safetensors")) - {weights}:
            old.unlink()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """A model folder of this release or of any earlier one."""
        if not (path := Path(folder) / MANIFEST).is_file():
            fix = "make one with `monitor train`, or name its folder with --model"
            raise MonitorError(f"{folder}: no model here; {fix}")
        try:
            manifest = json.loads(path.read_bytes())
            version = MODEL.require_known(manifest["format"])
            weights = path.with_name(Path(manifest["weights"]).name).read_bytes()
            if _checksum(manifest, weights) != manifest["id" if version == 1 else "checksum"]:
                raise ValueError("its contents do not match its checksum")
            arrays = safetensors.numpy.load(weights)

            def unpack(kind: Any, value: Any) -> Any:
                return WindowSettings(**value) if kind is WindowSettings else arrays[value["array"]]

            model = msgspec.convert(MODEL.migrate(manifest, version), cls, dec_hook=unpack, str_keys=True)
            vars(model)["id"] = manifest["id"]  # As stored: the state and the ids of alerts depend on it.
        except MonitorError as error:
            raise MonitorError(f"{folder}: {error}") from None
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


def _checksum(tree: dict[str, Any], arrays: bytes) -> str:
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
