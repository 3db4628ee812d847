"""Changing many files of a folder at once. An interruption leaves the old files, or a change that is finished later.

New files are gathered in a draft. Renaming the draft commits them. What remains to be done can be done any number of
times, and whoever opens the folder next does it.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from monitor.errors import MonitorError

_LOCK, _DRAFT, _COMMITTED = ".lock", ".draft", ".committed"
_REMOVED, _APPENDED = ".removed.json", ".appended.json"
LAST = "summary.json"  # Readers take it as the sign of finished results.


@contextmanager
def locked(folder: Path, wait: float = 0) -> Iterator[None]:
    """Inside the block, no other process changes the folder, and no change is half done."""
    lock, is_theirs = FileLock(folder / _LOCK, timeout=wait), False
    try:
        lock.acquire()
        _finish(folder)
        yield
    except Timeout:
        is_theirs = True
        raise MonitorError(f"{folder}: another replay is writing here; try again when it has ended") from None
    finally:
        if not is_theirs:
            with suppress(OSError):  # While it is held: a process that is waiting for it then takes a new one.
                (folder / _LOCK).unlink()
        lock.release()


def settle(folder: Path) -> None:
    """Before reading: wait for a change that is under way, or finish one that was cut off."""
    if (folder / _COMMITTED).exists():
        with locked(folder, wait=60):
            pass


def finished_at(folder: Path) -> int | None:
    """When the present results were written, in ns. Results are unchanged for as long as this is."""
    settle(folder)
    try:
        return (folder / LAST).stat().st_mtime_ns
    except FileNotFoundError:
        return None


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder for the new files of a locked one. They are dropped unless `commit` is called in the block."""
    try:
        shutil.rmtree(folder / _DRAFT, ignore_errors=True)
        (folder / _DRAFT).mkdir()
        yield folder / _DRAFT
    finally:
        shutil.rmtree(folder / _DRAFT, ignore_errors=True)
        _finish(folder)


def commit(draft: Path, removed: Iterable[Path], appended: Iterable[str] = ()) -> None:
    """Delete `removed`, and put each of the draft's files in its place: at the end of the old one, if `appended`."""
    folder = draft.parent
    (draft / _REMOVED).write_text(json.dumps([str(path.relative_to(folder)) for path in removed]))
    (draft / _APPENDED).write_text(json.dumps({name: (folder / name).stat().st_size for name in appended}))
    for path in filter(Path.is_file, draft.rglob("*")):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    draft.rename(folder / _COMMITTED)
    _finish(folder)


def _finish(folder: Path) -> None:
    if not (new := folder / _COMMITTED).exists():
        return
    if (new / _REMOVED).exists():
        for name in [LAST, *json.loads((new / _REMOVED).read_bytes())]:
            (folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # It stays if anything else is in it.
                    (folder / parent).rmdir()
        (new / _REMOVED).unlink()
    if (new / _APPENDED).exists():
        for name, size in json.loads((new / _APPENDED).read_bytes()).items():
            if (new / name).exists():
                with (new / name).open("rb") as lines, (folder / name).open("ab") as file:
                    file.truncate(size)
                    shutil.copyfileobj(lines, file)
                (new / name).unlink()
        (new / _APPENDED).unlink()
    for path in sorted(filter(Path.is_file, new.rglob("*")), key=lambda path: path.name == LAST):
        (target := folder / path.relative_to(new)).parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    shutil.rmtree(new)
