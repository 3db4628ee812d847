import json
import mmap
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from monitor.arrays import ranges
from monitor.errors import MonitorError
from monitor.ops.process import release_memory
from monitor.state import State
from monitor.state.names import Names

ROW = np.dtype([("value", "i8"), ("vector", "f4", 3)])


def tables(model="a"):
    state = State(model)
    return state, state.log("log", ROW, of_model=False), state.registers("registers", ROW)


def contents(state, log, registers):
    return {
        name: (log.rows["value"][log.start[slot] : log.end[slot]].tolist(), registers.rows["value"][slot])
        for slot, name in enumerate(state.agents[:])
    }


def append(state, log, name, values):
    slots = state.slots(pl.Series([name]))
    log.reserve(slots, len(values))
    log.rows["value"][log.end[slots[0]] :][: len(values)] = values
    log.end[slots] += len(values)
    return slots


@pytest.mark.parametrize("seed", range(10))
def test_tables_and_their_saved_pieces_match_plain_lists(seed, monkeypatch):
    monkeypatch.setattr("monitor.state.tables._LEAST_SPARE_BYTES", 500 * (seed % 3))  # So that gaps are often closed.
    rng, (state, log, registers), plain, pieces = np.random.default_rng(seed), tables(), {}, []
    for step in range(300):
        name, values = f"agent {rng.integers(12)}", rng.integers(1000, size=rng.integers(9)).tolist()
        slots = append(state, log, name, values)
        rows, register = plain.get(name, ([], 0))
        rows = rows + values
        if rng.random() < 0.3:
            keep = rng.integers(12)
            log.keep_last(slots, keep)
            rows = rows[max(len(rows) - keep, 0) :]
        if rows and rng.random() < 0.3:
            i = rng.integers(len(rows))
            log.rows["value"][log.start[slots] + i] = rows[i] = -step
            log.saved_end[slots] = np.minimum(log.saved_end[slots], log.start[slots] + i)
        if rng.random() < 0.3:
            registers.edit(slots)["value"][slots] = register = step
        plain[name] = rows, register
        assert contents(state, log, registers) == plain
        if rng.random() < 0.2:
            whole = rng.random() < 0.1
            pieces = list(state.snapshot(np.arange(len(state.agents)))) if whole else pieces + state.changes()
            restored = tables()
            for piece in pieces:
                restored[0].restore(piece)
            assert contents(*restored) == plain
            assert restored[0].changes() == []
            if rng.random() < 0.3:
                state, log, registers = restored


@pytest.mark.parametrize("seed", range(6))
def test_a_log_matches_plain_lists_when_many_agents_grow_and_shrink_at_once(seed, monkeypatch):
    monkeypatch.setattr("monitor.state.tables._LEAST_SPARE_BYTES", 2000 * (seed % 3))
    monkeypatch.setattr("monitor.state.pages._STEP", mmap.PAGESIZE)  # So that a longer array is filled in many steps.
    rng, (state, log, _), (twin, saved, _), plain = np.random.default_rng(seed), tables(), tables(), {}
    for step in range(150):
        agents = rng.permutation(step + 5)[: rng.integers(1, 40)]
        slots, sizes = state.slots(pl.Series(agents).cast(pl.String)), rng.integers(3, size=len(agents))
        sizes[0] *= rng.integers(300)
        rows = np.zeros(sizes.sum(), ROW)
        rows["value"] = rng.integers(1, 2**60, len(rows))
        log.append(slots, sizes, rows)
        for slot, values in zip(slots, np.split(rows["value"], sizes.cumsum()), strict=False):
            plain.setdefault(slot, []).extend(values)
        chosen, counts = slots[::2], rng.choice([0, 1, 5, 200], len(slots[::2]))
        log.keep_last(chosen, counts)
        for slot, count in zip(chosen, counts, strict=True):
            del plain[slot][: max(len(plain[slot]) - count, 0)]
        firsts = log.only_row(slots[::5])
        log.rows["value"][firsts] = -step
        for slot in slots[::5]:
            plain[slot][:1] = [-step]
        if rng.random() < 0.02:
            assert log.take_all()["value"].tolist() == [value for slot in sorted(plain) for value in plain[slot]]
            plain = {slot: [] for slot in plain}
        assert {slot: log.of(slot)["value"].tolist() for slot in plain} == plain
        if rng.random() < 0.3:
            for piece in state.changes():
                twin.restore(piece)
            assert {slot: saved.of(slot)["value"].tolist() for slot in plain} == plain


