"""How what an earlier release stored is brought up to date as it is read. Nothing is rewritten in place.

Each stored format has a file here with its steps. To change a format, append a step, and never edit an earlier one. A
step works on plain data and imports nothing that a later release could change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.errors import MonitorError


@dataclass(frozen=True)
class Format[Stored]:
    name: str
    steps: Sequence[Callable[[Stored], Stored]]
    """The first takes version 1 to version 2, and so on."""

    @property
    def version(self) -> int:
        """The one that is written today."""
        return len(self.steps) + 1

    def require_known(self, version: object) -> int:
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"{version!r} is no format")
        if version > self.version:
            raise MonitorError(f"{self.name} has format {version}, which needs a newer monitor")
        return version

    def migrate(self, stored: Stored, version: object) -> Stored:
        for step in self.steps[self.require_known(version) - 1 :]:
            stored = step(stored)
        return stored
