"""One replay: afresh, from a warm start, or appended to the history in its folder."""

import copy
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from monitor import cores
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.events import EARLIEST, LATEST, SCHEMAS, Kind
from monitor.evidence import Evidence
from monitor.formats import streaming_if_possible
from monitor.formats.sources import Input, Source, find_sources
from monitor.model import Model
from monitor.replay import carrying, commit, stored
from monitor.replay.engines import Engines
from monitor.replay.feeds import Files
from monitor.replay.folder import Draft, own_files, require_room
from monitor.replay.gate import Gate
from monitor.replay.rebuild import rebuild_error
from monitor.replay.results import Collector, Results, Sink, record_survey
from monitor.replay.run import Observer, replay
from monitor.replay.runs import File, Past, Run, file_of, files_of, new_run, read_runs, write_runs
from monitor.replay.summary import added, summarise
from monitor.settings.config import Config

log = logging.getLogger(__name__)


class Written(NamedTuple):
    summary: dict[str, Any]
    """Of all that the folder holds, as in `summary.json`."""
    run: dict[str, Any] | None
    """The same of this run alone. None if all of its files were known, so that it read none."""
    changed: bool
    """False if the input had nothing new."""


@dataclass(frozen=True)
class Job:
    files: Files
    model: Model
    config: Config
    warm_start: Path | None = None
    since: int | None = None
    until: int | None = None
    evidence: Sequence[type[Evidence]] = ()
    with_orders: bool = False
    escalated: Mapping[str, int] = field(default_factory=dict)
    """When each of these agents' escalated cases began."""

    def __post_init__(self) -> None:
        if not self.files.fills and not self.files.books:
            raise MonitorError("nothing to replay: give files of orders, --books, or both")
        if not self.files.fills and not self.model.maps:
            raise MonitorError("the model has no book map: train one with `monitor train --books`")
        if (self.since or EARLIEST) >= (self.until or LATEST):
            raise MonitorError("--since must be before --until")

    def in_memory(self) -> Results:
        past = self._warm_past()
        run, files = self._plan(past, None)

        def attempt(presume_order: bool) -> Results:
            sink, gate = Collector(), Gate(copy.deepcopy(run), past, False, None, ExitStack())
            sink.finish(*self._replay(files, past, sink, gate, None, Observer(), presume_order))
            return sink.results

        return streaming_if_possible(attempt)

    def into(self, out: Path, append: bool, observer: Observer) -> Written:
        """If it fails or is interrupted, `out` stays as it was."""
        out.mkdir(parents=True, exist_ok=True)
        with commit.locked(out):
            extends = append and bool(own_files(out))
            past = _past_in(out) if extends else self._warm_past()
            run, files = self._plan(past, out)
            require_room(out, {file.kind for file in run.files}, [Path(file.path) for file in run.files if file.path])
            if extends:
                _require_same_setup(run, past, out)
                files = _without_known(files, run, past)
                if not run.files:
                    return Written(past.summary, None, False)

            def attempt(presume_order: bool) -> Written:
                with commit.drafting(out) as draft:
                    with ExitStack() as stack:
                        sink = Draft(draft, self.model, stack, 1 + len(past.runs) if append else None)
                        gate = Gate(copy.deepcopy(run), past, extends, draft, stack)
                        summary, engines = self._replay(files, past, sink, gate, out, observer, presume_order)
                        if past.folder and past.folder.samefile(out) and not _has_news(summary, extends):
                            return Written(past.summary, summary, False)
                        if not extends:
                            _require_no_history_lost(out, summary)
                        whole = added(past.summary, summary) if extends else summary
                        sink.finish(whole, engines)
                    write_runs([*past.runs, gate.run], draft)
                    commit.commit(draft, *self._carry(past, draft, out, extends))
                return Written(whole, summary, True)

            return streaming_if_possible(attempt)

    def _warm_past(self) -> Past:
        if not (self.warm_start and self.files.fills):
            return Past()
        stored.require_state(self.warm_start)
        return _past_in(self.warm_start)

    def _plan(self, past: Past, out: Path | None) -> tuple[Run, Files]:
        """The run's record, and its input as sources whose numbers follow the past's."""
        run = new_run(self.model, self.config, self.since, self.until)
        run.unrecorded = past.unrecorded
        sources: dict[Kind, list[Source]] = {}
        first = 1 + max((file.number for file in files_of(past.runs)), default=0)
        for kind in SCHEMAS:
            found = _without_results(getattr(self.files, kind), out)
            sources[kind] = [replace(source, number=n) for n, source in enumerate(found, first + len(run.files))]
            run.files += cores.mapped(partial(file_of, kind=kind, hashed=bool(out or past.folder)), sources[kind])
        return run, Files(sources["fills"], sources["quotes"], sources["books"])

    def _replay(
        self,
        files: Files,
        past: Past,
        sink: Sink,
        gate: Gate,
        out: Path | None,
        observer: Observer,
        presume_order: bool,
    ) -> tuple[dict[str, Any], Engines | None]:
        start = partial(self._engines, past)
        tally, engines = replay(files, self.model, self.config, start, sink, gate, observer, presume_order)
        gate.finish(out)
        if engines:
            told = replace(stored.told_in(past.folder), escalated=self.escalated)
            observer.on_survey(record_survey(engines.census(), self.model, self.config, told, sink, tally.counts))
            engines.drop_idle()
        if skipped := tally.counts["already_replayed"] + gate.unchecked:
            why = "it is from release 0.1.0, which did not record which fills it read"
            log.warning(
                "%s fills were skipped by their times alone, as being in %s: %s", f"{skipped:,}", past.folder, why
            )
        earlier = past.summary["first_time"] if gate.appended else None
        return summarise(tally, engines, self.model, self.config, earlier), engines

    def _engines(self, past: Past, count: int) -> Engines:
        warm = None
        if past.folder and past.summary["agents"]:
            warm = stored.load_warm_start(past.folder, self.model, self.config, self.evidence)
            if past.runs:  # With a ledger, the gate leaves out exactly the fills that were read.
                warm.read_until = 0
        return Engines([Engine(self.model, self.config, warm, self.evidence, self.with_orders) for _ in range(count)])

    def _carry(self, past: Past, draft: Path, out: Path, extends: bool) -> tuple[list[Path], list[str]]:
        """Complete the draft from the past. Returns the files of `out` to remove, and those to append to."""
        if past.folder:
            with stored.opened(past.folder) as replayed:
                if extends:
                    return carrying.for_append(replayed, draft)
                carrying.for_warm_start(replayed, draft, replayed.model.id == self.model.id)
        return own_files(out), []


