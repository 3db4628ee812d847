"""`monitor train`"""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

import monitor
from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops import terminal
from monitor.settings.config import load_config


def train(
    orders: options.Orders = None,
    model_folder: options.ModelFolder = None,
    books: options.Books = None,
    quotes: options.Quotes = None,
    encoder: Annotated[str | None, Option(help="pooled (the default), or the paper's lstm.")] = None,
    inputs: Annotated[str | None, Option(help="basic, basic+m or basic+m+qs (the default).")] = None,
    horizon: Annotated[str | None, Option(help="How close in time a triplet's windows are, such as 2h.")] = None,
    clusters: Annotated[int | None, Option(help="How many clusters; else the elbow decides.")] = None,
    before: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="Use only earlier days, and leave the rest to evaluate.")
    ] = None,
    earlier: Annotated[Path | None, Option("--from", help="A model whose cluster numbers and names carry on.")] = None,
    keep_encoder: Annotated[
        bool, Option("--keep-encoder", help="Keep the encoder of --from, or else of --model, and redo the rest.")
    ] = False,
    device: Annotated[str | None, Option(help="auto (the default), cpu or cuda.")] = None,
    seed: Annotated[int | None, Option(help="The same seed and input give the same model.")] = None,
    report: Annotated[bool, Option(help="Write report.html in the model folder.")] = True,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Learn behaviour from orders, a map from order books, or both."""
    training = {"encoder": encoder, "inputs": inputs, "horizon": horizon, "device": device, "seed": seed}
    flags = {"model": model_folder, "input.format": input_format, "clusters.count": clusters}
    config = load_config(config_file, flags | {f"training.{name}": value for name, value in training.items()})
    if keep_encoder and (encoder or inputs or horizon):
        raise MonitorError("--keep-encoder trains no encoder: leave out --encoder, --inputs and --horizon")
    if (clusters or earlier) and not orders and not (keep_encoder and books and not clusters):
        raise MonitorError("clusters are found, named and calibrated on orders: give the files of orders too")
    from monitor.cli.printing import print_training

    model = monitor.train(
        orders,
        quotes=quotes,
        books=books,
        config=config,
        before=before.date() if before else None,
        earlier=monitor.load(earlier) if earlier else None,
        encoder_of=monitor.load(earlier or config.model) if keep_encoder else None,
        out=config.model,
        report=report,
    )
    terminal.out.print(terminal.printable(f"Saved model {model.id} in {config.model}"))
    print_training(model, config)
    if report:
        terminal.out.print(terminal.printable(f"Open {config.model / 'report.html'}"))
