"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigFile = Annotated[Path | None, Option("--config", help="Settings file; ./config.yaml if there is one.")]
Orders = Annotated[list[Path] | None, Argument(help="Files, folders or globs of fills; - is standard input.")]
Books = Annotated[list[Path] | None, Option("--books", help="Order book snapshots. May be repeated.")]
Quotes = Annotated[list[Path] | None, Option("--quotes", help="Best bids and asks. May be repeated.")]
Format = Annotated[str | None, Option("--format", help="The input's format, if it is not a table.")]
ModelFolder = Annotated[Path | None, Option("--model", help="The model folder.")]
WarmStart = Annotated[Path | None, Option("--warm-start", help="An earlier replay, whose history agents start with.")]
Servers = Annotated[str | None, Option("--bootstrap-servers", help="Kafka brokers, as host:port,host:port.")]
Name = Annotated[str | None, Option("--name", help="Names the group, state and output topics; the topic's by default.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
