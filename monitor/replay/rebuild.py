"""Refusing input that cannot follow a history, with the command that makes the history anew."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from monitor.errors import MonitorError
from monitor.events import LATEST, SECOND
from monitor.replay.runs import File, Run, files_of


class RebuildError(MonitorError):
    """The history is as it was. `arguments` are those of the `monitor replay` that rebuilds it.

    That command lacks the `lost` files, and may have two versions of some rows if any earlier file is `overlapped`.
    """

    def __init__(self, cause: str, arguments: list[str], lost: Sequence[str], overlapped: Sequence[str]) -> None:
        super().__init__()
        self.cause, self.arguments, self.lost, self.overlapped = cause, arguments, lost, overlapped

    def __str__(self) -> str:
        sentences = [self.cause, "Nothing was changed"]
        if self.lost:
            sentences.append(f"The command below lacks what has changed or gone, so add it: {', '.join(self.lost)}")
        if self.overlapped:
            sentences.append(
                f"The new input shares its period with {', '.join(self.overlapped)}. If it corrects rows there, first "
                "take those rows out, or the file out of the command: otherwise both versions are read"
            )
        command = shlex.join(["monitor", "replay", *self.arguments])
        return ". ".join([*sentences, f"To rebuild the history, run: {command}"])


def rebuild_error(cause: str, runs: Sequence[Run], run: Run, repeated: Counter[int], out: Path | None) -> RebuildError:
    """`repeated` counts, by earlier file, the events that `run` gave again."""

    def is_corrected(old: File) -> bool:
        """Whether a file of this run stands for it: one with its period, and with its name or most of its rows."""
        return any(
            covers(new, old) and (new.path == old.path or 2 * repeated[old.number] > old.new_rows)
            for new in files_of([run], old.kind)
            if new.sha256 != old.sha256
        )

    def is_overlapped(old: File) -> bool:
        others = (new for new in files_of([run], old.kind) if new.sha256 != old.sha256)
        return any(new.first and new.last and old.overlaps(new.first, new.last) for new in others)

    earlier = [file for file in files_of(runs) if file.new_rows and not is_corrected(file)]
    kept = sorted((file for file in (*earlier, *run.files) if file.is_unchanged), key=lambda file: file.first or 0)
    lost = [f"the first replay's files ({_period(*run.unrecorded)})"] if run.unrecorded else []
    lost += [f"{file.name} ({_period(file.first, file.last)})" for file in (*earlier, *run.files) if file not in kept]
    arguments = []
    for kind, path in dict.fromkeys((file.kind, str(file.path)) for file in kept):
        arguments += [path] if kind == "fills" else [f"--{kind}", path]
    arguments += [*_bounds([*runs, run]), "--out", str(out or "DIR")]
    return RebuildError(cause, arguments, lost, [file.name for file in earlier if file in kept and is_overlapped(file)])


def _bounds(runs: Sequence[Run]) -> Iterator[str]:
    """--since and --until, where one of the runs' own bounds holds for all that was read."""
    times = [time for file in files_of(runs) for time in (file.first, file.last) if time]
    if since := [run.since for run in runs if run.since and run.since <= min(times, default=LATEST)]:
        yield from ("--since", moment(max(since)))
    if until := [run.until for run in runs if run.until and run.until > max(times, default=0)]:
        yield from ("--until", moment(min(until)))


def _period(first: int | None, last: int | None) -> str:
    return f"{moment(first)} to {moment(last)}" if first and last else "not read"


def moment(time: int) -> str:
    return datetime.fromtimestamp(time // SECOND, UTC).isoformat()


def covers(new: File, old: File) -> bool:
    """Give or take a little, as the correction may be to the first or the last row."""
    if new.first is None or new.last is None or old.first is None or old.last is None:
        return False
    slack = min(300 * SECOND, (old.last - old.first) // 100)
    return new.first <= old.first + slack and new.last >= old.last - slack
