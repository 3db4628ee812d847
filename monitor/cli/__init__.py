"""The `monitor` command. Each module holds one command, and imports its heavy libraries only when it runs."""

import importlib
import io
import signal
import sys
from typing import Annotated

import typer

from monitor import __version__
from monitor.errors import MonitorError
from monitor.ops import process
from monitor.ops.terminal import printable

COMMANDS = ("demo", "simulate", "check", "train", "evaluate", "replay", "publish", "run", "explain", "serve", "compile")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"monitor {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    process.tune()
    app = typer.Typer(
        help="Watch a market's aggressive orders, and alert when an agent stops behaving like itself.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for name in COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"monitor.cli.{name}"), name))
    app.add_typer(importlib.import_module("monitor.cli.cases").cases, name="cases")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names that the terminal cannot spell.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up as Ctrl-C does.
    try:
        app()
    except (MonitorError, OSError) as error:
        sys.exit(f"error: {printable(str(error))}")
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # A library that calls back into Python may wrap it.
            sys.exit(130)
        raise
