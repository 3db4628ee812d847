"""The two shapes that per-agent state takes: one row an agent, or a list of rows an agent."""

from typing import Any

import numpy as np
from numba import types

from monitor.arrays import Array, compiled, inlined, integers, ranges
from monitor.errors import MonitorError
from monitor.state.pages import Pages

Columns = dict[str, Array]

# Room to grow, in each slot of a log and after the last, is one row in so many. With less, rows move more often.
_SPARE = 16
_LEAST_SPARE_BYTES = 1 << 18
_POSITION = np.int32
_memmove: Any = types.ExternalFunction("memmove", types.voidptr(types.voidptr, types.voidptr, types.intp))


def _grown(array: Array, size: int) -> Array:
    grown = np.zeros((size, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _roomy(sizes: Array) -> Array:
    room: Array = sizes + (sizes + _SPARE - 2) // _SPARE
    return room


def _opaque(rows: Array) -> Array:
    """Structured rows as plain bytes, which NumPy copies many times faster than field by field."""
    return rows.view(f"V{rows.itemsize}")


class Table:
    def __init__(self, dtype: np.dtype[Any], of_model: bool) -> None:
        self.rows = np.zeros(0, dtype)
        self.of_model = of_model
        self.changed = np.zeros(0, bool)

    def grow(self, slots: int) -> None:
        self.changed = _grown(self.changed, slots)

    def clear(self, slots: Array) -> None:
        raise NotImplementedError

    def export(self, slots: Array, whole: bool) -> Columns:
        """These slots' contents, or only what changed in them since `mark_saved`."""
        raise NotImplementedError

    def apply(self, slots: Array, columns: Columns) -> None:
        raise NotImplementedError

    def mark_saved(self, slots: Array) -> None:
        self.changed[slots] = False

    def _columns(self, positions: Array) -> Columns:
        rows = self.rows.take(positions)
        return {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}

    def _write(self, positions: Array, columns: Columns) -> None:
        rows: Array = np.zeros(len(positions), self.rows.dtype)
        for name in rows.dtype.names or ():
            if name in columns:  # A field that is newer than the stored state starts at zero.
                rows[name] = columns[name]
        _opaque(self.rows)[positions] = _opaque(rows)


class Registers(Table):
    """`rows[slot]` is an agent's row, all zero at first. Ask for them through `edit` to change any."""

    def edit(self, slots: Array) -> Array:
        self.changed[slots] = True
        return self.rows

    def grow(self, slots: int) -> None:
        super().grow(slots)
        self.rows = _grown(self.rows, slots)

    def clear(self, slots: Array) -> None:
        self.edit(slots)[slots] = np.zeros(1, self.rows.dtype)

    def export(self, slots: Array, whole: bool) -> Columns:
        return self._columns(slots)

    def apply(self, slots: Array, columns: Columns) -> None:
        self.changed[slots] = True
        self._write(slots, columns)


class Log(Table):
    """`rows[start[slot] : end[slot]]` are an agent's rows, oldest first.

    `append`, `of` and `keep_last` are enough for most uses. A compiled loop may write in place: call `reserve` first,
    and read the arrays only after it. Then append by writing at `end` and raising it. To change an earlier row, lower
    `saved_end` to its position, so that it is saved again.
    """

    def __init__(self, dtype: np.dtype[Any], of_model: bool) -> None:
        super().__init__(dtype, of_model)
        self._pages, self._positions = Pages(dtype), np.zeros((6, 0), _POSITION)
        self._used = self._ceiling = 0
        self.grow(0)

    def grow(self, slots: int) -> None:
        super().grow(slots)
        self._positions = np.pad(self._positions, ((0, 0), (0, slots - self._positions.shape[1])))
        # A slot owns the rows from its base to its limit.
        self.start, self.end, self._saved_start, self.saved_end, self._base, self._limit = self._positions

    def reserve(self, slots: Array, extra: Array | int) -> None:
        """Make room for `extra` more rows in each of these distinct slots. Others' rows may move, and their room go."""
        self.changed[slots] = True
        late = self.end[slots] + extra > self._limit[slots]
        if not np.count_nonzero(late):
            return
        needed = integers(self.end[slots] - self.start[slots] + extra)
        short = self._base[slots] + needed > self._limit[slots]
        room = _roomy(needed[short])
        if self._used + room.sum() > self._ceiling:
            self._lay_out(slots, needed)
        else:
            self._move(slots[late & ~short], self._base[slots[late & ~short]])
            self._allot(slots[short], room)

    def append(self, slots: Array, sizes: Array, rows: Array) -> Array:
        """Add `sizes[k]` of `rows` to each slot. Returns each slot's shift from an index in `rows` to the log."""
        self.reserve(slots, sizes)
        end = self.end[slots]
        _opaque(self.rows)[ranges(end, sizes)] = _opaque(rows)
        self.end[slots] = end + sizes
        shift: Array = end + sizes - sizes.cumsum()
        return shift

    def push(self, slot: int, row: Any, most: int | None = None) -> None:
        """Add one row to one agent's, and keep only the last `most`."""
        slots = np.array([slot])
        self.append(slots, np.ones(1, np.int64), np.array([row], self.rows.dtype))
        if most:
            self.keep_last(slots, most)

    def of(self, slot: int) -> Array:
        """A copy of one agent's rows. A slice of `rows` holds only until any agent is next given rows or room."""
        rows: Array = self.rows[self.start[slot] : self.end[slot]].copy()
        return rows

    def only_row(self, slots: Array) -> Array:
        """Where to edit the one row of each of these distinct slots. Unlike a register, it takes no room until then."""
        lacking = slots[self.end[slots] == self.start[slots]]
        if len(lacking):
            self.append(lacking, np.ones_like(lacking), np.zeros(len(lacking), self.rows.dtype))
        self.changed[slots], self.saved_end[slots] = True, self.start[slots]
        positions: Array = self.start[slots]
        return positions

    def keep_last(self, slots: Array, count: Array | int) -> None:
        self.changed[slots] = True
        self.start[slots] = np.maximum(self.start[slots], self.end[slots] - count)

    def clear(self, slots: Array) -> None:
        self.keep_last(slots, 0)

    def take_all(self) -> Array:
        """Empty the log and give its memory back. Returns its rows, by slot."""
        rows, slots = self.rows.take(ranges(self.start, self.end - self.start)), np.flatnonzero(self.end > self.start)
        self.clear(slots)
        self._lay_out(slots, np.zeros_like(slots))
        return rows

    def export(self, slots: Array, whole: bool) -> Columns:
        edits, first = _edits(self._positions, integers(slots), whole)
        return {"_edits": edits, **self._columns(ranges(first, edits[:, 2]))}

    def apply(self, slots: Array, columns: Columns) -> None:
        dropped, kept, added = columns["_edits"].astype(np.int64).T
        self.start[slots] += dropped
        self.end[slots] = self.start[slots] + kept
        self.saved_end[slots] = np.minimum(self.saved_end[slots], self.end[slots])
        self.reserve(slots, added)
        self._write(ranges(self.end[slots], added), columns)
        self.end[slots] += added

    def mark_saved(self, slots: Array) -> None:
        super().mark_saved(slots)
        self._saved_start[slots], self.saved_end[slots] = self.start[slots], self.end[slots]

    def _lay_out(self, slots: Array, needed: Array) -> None:
        """Close the gaps that moved slots have left, and give every slot new room to grow. They keep their order."""
        sizes, order = integers(self.end - self.start), np.argsort(self._base, kind="stable")
        sizes[slots] = needed
        room = _roomy(sizes)[order]
        total = int(room.sum())
        ceiling = total + max(total // _SPARE, _LEAST_SPARE_BYTES // self.rows.itemsize)
        if ceiling > np.iinfo(_POSITION).max:
            raise MonitorError("there are too many agents for one engine: divide them among more partitions")
        self._pages.extend(ceiling, self._used)
        self.rows, self._used, self._ceiling = self._pages.rows, 0, ceiling
        self._allot(order, room)
        self._pages.release(total)

    def _allot(self, slots: Array, room: Array) -> None:
        base = self._used + np.cumsum(room) - room
        self._move(slots, base)
        self._base[slots], self._limit[slots] = base, base + room
        self._used += int(room.sum())

    def _move(self, slots: Array, places: Array) -> None:
        _move(self._positions, integers(slots), integers(places), self.rows.view(np.uint8), self.rows.itemsize)


@compiled
def _edits(positions: Array, slots: Array, whole: bool) -> tuple[Array, Array]:
    """For each slot, the saved rows that it dropped and kept, and those that it added; and where the latter begin."""
    edits, first = np.empty((len(slots), 3), np.int32), np.empty(len(slots), np.int64)
    for i, slot in enumerate(slots):
        start, end, saved_start, saved_end = positions[:4, slot]
        first[i] = start if whole else min(max(saved_end, start), end)
        kept = first[i] - start
        edits[i, 0], edits[i, 1], edits[i, 2] = start - saved_start if kept else 0, kept, end - first[i]
    return edits, first


@compiled
def _move(positions: Array, slots: Array, places: Array, rows: Array, row_bytes: int) -> None:
    """If the slots are in order and keep it, none overwrites another: some move down, and then the rest up."""
    for i in range(len(slots)):
        if places[i] < positions[0, slots[i]]:
            _move_slot(positions, slots[i], places[i], rows, row_bytes)
    for i in range(len(slots) - 1, -1, -1):
        if places[i] > positions[0, slots[i]]:
            _move_slot(positions, slots[i], places[i], rows, row_bytes)


@inlined
def _move_slot(positions: Array, slot: int, place: int, rows: Array, row_bytes: int) -> None:
    start, end = positions[0, slot], positions[1, slot]
    _memmove(rows[place * row_bytes :].ctypes.data, rows[start * row_bytes :].ctypes.data, (end - start) * row_bytes)
    for kind in range(4):
        positions[kind, slot] += place - start
