"""`monitor publish`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops import terminal
from monitor.ops.stopping import Stop
from monitor.settings.config import load_config


class EventKind(StrEnum):
    fills = "fills"
    quotes = "quotes"
    books = "books"


def publish(
    topic: Annotated[str, Option(help="The topic to write; it is created if need be.")],
    files: Annotated[list[Path] | None, Argument(help="Files, folders or globs; - is standard input.")] = None,
    kind: Annotated[EventKind | None, Option(help="What the input holds, if its columns do not tell.")] = None,
    speed: Annotated[float | None, Option(help="Times real time; without it, as fast as it can.")] = None,
    books: options.Books = None,
    books_topic: Annotated[str, Option(help="The topic for --books.")] = "books",
    quotes: options.Quotes = None,
    quotes_topic: Annotated[str, Option(help="The topic for --quotes.")] = "quotes",
    from_topic: Annotated[str | None, Option(help="Re-key this topic by agent, instead of reading files.")] = None,
    stop_at_end: Annotated[bool, Option("--stop-at-end", help="End --from-topic at its present end.")] = False,
    partitions: Annotated[int | None, Option(help="Partitions of a topic that is created.")] = None,
    servers: options.Servers = None,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Write files to Kafka in time order, or copy a topic into one that is keyed by agent."""
    from monitor.kafka import publish as publishing
    from monitor.kafka.clients import connect
    from monitor.kafka.rekey import rekey

    flags = {"kafka.bootstrap_servers": servers, "kafka.partitions": partitions, "input.format": input_format}
    config, stop = load_config(config_file, flags), Stop().on_signals()
    if bool(files) == bool(from_topic) or (from_topic and (books or quotes or speed)):
        raise MonitorError("give either files to publish, or --from-topic alone")
    if speed is not None and not 0 < speed < 1e15:
        raise MonitorError(f"--speed {speed}: give a number above zero, such as 60 for a minute a second")
    uploads = [
        publishing.Upload(files or (), topic, kind.value if kind else None),
        publishing.Upload(books or (), books_topic, "books"),
        publishing.Upload(quotes or (), quotes_topic, "quotes"),
    ]
    with connect(config.kafka, bool(config.input.registry.url)) as client:
        if from_topic:
            tally = rekey(client, from_topic, topic, kind.value if kind else "fills", config, stop, stop_at_end)
        else:
            with terminal.progress() as bars:
                task = bars.add_task("Publishing", total=1)
                given = [upload for upload in uploads if upload.paths]
                tally = publishing.publish(client, given, config, speed, stop, lambda f: bars.update(task, completed=f))
    elsewhere = {upload.kind: upload.topic for upload in uploads[1:] if upload.paths}
    for name, counts in tally.summary()["inputs"].items():
        target, skipped, rejected = elsewhere.get(name, topic), counts["skipped"], counts["rejected"]
        terminal.out.print(
            f"Published {counts['rows'] - skipped - rejected:,} {name} to {target}"
            + (f"; {skipped:,} skipped by rule" if skipped else "")
            + (f"; {rejected:,} rejected, and set aside in {target}.rejected" if rejected else "")
        )
