"""What a run lets through to the engine: the events of its period that the history lacks, if they can follow it."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from monitor.events import LATEST, REJECTED, SCHEMAS, Batch, Kind
from monitor.replay.feeds import Listener
from monitor.replay.ledger import LEDGER, Ledger, new_part
from monitor.replay.rebuild import covers, moment, rebuild_error
from monitor.replay.runs import Past, Run, files_of

_MOST_KEPT = {"quotes": 500_000, "books": 20_000}


class Gate(Listener):
    """Fills `run` in as its input is read. With a `draft`, what the next run needs is written there.

    Quotes and books are compared with the past only if their results are `appended` to it.
    """

    def __init__(self, run: Run, past: Past, appended: bool, draft: Path | None, files: ExitStack) -> None:
        self.run, self.appended, self._past, self._draft = run, appended, past, draft
        self._ledgers: dict[Kind, Ledger] = {}
        for kind in SCHEMAS:
            part = new_part(draft, len(past.runs), kind) if draft else None
            if part:
                files.callback(part.close)
            compared = kind == "fills" or (appended and past.runs)
            self._ledgers[kind] = Ledger(kind, run, past if compared else Past(), part)
        self._rejected = past.folder / "rejected.jsonl" if appended and past.folder else None
        self._for_later: dict[Kind, pl.DataFrame] = {}  # The quotes and books that the next run's fills may need.
        self._last_fill = LATEST

    @property
    def unchecked(self) -> int:
        return self._ledgers["fills"].unchecked

    def earlier(self, kind: Kind) -> pl.DataFrame | None:
        if self._past.folder and (path := _last_of(self._past.folder, kind)).exists():
            self._for_later[kind] = pl.read_parquet(path, glob=False, hive_partitioning=False)
        return self._for_later.get(kind)

    def admit(self, batch: Batch, kind: Kind) -> tuple[Batch, pl.DataFrame | None]:
        batch, left_out = self._ledgers[kind].sift(batch)
        if self._rejected and len(batch.rejected) and self._ledgers[kind].repeated:
            with self._rejected.open("rb") as file:
                known = pl.scan_ndjson(file, schema=REJECTED).select("input")
                new = batch.rejected.lazy().join(known, "input", "anti", maintain_order="left").collect()
            batch.rejected, batch.skipped = (
                new,
                batch.skipped + Counter(already_replayed=len(batch.rejected) - len(new)),
            )
        if kind != "fills":
            if self._draft:
                self._keep_for_later(kind, left_out, batch.events)
            return batch, left_out
        if any(ledger.late for ledger in self._ledgers.values()):  # It will be refused, once all of it is known.
            batch.skipped["late"] += len(batch.events)
            batch.events = batch.events.clear()
        self._last_fill = batch.events["time"][-1] if len(batch.events) else self._last_fill
        return batch, None

    def finish(self, out: Path | None) -> None:
        """Stop if the input would have changed the past's results."""
        if cause := self._conflict():
            repeated = sum((ledger.repeated for ledger in self._ledgers.values()), Counter[int]())
            raise rebuild_error(cause, self._past.runs, self.run, repeated, out)
        self.run.ends = {kind: max(each.end(), self._past.ends.get(kind, 0)) for kind, each in self._ledgers.items()}
        for kind, events in self._for_later.items():
            if self._draft:
                events.write_parquet(_last_of(self._draft, kind))

    def _keep_for_later(self, kind: Kind, *parts: pl.DataFrame) -> None:
        """Each instrument's last before the last fill, and those after it."""
        events = pl.concat([self._for_later.get(kind, parts[0].clear()), *parts]).sort("time", maintain_order=True)
        cut = events["time"].search_sorted(self._last_fill, side="left")
        before = events[:cut].unique("instrument", keep="last", maintain_order=True)
        self._for_later[kind] = pl.concat([before, events[cut:].head(_MOST_KEPT[kind])])

    def _conflict(self) -> str | None:
        past, files = self._past, {file.number: file for file in files_of([*self._past.runs, self.run])}
        for kind, ledger in self._ledgers.items():
            for number, count in ledger.late.most_common(1):
                ending = [file.name for file in files_of(past.runs) if file.overlaps(ledger.edge, ledger.edge)]
                edge = (
                    f"reaches {moment(ledger.edge)} in {ending[-1]}" if ending else f"begins at {moment(ledger.edge)}"
                )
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
