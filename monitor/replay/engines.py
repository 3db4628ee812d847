"""An engine for each core, each with a share of the agents. No result shows how many there are."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from monitor import cores
from monitor.arrays import Array
from monitor.behavior.orders import SEQUENCE_STEP
from monitor.engine import Engine, Output
from monitor.notices.census import Census
from monitor.texts import hashed, hashes_of, scattered

_WINDOWS = ("windows", "message_windows")
_FINDINGS = ("alerts", "rejected", "notices")


class Engines:
    """Its methods are those of one `Engine`. The agents of a warm start are taken over at once."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = engines
        self._each(lambda share, engine: engine.adopt(lambda agents: self._shares(hashed(agents)) == share))

    def process(self, fills: pl.DataFrame) -> Output:
        """Windows are in order of the time of the fill that finished them, and then of their agents."""
        shares = self._shares(hashes_of(fills, "agent")) if len(self._engines) > 1 else None

        def process(share: int, engine: Engine) -> tuple[Output, pl.Series]:
            # In one piece, or NumPy would copy each column while it holds the interpreter's lock.
            own = (fills if shares is None else fills.filter(shares == share)).rechunk()
            return engine.process(own), own["time"]

        outputs, times = zip(*self._each(process), strict=True)
        return _joined(outputs, times)

    def flush(self) -> Output:
        outputs = self._each(lambda _, engine: engine.flush())
        return _joined(outputs, [pl.Series([0])] * len(outputs))

    def activity(self) -> pl.DataFrame:
        return pl.concat(engine.activity() for engine in self._engines)

    def agents(self) -> pl.DataFrame:
        return pl.concat(engine.agents() for engine in self._engines).sort("agent")

    def coverage(self, since: int = 0) -> Counter[str]:
        statuses = Counter[str]()
        for engine in self._engines:
            statuses.update(engine.coverage(since))
        return statuses

    def census(self) -> Census:
        return Census.joined(self._each(lambda _, engine: engine.census()))

    def drop_idle(self) -> None:
        Engine.drop_idle(*self._engines)

    def save(self, write: Callable[[int, bytes], object]) -> None:
        """Give each piece of the state with a number. In the order of those, they restore into any one engine."""

        def save(share: int, engine: Engine) -> None:
            for number, piece in enumerate(engine.snapshot()):
                write(share + number * len(self._engines), piece)

        self._each(save)

    def _shares(self, agents: Array) -> Array:
        """From their hashes."""
        shares: Array = scattered(agents).astype(np.uint32) % len(self._engines)
        return shares

    def _each[Result](self, work: Callable[[int, Engine], Result]) -> list[Result]:
        return list(cores.mapped(lambda share: work(share, self._engines[share]), range(len(self._engines))))


def _joined(outputs: Sequence[Output], times: Sequence[pl.Series]) -> Output:
    """`times` are those of the fills that each engine got."""
    tables = {name: pl.concat(getattr(output, name) for output in outputs) for name in (*_WINDOWS, *_FINDINGS)}
    for name in _WINDOWS:
        if len(table := tables[name]) > 1:
            finished = pl.concat(
                own.gather(output.sequences[name].clip(0) // SEQUENCE_STEP)
                for output, own in zip(outputs, times, strict=True)
                if name in output.sequences
            )
            tables[name] = table.sort(pl.lit(finished), "agent", maintain_order=True)
    counts = Counter[str]()
    for output in outputs:
        counts.update(output.counts)
    return Output(tables.pop("windows"), tables.pop("alerts"), counts, **tables)
