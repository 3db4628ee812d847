"""`monitor demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import options
from monitor.settings.config import load_config


def demo(
    out: Annotated[Path, Option(help="The folder for the market, the model and the results.")] = Path("monitor-demo"),
    seconds: Annotated[float, Option(min=0, help="How long the stream lasts.")] = 15,
    seed: Annotated[int, Option(min=0, help="Another seed gives another market.")] = 0,
    port: Annotated[int | None, Option(help="For the page and /metrics; the first free one from 9108.")] = None,
    browser: Annotated[bool, Option(help="Open the live page, when run in a terminal on a desktop.")] = True,
    config_file: options.ConfigFile = None,
) -> None:
    """Simulate a market, train on its first days, and watch the rest stream by. Needs no broker."""
    from monitor.cli.demo.run import run_demo

    run_demo(out, seconds, seed, browser, load_config(config_file, {"service.port": port}))
