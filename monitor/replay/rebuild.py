"""Refusing input that cannot follow a history, with the command that makes the history anew."""

import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from monitor.errors import MonitorError
from monitor.events import DAY, SECOND
from monitor.replay.runs import File, Run, files_of


class RebuildError(MonitorError):
    """The history is as it was. `arguments` are those of the `monitor replay` that rebuilds it."""

    def __init__(self, cause: str, arguments: list[str], lost: Sequence[str]) -> None:
        super().__init__()
        self.cause, self.arguments, self.lost = cause, arguments, lost

    def __str__(self) -> str:
        lost = f" Add what it cannot read again: {', '.join(self.lost)}." if self.lost else ""
        command = shlex.join(["monitor", "replay", *self.arguments])
        return f"{self.cause}. Nothing was changed.{lost} To rebuild the history, run: {command}"


def rebuild_error(cause: str, runs: Sequence[Run], run: Run, repeated: Counter[int], out: Path | None) -> RebuildError:
    """`repeated` counts, by earlier file, the events that `run` gave again."""

    def is_corrected(old: File) -> bool:
        """Whether a file of this run stands for it: one with its days, and with its name or most of its rows."""
        return any(
            covers(new, old) and (new.path == old.path or 2 * repeated[old.number] > old.new_rows)
            for new in files_of([run], old.kind)
            if new.sha256 != old.sha256
        )

    earlier = [file for file in files_of(runs) if file.new_rows and not is_corrected(file)]
    given = [file for file in run.files if file.new_rows or file.first is None or repeated]
    kept = sorted((file for file in (*earlier, *given) if file.is_unchanged), key=lambda file: file.first or 0)
    lost = [file.name for file in (*earlier, *given) if file not in kept]
    if (*runs, run)[0].follows_unrecorded:
        lost.insert(0, "the files of the first replay, which was made by release 0.1.0")
    arguments = []
    for kind, path in dict.fromkeys((file.kind, str(file.path)) for file in kept):
        arguments += [path] if kind == "fills" else [f"--{kind}", path]
    for name, widest in (("since", min), ("until", max)):
        if all(bounds := [getattr(each, name) for each in (*runs, run)]):
            arguments += [f"--{name}", moment(widest(bounds))]
    return RebuildError(cause, [*arguments, "--out", str(out or "DIR")], lost)


def moment(time: int) -> str:
    return datetime.fromtimestamp(time // SECOND, UTC).isoformat()


def covers(new: File, old: File) -> bool:
    """Give or take some hours, as the correction may be to the first or the last row."""
    if new.first is None or new.last is None or old.first is None or old.last is None:
        return False
    slack = min(DAY // 4, (old.last - old.first) // 4)
    return new.first <= old.first + slack and new.last >= old.last - slack
