"""State of format 1 has agents' names as the input spelled them. Input now gives them as `agent_names` does."""

import polars as pl

from monitor.agent_names import respelled

_SEPARATOR = "\x1f"  # Before the instrument, in the name of a slot that is one agent in one instrument.


class Spellings:
    """Two spellings of one agent have two histories, which cannot be merged. One carries on, and the other is idle.

    The first piece that has the agent decides: its spelling that is already today's, or else the first.
    """

    def __init__(self) -> None:
        self._slot_names: dict[str, str] = {}  # by the stored name
        self._heirs: dict[str, str] = {}  # the stored name whose history carries on, by today's name

    def of(self, stored: list[str]) -> list[str]:
        parts = [name.partition(_SEPARATOR) for name in stored]
        agents = respelled(pl.Series([agent for agent, _, _ in parts], dtype=pl.String))
        today = [agent + separator + rest for agent, (_, separator, rest) in zip(agents, parts, strict=True)]
        for old, new in sorted(zip(stored, today, strict=True), key=lambda pair: pair[0] != pair[1]):
            heir = self._heirs.setdefault(new, old)
            self._slot_names[old] = new if heir == old else heir if old == new else old
        return [self._slot_names[name] for name in stored]
