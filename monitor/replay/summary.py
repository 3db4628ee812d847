"""A replay's summary: its counts, and a few lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from monitor.engine import Engine
from monitor.formats.tally import Tally
from monitor.model import Model
from monitor.settings.config import Config


def summarise(tally: Tally, engine: Engine | None, model: Model, config: Config) -> dict[str, Any]:
    agents = dict(engine.coverage()) if engine else {}
    return tally.summary() | {"agents": agents, "model": model.id, "time_zone": config.time_zone}


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    for kind, counts in summary["inputs"].items():
        period = (
            f", {_minute(counts['first_time'])} to {_minute(counts['last_time'])} UTC" if counts["first_time"] else ""
        )
        yield f"Read {counts['rows']:,} rows of {kind}{period}"
        yield f"  {_listed({name: counts[name] for name in ('used', 'passive', 'duplicates')}) or 'none used'}"
        for outcome, causes in (("skipped", "skipped_by_rule"), ("rejected", "rejected_by_reason")):
            if counts[outcome]:
                yield f"  {counts[outcome]:,} {outcome}: {_listed(counts[causes])}"
    if unquoted := summary.get("unquoted"):
        yield f"{unquoted:,} fills found no recent quote or book: check that instruments and time zones agree"
    if agents := summary["agents"]:
        yield f"{summary['orders']:,} orders, {summary['windows']:,} windows, {summary['alerts']:,} alerts"
        yield (
            f"{sum(agents.values()):,} agents: {agents['watched']:,} watched, "
            f"{agents['warming_up']:,} warming up, {agents['too_quiet']:,} too quiet to judge"
        )


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")
