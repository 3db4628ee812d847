"""The commands that read cases."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from typer import Argument, Option

from monitor.cases.words import MARKET_WIDE, Severity, Status, local_actor
from monitor.cli.cases.source import CaseId, Folder, Since, Topic, Until, day, opened
from monitor.cli.options import AsJson, ConfigFile, Format, ModelFolder, Name, Servers
from monitor.errors import MonitorError
from monitor.ops.terminal import out, print_table, printable
from monitor.settings.config import load_config

SHOWN = 50
_DETAILS = ("alert", "notice", "into", "owner", "until", "verdict", "refused")


def list_(
    folder: Folder = None,
    topic: Topic = None,
    status: Annotated[Status | None, Option(help="All by default.")] = None,
    severity: Annotated[Severity | None, Option(help="This or above.")] = None,
    since: Since = None,
    until: Until = None,
    instrument: Annotated[str | None, Option(help="One that an alert names.")] = None,
    owner: Annotated[str | None, Option(help="A name, or - for nobody.")] = None,
    agent: Annotated[str | None, Option(help="Its whole name. Market-wide cases that it is in count too.")] = None,
    watched: Annotated[bool, Option("--watched", help="Only agents on the watch list.")] = False,
    limit: Annotated[int | None, Option(min=1, max=10**9, help=f"{SHOWN} by default, and all with --json.")] = None,
    as_json: AsJson = False,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """List cases, the most urgent first. Days are the market's, on which a case has an alert."""
    import msgspec

    from monitor.cases.reading import Filter, list_cases, queue_figures

    wanted = Filter(status=status, severity=severity, since=day(since), until=day(until), watched=watched)
    wanted.instrument, wanted.owner, wanted.agent = instrument, owner, agent
    wanted.limit = limit or (None if as_json else SHOWN)
    with opened(folder, name or topic, config) as store:
        if as_json:  # Alerts pass through as they are stored: parsing them would take most of the time and memory.
            sys.stdout.buffer.write(msgspec.json.encode(list_cases(store, wanted, msgspec.Raw)) + b"\n")
            return
        found = list_cases(store, wanted)
        counts, zone = queue_figures(store, wanted)["matching"], store.state().time_zone
    for case in found:
        out.print(printable(headline(case)), style="bold")
        out.print(printable(f"  {_minute(case['lead']['time'], zone)}  {case['summary']}"))
    counts = {each: count for each, count in counts.items() if status in (None, each)}
    total = ", ".join(f"{count:,} {each}" for each, count in sorted(counts.items(), reverse=True)) or "none"
    out.print(
        f"Cases: {total}" + f"; --limit shows more than these {len(found):,}" * (sum(counts.values()) > len(found))
    )


def show(
    case: CaseId,
    folder: Folder = None,
    topic: Topic = None,
    as_json: AsJson = False,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Show a case's alerts, its notices and its log."""
    from monitor.cases.orders import alerts_of
    from monitor.cases.reading import whole_case

    with opened(folder, name or topic, config) as store:
        found = whole_case(store, case)
    if as_json:
        print(json.dumps(found))
        return
    out.print(printable(headline(found)), style="bold")
    for alert in found["alerts"]:
        raiser = "a notice" if alert.get("type") == "notice" else f"model {alert['model_id']}"
        about = f"{alert['kind']}, {alert['severity']}{', muted' * alert['muted']}; {raiser}"
        out.print(printable(f"  {alert['id']}  {_minute(alert['time'], found['time_zone'])}  {about}"))
        out.print(printable(f"    {alert['summary']}"))
    out.print("Log, in UTC", style="bold")
    alerts = {alert["id"] for alert in alerts_of(found)}
    for entry in found["log"]:
        if "alert" in entry and entry["alert"] not in alerts:
            entry["notice"] = entry.pop("alert").removesuffix("+")
        details = (f"{key} {entry[key] or 'nobody'}" for key in _DETAILS if key in entry)
        out.print(
            printable(f"  {_minute(entry['time'], 'UTC')}  {entry['who']}: {', '.join([entry['action'], *details])}")
        )
        for line in (entry["text"] or "").splitlines():
            out.print(printable(f"    > {line}"))


def export(
    case: CaseId,
    files: Annotated[list[Path] | None, Argument(help="The fills, where they are not as a replay found them.")] = None,
    path: Annotated[Path | None, Option("--out", help="case-ID.html by default.")] = None,
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    model_folder: ModelFolder = None,
    servers: Servers = None,
    input_format: Format = None,
    config: ConfigFile = None,
) -> None:
    """Write a case with its log and its evidence as one HTML file."""
    from monitor.cases.reading import whole_case
    from monitor.cli.serve.topics import optional_model, topic_exporter
    from monitor.web.case_file import folder_exporter

    with opened(folder, name or topic, config) as store:
        found, path = whole_case(store, case), _output(path or Path(f"case-{case}.html"), ".html")
    flags = {"model": model_folder, "kafka.bootstrap_servers": servers, "input.format": input_format}
    settings = load_config(config, flags)
    if folder:
        exporter = folder_exporter(folder, settings)
    else:
        exporter = topic_exporter(name or topic or "", optional_model(settings, bool(model_folder)), settings)
    content, gaps = exporter.case_file(found, local_actor().who, files or ())
    path.write_bytes(content)
    for line in (*gaps, f"Wrote case {case} to {path}"):
        out.print(printable(line))


def decisions(
    folder: Folder = None,
    topic: Topic = None,
    since: Since = None,
    until: Until = None,
    path: Annotated[Path | None, Option("--out", help="Also write each decision to this CSV file.")] = None,
    as_json: AsJson = False,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Show what share of closed cases was noise, and export the decisions. Days are those of deciding, in UTC."""
    from monitor.cases import decisions as record

    with opened(folder, name or topic, config) as store:
        made = record.decisions(store, day(since), day(until))
    noise = record.noise_by_kind(made)
    if path:
        _output(path, ".csv").write_bytes(record.as_csv(made))
    if as_json:
        print(json.dumps({"decisions": made, "noise": noise}))
        return
    rows = [[*list(row.values())[:-1], f"{row['noise_share']:.0%}"] for row in noise]
    if rows:
        header = ["kind", "closed", "escalated", "explained", "noise", "share of noise"]
        print_table("Closed cases, by kind of alert", header, rows)
    out.print(printable(f"Decisions: {len(made):,}" + f", written to {path}" * bool(path)))


def headline(case: dict[str, Any]) -> str:
    held = {"alert": case["alert_count"] - case["notice_count"], "notice": case["notice_count"]}
    status = f"merged into {case['merged_into']}" if case["merged_into"] else case["status"]
    about = [
        f"closed as {case['verdict']}" if case["verdict"] else status,
        case["severity"],
        *(f"{count:,} {what}{'s' * (count != 1)}" for what, count in held.items() if count),
        case["owner"] and f"with {case['owner']}",
        case["muted_until"] and f"muted until {case['muted_until']}",
        case["watched"] and "on the watch list",
    ]
    subject = MARKET_WIDE.get(case["agent"], f"agent {case['agent']}")
    return f"{case['id']}  {subject}: {', '.join(filter(None, about))}"


def _minute(time: str, zone: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M}"


def _output(path: Path, suffix: str) -> Path:
    """A slip must not replace the store, or a file of results."""
    if path.is_file() and path.suffix.lower() != suffix:
        raise MonitorError(f"{path} would be replaced: give --out a name that ends in {suffix}")
    return path
