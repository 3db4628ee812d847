"""Tuning the collector and the allocators, which speeds up a small replay (docs/performance.md)."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # mallopt's numbers for them.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune() -> None:
    """Call before polars is imported."""
    # Each batch needs the memory that the last one freed. Handed back to the system, it would have to be cleared again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    if _GLIBC:
        mallopt = _GLIBC.mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 128 << 20)
        mallopt(_TOP_PAD, 64 << 20)
        mallopt(_ARENA_MAX, 1)  # Or each thread would keep the most that it ever needed.
    # Imports and batches make many objects and few cycles, which the collector would walk again and again.
    gc.set_threshold(200_000)
    atexit.register(_leave_quickly)


def release_memory() -> None:
    """Hand back what has been freed, where no next batch will need it."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def _leave_quickly() -> None:
    """Spare the last collection, which takes 0.2 s. torch's bindings would report what it leaves as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()
