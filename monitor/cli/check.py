"""`monitor check`"""

import functools
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.events import Kind
from monitor.ops import terminal
from monitor.settings.config import load_config

if TYPE_CHECKING:
    from monitor.ops.check import Findings

log = logging.getLogger(__name__)


def check(
    files: Annotated[list[Path] | None, Argument(help="Files, folders or globs; - is standard input.")] = None,
    topic: Annotated[str | None, Option(help="Read the oldest messages of this topic instead.")] = None,
    kind: Annotated[Kind | None, Option(help="What the input holds, if its columns do not tell.")] = None,
    books: options.Books = None,
    quotes: options.Quotes = None,
    input_format: options.Format = None,
    servers: options.Servers = None,
    as_json: options.AsJson = False,
    config_file: options.ConfigFile = None,
) -> None:
    """Show how files, or a sample of a topic, are read. It needs no model and writes nothing."""
    from monitor.formats import kind_of
    from monitor.ops.check import Findings

    config = load_config(config_file, {"input.format": input_format, "kafka.bootstrap_servers": servers})
    if bool(files or books or quotes) == bool(topic):
        raise MonitorError("give either files to check, or --topic")
    inputs: list[tuple[Kind, list[Path]]] = [("books", books or []), ("quotes", quotes or [])]
    inputs = [(name, paths) for name, paths in inputs if paths]
    if files:
        inputs.insert(0, (kind or kind_of(files, config), files))
    elif topic:
        inputs = [(kind or ("books" if topic == "books" else "quotes" if topic == "quotes" else "fills"), [])]
    summaries: list[dict[str, Any]] = []
    checked = [Findings(name, config) for name, _ in inputs]
    try:
        for findings, (_, paths) in zip(checked, inputs, strict=True):
            _check(findings, paths, topic, summaries, as_json)
            if findings.kind != "fills" and checked[0].kind == "fills":
                findings.compare(checked[0])
    finally:
        warnings = [warning for findings in checked for warning in findings.warnings]
        for warning in warnings:
            log.warning("%s", warning)
        if as_json and summaries:
            every = {name: counts for summary in summaries for name, counts in summary["inputs"].items()}
            print(json.dumps(summaries[0] | {"inputs": every, "warnings": warnings}, indent=2))


def _check(findings: Findings, paths: list[Path], topic: str | None, summaries: list[Any], quiet: bool) -> None:
    from monitor.formats import streaming_if_possible
    from monitor.formats.mapping.columns import MissingColumnsError

    kind, config = findings.kind, findings.config
    try:
        if topic:
            from monitor.kafka.sample import sample_topic

            findings.format = f"topic {topic}"
            findings.read_messages(sample_topic(topic, kind, config))
        else:
            findings.look_at(paths)
            with terminal.progress() as bars:
                task = bars.add_task("Reading", total=1)

                def report(share: float) -> None:
                    bars.update(task, completed=share)

                streaming_if_possible(functools.partial(findings.read_files, paths, report))
        summaries.append(findings.summary())
        if not quiet:
            _show(summaries[-1], config.windows.length)
        findings.stop_if_unreadable(findings.format)
    except MissingColumnsError as error:
        if error.guesses and not quiet:
            _say(f"Its columns: {', '.join(error.names)}", f"Missing for {kind}: {', '.join(error.missing)}")
            _suggest(kind, findings.suggestions(error), error.rows)
        raise
    findings.stop_if_unused(topic or str(paths[0]), paths)


def _show(summary: dict[str, Any], length: int) -> None:
    from monitor.replay.summary import summary_lines

    kind, columns = summary["kind"], summary["columns"]
    _say(f"Format: {summary['format']}", *summary_lines(summary | {"agents": {}}))
    if columns["input"]:
        _say(f"Its columns: {', '.join(columns['input'])}")
    if columns["found"]:
        _say(f"Columns found: {', '.join(columns['found'])}")
        if columns["missing"]:
            _say(f"Missing, and optional: {', '.join(columns['missing'])}")
        if columns["likely"]:
            _suggest(kind, columns["likely"])
    if summary["first"]:
        rows = [[_cell(name, value) for name, value in row.items()] for row in summary["first"]]
        terminal.print_table(f"First {kind.replace('fills', 'orders')} (UTC)", list(summary["first"][0]), rows)
    _say(*(f"Rejected: {row['where']}: {row['why']}" for row in summary["first_rejected"]))
    if kind == "fills":
        enough = summary["agents_with_a_window"]
        _say(
            "{orders:,} orders in {instruments:,} instruments make {windows:,} windows".format(**summary),
            f"{enough:,} of {summary['agents']:,} agents have the {length} orders that it takes to train on one"
            + ("; training needs two such agents" if enough < 2 else ""),
        )


def _cell(name: str, value: Any) -> Any:
    if name == "time":
        return value.replace("T", " ").rstrip("Z0").removesuffix(".")
    return f"{value:.10g}" if isinstance(value, float) else value


def _suggest(kind: Kind, columns: dict[str, str], rows: str = "") -> None:
    lines = [f"      {ours}: {json.dumps(theirs)}" for ours, theirs in columns.items() if ours != theirs]
    lines = [f"    rows: {json.dumps(rows)}"] * bool(rows) + ["    columns:"] * bool(lines) + lines
    _say("If these are right, add them to config.yaml:", "", "input:", f"  {kind}:", *lines, "")


def _say(*lines: str) -> None:
    for line in lines:
        terminal.out.print(terminal.printable(line))