def _without_results(inputs: Sequence[Input], out: Path | None) -> list[Source]:
    """A folder of input may hold the folder of results."""
    found = find_sources(inputs)
    if out and any(isinstance(given, Path) and given.resolve() in out.resolve().parents for given in inputs):
        return [source for source in found if out.resolve() not in source.path.resolve().parents]
    return found


def _require_no_history_lost(out: Path, summary: dict[str, Any]) -> None:
    """A forgotten --append must not replace a history by one day. A rebuild begins on the same day, or earlier."""
    if any((out / f"{name}.parquet").is_dir() for name in ("windows", "books")) and own_files(out):
        began = _past_in(out).summary["first_time"] or ""
        if began[:10] < (summary["first_time"] or "9")[:10]:
            raise MonitorError(
                f"{out} holds a history since {began[:10]}, which this input does not reach back to: "
                "add --append, or choose another --out"
            )


def _past_in(folder: Path) -> Past:
    with stored.opened(folder) as replayed:
        return Past(folder, read_runs(folder), replayed.summary)


def _require_same_setup(run: Run, past: Past, out: Path) -> None:
    """A history's windows must compare with each other."""
    ours = {"model": run.model, "time_zone": run.settings["time_zone"]}
    theirs = {name: past.summary[name] for name in ours}
    for earlier in past.runs[-1:]:
        for name in ("stride", "per_instrument", "end_with_day"):
            ours[f"windows.{name}"], theirs[f"windows.{name}"] = (r.settings["windows"][name] for r in (run, earlier))
    for name, value in ours.items():
        if value != theirs[name]:
            cause = f"the history in {out} was made with {name} {theirs[name]}, and this run has {value}"
            raise rebuild_error(cause, past.runs, run, Counter(), out)


def _without_known(files: Files, run: Run, past: Past) -> Files:
    """Take the files that were read whole out of the run. Quotes and books stay if new fills may need them."""
    read = {
        (file.kind, file.name, file.sha256): file
        for earlier in past.runs
        for file in earlier.files
        if (earlier.since or EARLIEST) <= (run.since or EARLIEST) and (earlier.until or LATEST) >= (run.until or LATEST)
    }

    def known(file: File) -> File | None:
        return read.get((file.kind, file.name, file.sha256)) if file.sha256 else None

    def is_needed(file: File) -> bool:
        earlier = known(file)
        return not earlier or (
            has_fills and file.kind != "fills" and earlier.overlaps(past.ends.get("fills", 0), LATEST)
        )

    has_fills = not all(map(known, files_of([run], "fills")))
    run.files = list(filter(is_needed, run.files))
    numbers = {file.number for file in run.files}
    return Files(*([source for source in sources if source.number in numbers] for sources in vars(files).values()))


def _has_news(summary: dict[str, Any], appended: bool) -> bool:
    inputs = summary["inputs"]
    return any(inputs[kind]["used"] + inputs[kind]["passive"] for kind in inputs if appended or kind == "fills")
