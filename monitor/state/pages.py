"""An array on pages of its own. Only those that hold rows take memory, which the heap cannot promise."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np

_STEP = 1 << 22  # bytes that are in memory twice while the rows move to a longer array
_LARGE = 1 << 25  # From this size on, huge pages waste little, and make scattered rows faster to reach.


class Pages:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._map = _mapped(1)
        self.rows = np.frombuffer(self._map, dtype, 0)

    def extend(self, count: int, kept: int) -> None:
        """Make `rows` at least `count` long, and keep the first `kept`. The array that it was may go blank."""
        if count > len(self.rows):
            old, size = self._map, kept * self.rows.itemsize
            self._map = _mapped(3 * count * self.rows.itemsize)
            for start in range(0, size, _STEP):
                self._map.write(memoryview(old)[start : min(start + _STEP, size)])
                _advise(old, "MADV_DONTNEED", start, _STEP)
            self.rows = np.frombuffer(self._map, self.rows.dtype, 3 * count)

    def release(self, first: int) -> None:
        """Give back the memory of the rows from this one on."""
        start = -(-first * self.rows.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
        if start < len(self._map):
            _advise(self._map, "MADV_DONTNEED", start)


def _mapped(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    _advise(pages, "MADV_HUGEPAGE" if size >= _LARGE else "MADV_NOHUGEPAGE")
    return pages


def _advise(pages: mmap.mmap, advice: str, *span: int) -> None:
    with suppress(AttributeError, OSError):  # A system may not know it.
        pages.madvise(getattr(mmap, advice), *span)