def test_rows_that_were_read_stay_as_they_are_when_the_log_grows():
    state, log, _ = tables()
    slots = append(state, log, "x", [1, 2])
    held = log.of(slots[0])
    append(state, log, "y", range(len(log.rows)))
    assert held["value"].tolist() == [1, 2]


def resident():
    release_memory()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_a_growing_log_keeps_its_rows_in_little_more_memory_than_theirs_and_gives_it_back():
    rng, state = np.random.default_rng(0), State()
    log, slots = state.log("log", np.dtype([("value", "i8"), ("rest", "V248")])), np.arange(2000)
    state.slots(pl.Series(slots).cast(pl.String))
    counts, before = np.zeros(len(slots), np.int64), None
    for _ in range(60):
        sizes = rng.poisson(2, len(slots))
        rows = np.zeros(sizes.sum(), log.rows.dtype)
        rows["value"] = ranges(1000 * slots + counts, sizes)
        log.append(slots, sizes, rows)
        counts += sizes
        before = before or resident()
    size = counts.sum() * log.rows.itemsize
    assert 0.9 * size < resident() - before < 1.2 * size
    assert np.array_equal(log.take_all()["value"], ranges(1000 * slots, counts))
    assert resident() - before < 0.1 * size


def test_a_change_costs_the_same_whatever_the_history_and_the_number_of_agents():
    def size(agents, history):
        state, log, _ = tables()
        for agent in range(agents):
            append(state, log, str(agent), range(history))
        state.changes()
        append(state, log, "0", [1])
        return sum(map(len, state.changes()))

    assert size(agents=300, history=500) == size(agents=1, history=1)


def test_another_model_keeps_only_what_does_not_depend_on_the_model():
    state, log, registers = tables("a")
    slots = append(state, log, "x", [1, 2])
    registers.edit(slots)["value"][slots] = 7
    other = tables("b")
    assert other[0].restore(*state.changes()) == "a"
    assert contents(*other) == {"x": ([1, 2], 0)}


def test_a_new_field_or_table_starts_at_zero_and_one_that_is_gone_is_ignored():
    state, log, registers = tables()
    slots = append(state, log, "x", [1, 2])
    registers.edit(slots)["value"][slots] = 7
    later = State("a")
    wider, new = later.log("log", np.dtype([("added", "f8"), ("value", "i8")])), later.registers("new", ROW)
    later.restore(*state.changes())
    assert (wider.of(0).tolist(), new.rows["value"][0]) == ([(0.0, 1), (0.0, 2)], 0)


def test_two_tables_cannot_share_a_name():
    with pytest.raises(ValueError, match="a name of its own"):
        tables()[0].registers("log", ROW)


def test_newer_and_damaged_pieces_are_refused():
    newer = safetensors.numpy.save({"header": np.frombuffer(json.dumps({"format": 99}).encode(), np.uint8)})
    with pytest.raises(MonitorError, match="format 99"):
        State().restore(newer)
    with pytest.raises(MonitorError, match="damaged"):
        State().restore(newer[:-5])


def test_names_get_slots_as_from_a_dictionary():
    rng, names, plain = np.random.default_rng(0), Names(), {}
    for size in rng.integers(1, 400, 50):
        batch = [f"é{n}" * (n % 9) for n in rng.integers(3000, size=size)]
        slots, _ = names.add(pl.Series(batch))
        assert slots.tolist() == [plain.setdefault(name, len(plain)) for name in batch]
        assert names[slots].to_list() == batch
