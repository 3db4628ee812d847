"""`monitor serve`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops.stopping import Stop
from monitor.settings.config import load_config
from monitor.settings.service import PAGE_PORTS


def serve(
    folder: Annotated[Path | None, Option("--from", help="A replay's folder.")] = None,
    topic: Annotated[str | None, Option(help="The topic that `monitor run` reads; its results are shown.")] = None,
    name: options.Name = None,
    model_folder: Annotated[
        Path | None, Option("--model", help="With --topic: the workers' model, for names and maps.")
    ] = None,
    host: Annotated[str | None, Option(help="127.0.0.1 by default; any but loopback needs a token.")] = None,
    port: Annotated[int | None, Option(help=f"The first free one from {PAGE_PORTS[0]} by default.")] = None,
    servers: options.Servers = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Work on the cases of a replay or of the workers, on a page that updates by itself."""
    stop, name = Stop().on_signals(), name or topic
    if bool(folder) == bool(name):
        raise MonitorError("give either --from, with a replay's folder, or --topic")
    if folder and model_folder:
        raise MonitorError("a replay's folder holds its own model: leave out --model")
    flags = {"model": model_folder, "service.host": host, "service.port": port, "kafka.bootstrap_servers": servers}
    config = load_config(config_file, flags)

    from monitor.ops import logs

    logs.setup(config.service, config)
    if folder:
        from monitor.cli.serve.folder import serve_folder

        serve_folder(folder, config, stop)
    elif name:
        from monitor.cli.serve.topics import serve_topics

        serve_topics(name, topic or name, config, stop, needs_model=model_folder is not None)
