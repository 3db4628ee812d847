"""`monitor serve`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops.stopping import Stop
from monitor.settings.config import load_config

PORTS = range(9208, 9272)  # Not those that workers take.
PAUSE = 0.5


def serve(
    folder: Annotated[Path | None, Option("--from", help="A replay's folder.")] = None,
    topic: Annotated[str | None, Option(help="The topic that `monitor run` reads; its results are shown.")] = None,
    name: options.Name = None,
    model_folder: Annotated[
        Path | None, Option("--model", help="With --topic: the workers' model, for names and maps.")
    ] = None,
    host: Annotated[str | None, Option(help="127.0.0.1 by default; any but loopback needs a token.")] = None,
    port: Annotated[int | None, Option(help=f"The first free one from {PORTS[0]} by default.")] = None,
    servers: options.Servers = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Show a replay, or what the workers find, on a page that updates by itself."""
    stop, name = Stop().on_signals(), name or topic
    if bool(folder) == bool(name):
        raise MonitorError("give either --from, with a replay's folder, or --topic")
    if folder and model_folder:
        raise MonitorError("a replay's folder holds its own model: leave out --model")
    flags = {"model": model_folder, "service.host": host, "service.port": port, "kafka.bootstrap_servers": servers}
    config = load_config(config_file, flags)

    from monitor.kafka.outputs import OutputReader
    from monitor.model import MANIFEST, Model
    from monitor.ops import logs
    from monitor.ops.health import Health
    from monitor.web.live import FolderPage, LivePage
    from monitor.web.service import Service

    logs.setup(config.service, config)
    if folder:
        replay = FolderPage(folder, config)
        with Service(config.service, replay.routes, ports=PORTS):
            while not stop.requested:
                time.sleep(PAUSE)
                replay.refresh()
    elif name:
        model = Model.load(config.model) if model_folder or (config.model / MANIFEST).exists() else None
        page, health = LivePage(model, config), Health()
        with OutputReader(name, config) as reader, Service(config.service, page.routes, health, PORTS):
            health.beat()
            while not stop.requested:
                if outputs := reader.follow(PAUSE, health):
                    page.add(**vars(outputs))
                    page.catching_up = not reader.caught_up
