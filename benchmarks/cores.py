"""How much of a replay more cores cannot share. Linux only.

A timer on the process's CPU time interrupts whichever thread is using it, and notes that thread's name and whether it
holds the interpreter's lock. So the shares, unlike the cores kept busy, hardly depend on what else the machine does.
The serial parts overlap somewhat, so their sum is an upper bound.
"""

import ctypes
import json
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measure import Process, cached, monitor, table

SAMPLE = 0.004  # CPU-seconds
PARTS = ("start-up", "holding the lock", "main thread", "reading thread", "writing threads")
_GET_NAME = 16  # prctl's number for it


def sampled(path, arguments):
    """Run `monitor`, and write its CPU-seconds by part. All that is in none of PARTS can use any core."""
    import numba
    import numpy as np

    libc, samples = ctypes.CDLL(None), np.zeros(1 << 20, [("thread", "S16"), ("locked", "i8")])
    holds_lock = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", libc))
    prctl = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int64)(("prctl", libc))
    fill = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int, ctypes.c_size_t)(("memset", libc))
    first, size, room = samples.ctypes.data, samples.itemsize, len(samples)
    clock = ctypes.CFUNCTYPE(ctypes.c_long)(("clock", libc))

    @numba.cfunc("void(intc)")
    def note(_):
        row = first + size * (clock() // 500 % room)  # Microseconds of CPU time, so no two samples share a row.
        prctl(_GET_NAME, row)
        fill(row + 16, holds_lock(), 1)

    from monitor import cli

    before, sys.argv[1:] = time.process_time(), arguments
    libc.signal(signal.SIGPROF, ctypes.c_void_p(note.address))
    signal.setitimer(signal.ITIMER_PROF, SAMPLE, SAMPLE)
    try:
        cli.main()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        taken = samples[samples["thread"] != b""].tolist()
        parts = Counter(_part(thread.decode(), locked, Path("/proc/self/comm").read_text()) for thread, locked in taken)
        each = (time.process_time() - before) / len(taken)
        Path(path).write_text(json.dumps({"start-up": before} | {part: n * each for part, n in parts.items()}))


def _part(thread, locked, main):
    if locked:
        return "holding the lock"
    names = {main.strip(): "main thread", "ahead": "reading thread", "behind": "writing threads"}
    return names.get(thread.partition("_")[0], "shared")


def rows(folder):
    from benchmarks import formats, inputs  # They load polars, which the sampled process must first tune.

    parquet, books = cached(inputs.fills("huge")), inputs.market("huge") / "books.parquet"
    replay = "replay", "--model", inputs.model(), "--out", folder / "out"
    variants = {"Parquet": [parquet], "The same, `--no-report`": [parquet, "--no-report"]}
    variants |= {"With books": [parquet, "--books", books], "CSV": [formats.written("CSV", "huge", folder)]}
    monitor("compile")
    for name, more in variants.items():
        usage = monitor(*replay, *more)
        Process(sys.executable, "-m", __name__, folder / "parts.json", *replay, *more).finish()
        parts = json.loads((folder / "parts.json").read_text())
        shares = [parts.get(part, 0) / sum(parts.values()) for part in PARTS]
        figures = f"{usage.wall:.1f}", f"{usage.cpu / usage.wall:.2f}", f"{usage.megabytes:,.0f}"
        yield name, *figures, *(f"{share:.1%}" for share in (*shares, sum(shares)))


def main():
    header = "", "seconds", "cores busy", "peak MB", *PARTS, "serial in all"
    with tempfile.TemporaryDirectory() as folder:
        table("A replay of ten million orders: shares of its CPU time", header, rows(Path(folder)))


if __name__ == "__main__":
    sampled(sys.argv[1], sys.argv[2:])
