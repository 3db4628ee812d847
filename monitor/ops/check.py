"""How some input is read, before there is a model: its columns, its first events and its counts."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from monitor.arrays import Array, ranges
from monitor.behavior.intake import MESSAGE, Intake
from monitor.behavior.orders import Orders
from monitor.errors import MonitorError
from monitor.events import BUY, OPTIONAL_FILL_COLUMNS, SCHEMAS, Batch, Kind, as_iso, only_fills
from monitor.formats import read_files
from monitor.formats.mapping.columns import MissingColumnsError, likely
from monitor.formats.mapping.events import mapping_of
from monitor.formats.mapping.values import folded
from monitor.formats.opening import open_source
from monitor.formats.parsing.json_values import paths_in
from monitor.formats.skews import Skews
from monitor.formats.sources import find_sources
from monitor.formats.tally import Tally
from monitor.formats.vendors.lobster import books_only
from monitor.replay.feeds import filled_columns
from monitor.settings.config import Config
from monitor.state import State

SHOWN = 5
_OPENING_ROWS = 1000


@dataclass
class Findings:
    kind: Kind
    config: Config
    format: str = ""
    names: Sequence[str] = ()
    """The input's own columns, where it is a table."""
    tally: Tally = field(default_factory=Tally)
    found: set[str] = field(default_factory=set)
    first: list[dict[str, Any]] = field(default_factory=list)
    rejected: list[dict[str, str]] = field(default_factory=list)
    instruments: set[str] = field(default_factory=set)
    agents: dict[str, int] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    """The files that gave no event."""
    warnings: list[str] = field(default_factory=list)

    def look_at(self, paths: Sequence[Path]) -> None:
        """Learn the format and the columns from the first file."""
        with contextlib.ExitStack() as stack:
            for source in find_sources(paths)[:1]:
                opened = open_source(source, self.kind, self.config, stack)
                self.format, self.names = opened.format, opened.names

    def read_files(self, paths: Sequence[Path], on_progress: Callable[[float], None], presume_order: bool) -> None:
        sources, used = find_sources(paths), set[str]()
        batches = read_files(
            sources,
            self.kind,
            self.config,
            on_progress,
            on_columns=lambda name, _: used.add(name),
            presume_order=presume_order,
            on_warning=self.warnings.append,
        )
        self.read(batches)
        self.unused = [source.name for source in books_only(sources) if source.name not in used]

    def read_messages(self, batches: Iterable[Batch]) -> None:
        skews = Skews(self.config.time_zone)

        def watched(batch: Batch) -> Batch:
            skews.add(batch)
            return batch

        self.read(map(watched, batches) if self.kind == "fills" else batches)
        self.warnings += skews.warnings()

    def compare(self, fills: Findings) -> None:
        """Warn if these quotes or books can be joined to none of the fills."""
        named = fills.instruments | {name.upper() for name in fills.instruments}
        if named and self.instruments and named.isdisjoint(self.instruments):
            ours, theirs = (", ".join(map(repr, sorted(each.instruments)[:SHOWN])) for each in (fills, self))
            self.warnings.append(
                f"fills and {self.kind} share no instrument: fills have {ours}, and {self.kind} have {theirs}. "
                f"See the settings instrument, columns and derive under input.fills and input.{self.kind}"
            )

    def read(self, batches: Iterable[Batch]) -> None:
        """In place of whatever was read before."""
        self.tally, self.found, self.first, self.rejected, self.instruments = Tally(), set(), [], [], set()
        intake, orders = Intake(state := State(), self.config), Orders(state)
        senders = np.zeros(0, np.int64)
        for batch in batches:
            self.tally.read(batch, self.kind)
            self.rejected += batch.rejected.head(SHOWN - len(self.rejected)).to_dicts()
            if not len(events := batch.events):
                continue
            self.found |= filled_columns(events)
            self.instruments.update(events["instrument"].unique())
            self.first = self.first or _first(events, self.kind)
            if self.kind == "fills":
                merged = orders.add(taken := intake.take(events, intake.slots(events)))
                orders.forget_before(merged.slots, orders.complete_end(merged.slots))
                self.tally.counts += merged.counts + taken.counts
                senders = np.union1d(senders, taken.fills.slot[taken.verdicts == MESSAGE])
        if self.instruments == {""}:
            self.found.discard("instrument")
        if self.kind == "fills":
            self._count_agents(orders, agents := intake.agent_names(np.arange(len(state.agents))), senders)
            self.warnings += _near_twins("agents", agents)
        self.warnings += _near_twins("instruments", pl.Series(list(self.instruments), dtype=pl.String))

    def stop_if_unreadable(self, place: str) -> None:
        """Messages have no header, so it is only their rejections that show a missing column."""
        lacking = [row for row in self.rejected if row["reason"] == "missing_field"]
        if lacking and not self.instruments and not self.names and mapping_of(self.kind, self.config).format == "table":
            names = list(dict.fromkeys(path for row in lacking for path in paths_in(row["input"])))
            have = {*map(folded, names), *map(folded, mapping_of(self.kind, self.config).columns), "instrument"}
            if names and (missing := [name for name in SCHEMAS[self.kind] if folded(name) not in have]):
                raise MissingColumnsError(place, self.kind, missing, names)
        self.tally.stop_if_mostly_rejected(at_end=True)

    def stop_if_unused(self, place: str, paths: Sequence[Path]) -> None:
        """In a folder, one file may well have nothing, as the log of a holiday does."""
        counts = self.tally.summary()
        if not counts["rows"]:
            raise MonitorError(f"{place}: holds no rows")
        if not self.instruments:
            causes = counts["skipped_by_rule"] | counts["rejected_by_reason"]
            listed = ", ".join(f"{count:,} {cause}" for cause, count in causes.items())
            raise MonitorError(f"{place}: none of its rows is used as {self.kind} ({listed})")
        if named := [name for name in self.unused if Path(name) in paths]:
            raise MonitorError(f"{named[0]}: none of its rows is used as {self.kind}: check it alone to see why")

    def columns(self) -> dict[str, Any]:
        missing = [name for name in self._known() if name not in self.found]
        found = [name for name in self._known() if name in self.found]
        return {
            "found": found,
            "missing": missing,
            "likely": self._likely(missing, self.names, {}),
            "input": self.names,
        }

    def suggestions(self, error: MissingColumnsError) -> dict[str, str]:
        """For the required columns, and for the optional ones while the user is at it."""
        have = {*map(folded, error.names), *map(folded, mapping_of(self.kind, self.config).columns)}
        optional = [name for name in self._known() if folded(name) not in have and name not in error.missing]
        return error.guesses | self._likely(optional, error.names, error.guesses)

    def summary(self) -> dict[str, Any]:
        summary = self.tally.summary()
        del summary["alerts"]
        return summary | {
            "kind": self.kind,
            "format": self.format,
            "columns": self.columns(),
            "instruments": len(self.instruments),
            **self.agents,
            "first": self.first,
            "first_rejected": self.rejected,
        }

    def _known(self) -> list[str]:
        return [*SCHEMAS[self.kind], *(OPTIONAL_FILL_COLUMNS if self.kind == "fills" else ())]

    def _likely(self, missing: list[str], names: Sequence[str], guessed: dict[str, str]) -> dict[str, str]:
        mapped = [name for theirs in mapping_of(self.kind, self.config).columns.values() for name in theirs]
        used = {folded(str(name)) for name in (*self._known(), *mapped, *guessed.values())}
        return likely(missing, names, used)

    def _count_agents(self, orders: Orders, names: pl.Series, senders: Array) -> None:
        windows = self.config.windows
        counts = orders.agents.rows["orders"][: len(names)]
        enough = counts >= windows.length
        self.agents = {
            "agents": names.gather(np.union1d(np.flatnonzero(counts), senders)).n_unique(),
            "agents_with_a_window": names.filter(enough).n_unique(),
        }
        # Idleness and the day's end can only lower this.
        stride = windows.stride or windows.length
        self.tally.counts += Counter(windows=int(((counts[enough] - windows.length) // stride + 1).sum()))


def _near_twins(what: str, names: pl.Series) -> list[str]:
    """Such names can be different things, so they stay apart, but are more often one that was typed twice."""
    core = pl.col("name").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".,;: ")
    twins = names.unique().to_frame("name").with_columns(core=core).filter(pl.col("core").is_duplicated())
    if twins.is_empty():
        return []
    one, other = twins.sort("core", "name")["name"][:2]
    alike = f"{len(twins):,} {what} differ only in letter case, width or a closing mark, such as {one!r} and {other!r}"
    return [f"{alike}. They are kept apart; `derive` can give them one spelling"]


def _first(events: pl.DataFrame, kind: Kind) -> list[dict[str, Any]]:
    if kind == "fills":
        events = _first_orders(only_fills(events))
    elif kind == "books":
        best = {side: pl.col(f"{side}_prices").list.first() for side in ("bid", "ask")}
        sizes = {f"{side}_size": pl.col(f"{side}_sizes").list.first() for side in ("bid", "ask")}
        events = events.head(SHOWN).select(
            "time", "instrument", **best, **sizes, levels=pl.col("bid_prices").list.len()
        )
    return events.head(SHOWN).drop("message", strict=False).with_columns(as_iso(pl.col("time"))).to_dicts()


def _first_orders(fills: pl.DataFrame) -> pl.DataFrame:
    """As the engine merges them."""
    if "aggressor" in fills.columns:
        fills = fills.filter(pl.col("aggressor").fill_null(True))
    intake, orders = Intake(state := State(), Config()), Orders(state)
    slots = orders.add(intake.take(fills := fills.head(_OPENING_ROWS), intake.slots(fills))).slots
    sizes = orders.log.end[slots] - orders.log.start[slots]
    rows = orders.log.rows[ranges(orders.log.start[slots], sizes)]
    columns = {
        "time": rows["time"],
        "agent": intake.agent_names(np.repeat(slots, sizes)),
        "instrument": state.instrument_names(rows["instrument"]),
        "side": np.where(rows["side"] == BUY, "buy", "sell"),
        **{name: rows[name] for name in ("quantity", "price", "fills")},
    }
    return pl.DataFrame(columns).sort("time", maintain_order=True)
