"""A replay's summary: its counts, and a few lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from monitor.events import LATEST
from monitor.formats.tally import Tally
from monitor.model import Model
from monitor.replay.engines import Engines
from monitor.settings.config import Config


def summarise(
    tally: Tally, engines: Engines | None, model: Model, config: Config, earlier: str | None = None
) -> dict[str, Any]:
    """Agents count if they traded in the period shown. That begins with this run, or at the `earlier` time."""
    summary = tally.summary()
    first = earlier or summary["first_time"]
    since = (
        pl.Series([first]).str.to_datetime(time_unit="ns", time_zone="UTC").dt.epoch("ns").item() if first else LATEST
    )
    agents = dict(engines.coverage(since)) if engines else {}
    return summary | {"agents": agents, "model": model.id, "time_zone": config.time_zone}


def added(history: Mapping[str, Any], run: Mapping[str, Any]) -> dict[str, Any]:
    """The summary of a history after one more run."""
    inputs = _sum(history["inputs"], run["inputs"])
    main = next(inputs[kind] for kind in ("fills", "books", "quotes") if kind in inputs)
    latest = {"agents": run["agents"] or history["agents"], "inputs": inputs}
    return {name: value for name, value in (_sum(history, run) | main | latest).items() if name != "format"}


def _sum(one: Any, other: Any, name: str = "") -> Any:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, Mapping):
        return {key: _sum(one.get(key), other.get(key), key) for key in {**one, **other}}
    if isinstance(one, str):
        return min(one, other) if name == "first_time" else max(one, other)  # Times, or names that are the same.
    return one + other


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
    yield from message_lines(summary)
    if unquoted := summary.get("unquoted"):
        yield f"{unquoted:,} fills found no recent quote or book: check that instruments and time zones agree"
    if agents := summary["agents"]:
        yield f"{summary['orders']:,} orders, {summary['windows']:,} windows, {summary['alerts']:,} alerts"
        if notices := summary.get("notices"):
            yield f"{notices:,} notices, in notices.jsonl"
        yield (
            f"{sum(agents.values()):,} agents: {agents['watched']:,} watched, "
            f"{agents['warming_up']:,} warming up, {agents['too_quiet']:,} too quiet to judge"
        )


def message_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    if messages := summary.get("messages"):
        yield f"{sum(messages.values()):,} of the rows used are messages: {_listed(messages)}"
        if disorder := _listed(summary["disorder"]):
            yield f"  disorder: {disorder}"


def history_line(summary: Mapping[str, Any]) -> str:
    period = (
        f", {_minute(summary['first_time'])} to {_minute(summary['last_time'])} UTC" if summary["first_time"] else ""
    )
    return f"The history has {summary['windows']:,} windows and {summary['alerts']:,} alerts{period}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")
