"""What a run lets through to the engine: the events of its period that the history lacks, if they can follow it."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from monitor.events import SCHEMAS, Batch, Kind
from monitor.replay.feeds import Listener
from monitor.replay.ledger import LEDGER, Ledger, new_part
from monitor.replay.rebuild import covers, moment, rebuild_error
from monitor.replay.runs import Past, Run, files_of


class Gate(Listener):
    """Fills `run` in as its input is read. With a `draft`, what the next run needs is written there.

    Quotes and books are compared with the past only if their results are `appended` to it.
    """

    def __init__(self, run: Run, past: Past, appended: bool, draft: Path | None, files: ExitStack) -> None:
        self.run, self._past, self._draft = run, past, draft
        self._ledgers: dict[Kind, Ledger] = {}
        for kind in SCHEMAS:
            part = new_part(draft, len(past.runs), kind) if draft else None
            if part:
                files.callback(part.close)
            compared = kind == "fills" or (appended and past.runs)
            self._ledgers[kind] = Ledger(kind, run, past if compared else Past(), part)
        self._last: dict[Kind, pl.DataFrame] = {}  # Each instrument's last quote, and its last book.

    def earlier(self, kind: Kind) -> pl.DataFrame | None:
        if self._past.folder and (path := _last_of(self._past.folder, kind)).exists():
            self._last[kind] = pl.read_parquet(path, glob=False, hive_partitioning=False)
        return self._last.get(kind)

    def admit(self, batch: Batch, kind: Kind) -> tuple[Batch, pl.DataFrame | None]:
        batch, left_out = self._ledgers[kind].sift(batch)
        if kind == "fills":
            if any(ledger.late for ledger in self._ledgers.values()):  # It will be refused, once all of it is known.
                batch.skipped["late"] += len(batch.events)
                batch.events = batch.events.clear()
            return batch, None
        if self._draft:
            events = pl.concat([self._last.get(kind, left_out.clear()), left_out, batch.events], how="diagonal")
            self._last[kind] = events.sort("time", maintain_order=True).unique("instrument", keep="last")
        return batch, left_out

    def finish(self, out: Path | None) -> None:
        """Stop if the input would have changed the past's results."""
        if cause := self._conflict():
            repeated = sum((ledger.repeated for ledger in self._ledgers.values()), Counter[int]())
            raise rebuild_error(cause, self._past.runs, self.run, repeated, out)
        self.run.end = self._ledgers["fills"].end()
        for kind, events in self._last.items():
            if self._draft:
                events.write_parquet(_last_of(self._draft, kind))

    def _conflict(self) -> str | None:
        past, files = self._past, {file.number: file for file in files_of([*self._past.runs, self.run])}
        for kind, ledger in self._ledgers.items():
            for number, count in ledger.late.most_common(1):
                edge = f"ends at {moment(past.end)}" if past.end else f"begins at {moment(past.unrecorded_since or 0)}"
                return (
                    f"{files[number].name} is late or was corrected: {count:,} of its {kind} are not in {past.folder}, "
                    f"and belong before that history, which {edge}"
                )
            for number, count in (ledger.lacking() or self._dropped(ledger)).most_common(1):
                name = files[number].name
                return f"this input repeats {name} without {count:,} of its {kind}, which are in {past.folder}"
        return None

    def _dropped(self, ledger: Ledger) -> Counter[int]:
        """By earlier file, the events that a new version of it has lost, if that brings nothing else."""
        given = [file for file in files_of([self.run], ledger.kind) if file.path and not file.new_rows]
        return +Counter(
            {
                old.number: old.new_rows - ledger.repeated[old.number]
                for old in files_of(self._past.runs, ledger.kind)
                if not (self.run.since or self.run.until)
                and any(new.name == old.name and new.sha256 != old.sha256 and covers(new, old) for new in given)
            }
        )


def _last_of(folder: Path, kind: Kind) -> Path:
    return folder / LEDGER / f"last.{kind}.parquet"
