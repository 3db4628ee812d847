"""The model folder: `model.json`, and the arrays that it refers to in one safetensors file."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from monitor.analysis.linking import Linking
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
_FROM_MESSAGES = {"order_quantity", "modified"}  # The engine works these out from an order's messages.


@dataclass(frozen=True)
class Behavior:
    encoder: Encoder
    clusters: Clusters
    calibration: Calibration
    linking: Linking = field(default_factory=Linking)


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
        return _contents(*_packed(self))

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

    @property
    def advice(self) -> str | None:
        """What whoever runs this model should know."""
        if self.behavior is None or self.behavior.calibration.learned:
            return None
        return (
            "this model is from release 0.1.0, so it judges only aggressive orders, by a fixed rule. Retraining adds "
            "makers, changes of role and earlier alerts; `monitor train --keep-encoder` keeps its embeddings"
        )

    def require_columns(self, present: Collection[str]) -> None:
        """Stop if the input lacks an optional column that the encoder was trained on."""
        if {"order_event", "order_id"} <= set(present):
            present = {*present, *_FROM_MESSAGES}
        if missing := [
            name for name in (self.behavior.encoder.columns if self.behavior else ()) if name not in present
        ]:
            ways = ", give quotes or books of the same instruments and times" if set(missing) & set(TOP_OF_BOOK) else ""
            ways += ", give the orders' messages and ids" if set(missing) & _FROM_MESSAGES else ""
            raise MonitorError(
                f"the model was trained with {', '.join(missing)}, which this input lacks: "
                f"add or map the columns{ways}, or train a model on input like this"
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Replacing the manifest is the one step that changes the model, so a reader sees the old one or the new."""
        folder, (tree, arrays) = Path(folder), _packed(self)
        require_room_for_model(folder)
        folder.mkdir(parents=True, exist_ok=True)
        weights = folder / f"weights-{_digest(arrays)}.safetensors"
        about = {
            "format": MODEL.version,
            "id": self.id,
            "checksum": _checksum(self.id, _contents(tree, arrays)),
            "weights": weights.name,
        }
        replaced = set(files_of_model(folder)) - {weights, folder / MANIFEST}
        _write_atomically(weights, arrays)
        _write_atomically(folder / MANIFEST, json.dumps(about | tree).encode())
        for old in replaced:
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
            contents = _contents(manifest, weights)
            if (
                (contents != manifest["id"])
                if version == 1
                else (_checksum(manifest["id"], contents) != manifest["checksum"])
            ):
                raise ValueError("its contents do not match its checksum")
            arrays = safetensors.numpy.load(weights)

            def unpack(kind: Any, value: Any) -> Any:
                if isinstance(value, list):  # A migration's own numbers.
                    return np.array(value, np.float32)
                return WindowSettings(**value) if kind is WindowSettings else arrays[value["array"]]

            model = msgspec.convert(MODEL.migrate(manifest, version), cls, dec_hook=unpack, str_keys=True)
            vars(model)["id"] = manifest["id"]  # As stored: the state and the ids of alerts depend on it.
        except MonitorError as error:
            raise MonitorError(f"{folder}: {error}") from None
        except (OSError, ValueError, LookupError, TypeError, SafetensorError, msgspec.ValidationError) as error:
            raise MonitorError(f"{folder}: the model is damaged ({error}); restore it or train it again") from None
        return model


def files_of_model(folder: Path) -> list[Path]:
    """Those that `save` wrote. The manifest's first bytes name them, so this serves for most damaged models too."""
    if not (manifest := folder / MANIFEST).is_file():
        return []
    with manifest.open("rb") as file:
        opening = file.read(300)
    named = re.search(rb'"format": ?\d+,.*"weights": ?"(weights-\w+\.safetensors)"', opening, re.DOTALL)
    return [manifest, *filter(Path.exists, [folder / named[1].decode()])] if named else [manifest] * (not opening)


def require_room_for_model(folder: Path) -> None:
    if (folder / MANIFEST).exists() and not files_of_model(folder):
        raise MonitorError(f"{folder / MANIFEST} is not a model of the monitor's: move it, or choose another folder")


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


def _checksum(model_id: str, contents: str) -> str:
    """It covers the id too, as that of a migrated model is not the hash of its present contents."""
    return _digest(f"{model_id} {contents}".encode())


def _contents(tree: dict[str, Any], arrays: bytes) -> str:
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
