"""The `monitor` command. Each module holds one command, and imports its heavy libraries only when it runs."""

import importlib
import importlib.util
import signal
import sys

import typer

from monitor.errors import MonitorError
from monitor.terminal import printable

COMMANDS = ("demo", "simulate", "check", "train", "evaluate", "replay", "publish", "run", "explain", "serve")


def main() -> None:
    app = typer.Typer(
        help="Watch a market's aggressive orders, and alert when an agent stops behaving like itself.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        if importlib.util.find_spec(f"monitor.cli.{name}"):
            app.command(name)(getattr(importlib.import_module(f"monitor.cli.{name}"), name))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up as Ctrl-C does.
    try:
        app()
    except (MonitorError, OSError) as error:
        sys.exit(f"error: {printable(str(error))}")
