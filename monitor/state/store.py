"""All agents' tables together, and their stored form: pieces of safetensors that apply in order."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
import safetensors.numpy
from safetensors import SafetensorError, TensorSpec, serialize

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.migrations.state import STATE
from monitor.state.counterparties import Counterparties
from monitor.state.names import Names
from monitor.state.spellings import Spellings
from monitor.state.tables import Columns, Log, Registers, Table

# The most agents in one piece. An agent's whole state is up to 150 kB, and its changes are a few rows.
WHOLE_AGENTS, CHANGED_AGENTS = 250, 10_000


class State:
    """Tables marked `of_model` hold what only one model can read, and are dropped when another takes over."""

    def __init__(self, model_id: str = "") -> None:
        self.model_id = model_id
        self.agents, self.instruments, self.counterparties = Names(), Names(), Counterparties()
        self._tables: dict[str, Table] = {}
        self._spellings = Spellings()
        self._capacity = self._saved_instruments = 0

    def registers(self, name: str, dtype: np.dtype[Any], of_model: bool = True) -> Registers:
        return self._added(name, Registers(dtype, of_model))

    def log(self, name: str, dtype: np.dtype[Any], of_model: bool = True) -> Log:
        return self._added(name, Log(dtype, of_model))

    def slots(self, agents: pl.Series, hashes: Array | None = None) -> Array:
        """Each agent's slot. New agents make the tables grow, which replaces their arrays."""
        slots, _ = self.agents.add(agents, hashes)
        if len(self.agents) > self._capacity:
            self._capacity = len(self.agents) * 9 // 8
            for table in self._tables.values():
                table.grow(self._capacity)
        return slots

    def instrument_names(self, hashes: Array) -> pl.Series:
        return self.instruments[self.instruments.find(np.array(hashes, np.uint64))]

    def clear(self, slots: Array) -> None:
        for table in self._tables.values():
            table.clear(slots)

    def changes(self) -> list[bytes]:
        """What changed since the last `changes`, `snapshot` or `restore`."""
        changed = np.logical_or.reduce([table.changed for table in self._tables.values()])
        return list(self._pieces(np.flatnonzero(changed), whole=False))

    def snapshot(self, slots: Array) -> Iterator[bytes]:
        """These agents in full. The pieces replace all earlier ones."""
        self._saved_instruments = 0
        self.counterparties.mark_unsaved()
        yield from self._pieces(slots, whole=True)
        self.counterparties.forget_unsaved()
        for table in self._tables.values():
            table.mark_saved(np.arange(self._capacity))

    def restore(self, piece: bytes) -> str:
        """Apply one piece, and return the id of the model that wrote it."""
        try:
            columns = safetensors.numpy.load(piece)
            header = json.loads(columns["header"].tobytes())
            columns = STATE.migrate(columns, header["format"])
            self.instruments.add(pl.Series(header["instruments"], dtype=pl.String))
            self.counterparties.add(pl.Series(header.get("counterparties", []), dtype=pl.String), saved=True)
            agents = self._spellings.of(header["agents"]) if header["format"] == 1 else header["agents"]
            slots = self.slots(pl.Series(agents, dtype=pl.String))
            for name, table in self._tables.items():
                own = {key.removeprefix(f"{name}/"): c for key, c in columns.items() if key.startswith(f"{name}/")}
                if table.of_model and header["model"] != self.model_id:
                    table.clear(slots)
                elif own:
                    table.apply(slots[own["_agents"]], own)
                table.mark_saved(slots)
        except (SafetensorError, KeyError, ValueError) as error:
            raise MonitorError(f"the state is damaged: {error}") from None
        self._saved_instruments = len(self.instruments)
        return str(header["model"])

    def adopt(self, other: State, theirs: Array, ours: Array, of_model: bool) -> None:
        """Copy one kind of table from `other`'s slots into ours. A table that it lacks stays as it is."""
        for name, table in self._tables.items():
            if table.of_model == of_model and name in other._tables:
                columns = other._tables[name].export(theirs, whole=True)
                self.counterparties.add(other.counterparties.mentioned(columns))
                table.apply(ours, columns)

    def _added[Kind: Table](self, name: str, table: Kind) -> Kind:
        if name in self._tables or "/" in name:
            raise ValueError(f"a table of state needs a name of its own, with no slash: {name}")
        table.grow(self._capacity)
        self._tables[name] = table
        return table

    def _pieces(self, slots: Array, whole: bool) -> Iterator[bytes]:
        most = WHOLE_AGENTS if whole else CHANGED_AGENTS
        for first in range(0, len(slots), most):
            yield self._piece(slots[first : first + most], whole)

    def _piece(self, slots: Array, whole: bool) -> bytes:
        header = {
            "format": STATE.version,
            "model": self.model_id,
            "agents": self.agents.listed(slots),
            "instruments": self.instruments.listed(slice(self._saved_instruments, None)),
        }
        self._saved_instruments = len(self.instruments)
        columns: Columns = {}
        for name, table in self._tables.items():
            chosen = np.arange(len(slots)) if whole else table.changed[slots].nonzero()[0]
            if len(chosen):
                own = {"_agents": chosen.astype(np.int16), **table.export(slots[chosen], whole)}
                columns |= {f"{name}/{key}": column for key, column in own.items()}
                table.mark_saved(slots[chosen])
        header["counterparties"] = self.counterparties.save(columns)
        return _serialised(columns | {"header": np.frombuffer(msgspec.json.encode(header), np.uint8)})


def _serialised(columns: Columns) -> bytes:
    """`safetensors.numpy.save` takes 10 µs to describe each array, which is a quarter of a small batch's time."""
    specs = {
        key: TensorSpec(dtype=_name(c.dtype), shape=c.shape, data_ptr=pa.py_buffer(c).address, data_len=c.nbytes)
        for key, c in columns.items()
    }
    return serialize(specs)


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name
