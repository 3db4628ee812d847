"""The state of an unfinished training run, in one safetensors file."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

FORMAT = 1
Parts = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    run: str
    """A digest of the data and the settings: only the same run resumes."""

    @property
    def path(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    def save(self, parts: Parts, progress: Any) -> None:
        tensors = {f"{part}/{name}": tensor.cpu() for part in parts for name, tensor in parts[part].items()}
        metadata = {"run": f"{FORMAT}:{self.run}", "progress": json.dumps(progress)}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_bytes(safetensors.torch.save(tensors, metadata))
        partial.replace(self.path)

    def remove(self) -> None:
        for path in self.path, self.path.with_suffix(".partial"):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # It stays if anything else is in it.
            self.folder.rmdir()

    def load(self) -> tuple[Parts, Any] | None:
        if not self.path.is_file():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
            if metadata.get("run") != f"{FORMAT}:{self.run}":
                raise ValueError("it is of other data or settings")
            parts: Parts = {}
            for key, tensor in safetensors.torch.load(self.path.read_bytes()).items():
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = tensor
            return parts, json.loads(metadata["progress"])
        except (SafetensorError, ValueError) as error:
            logging.getLogger(__name__).warning("%s: not resumed (%s); training starts afresh", self.path, error)
            return None
